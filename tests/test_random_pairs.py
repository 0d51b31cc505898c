"""The quick part of the differential test. `random_pairs.py` runs more."""

import pytest

pytest.importorskip("cv2")

from random_pairs import make_pair, verdict_of


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return str(tmp_path_factory.mktemp("pairs"))


@pytest.mark.parametrize("seed", range(40))
def test_no_verdict_is_wrong(root, seed):
    pair = make_pair(seed, root)
    verdict, said = verdict_of(pair)
    assert verdict != "refused", f"{pair.words}: {said}"
    assert not pair.is_wrong(verdict), f"{pair.words}: {said}"
