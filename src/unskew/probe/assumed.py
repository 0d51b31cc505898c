"""Values that the user's code may run with, but that unskew had to choose."""

import re

from unskew.findings import Assumption
from unskew.recipe.facets import FACETS, Facet

_GEOMETRY: tuple[Facet, ...] = ("geometry",)
_BY_NAME: dict[str, tuple[Facet, ...]] = {
    r"device|gpu|verbose|debug|batch|(model|engine|weights|onnx)(_?(path|file))?$": (),
    r"mean|std|norm": ("normalization",),
    r"rgb|bgr|swap": ("channels",),
    r"interp|filter|resample": ("filter",),
    r"size|sz$|shape|width|height|(^|_)[hw]$": _GEOMETRY,
}


def assumed_value(name: str, what: str, settle: str) -> list[Assumption]:
    """The name suggests which facets the value can affect. A size that equals the other side's is the model's."""
    facets = next((facets for words, facets in _BY_NAME.items() if re.search(words, name, re.IGNORECASE)), FACETS)
    return [Assumption(facets, what, settle, only_if_different=facets == _GEOMETRY)] if facets else []
