import pytest

from unskew.probe import calling, function
from unskew.recipe import Size


@pytest.fixture
def small_probes(monkeypatch):
    """For tests of what does not depend on the images' sizes. Most of a probe's time goes on pixels."""
    usual = Size(120, 160)
    monkeypatch.setattr(calling, "USUAL", usual)
    monkeypatch.setattr(calling, "LARGE", Size(270, 480))
    monkeypatch.setattr(function, "SHAPES", (usual, Size(167, 125), Size(97, 287), Size(271, 90)))
    monkeypatch.setattr(function, "_FRESH", ((Size(143, 213),), (Size(177, 173),)))
