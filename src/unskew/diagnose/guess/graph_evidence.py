"""What a model's graph says about the values that it wants."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from unskew.diagnose.guess.candidates import NORMALIZATIONS, Choices
from unskew.graph.inspect import describe_onnx
from unskew.recipe.describe import describe_arithmetic
from unskew.recipe.facets import Facets, facets_of
from unskew.recipe.hybrid import level_gap
from unskew.recipe.steps import Normalize, Recipe
from unskew.recipe.values import Array

if TYPE_CHECKING:
    import onnx

_SAME_LEVELS = 2.0
# Distances from a batch norm's statistics. On photos the right values give about 0.2, twice or half the contrast
# about 0.9, and 0..255 for 0..1 over 5. The channel order hardly shows.
_FITS, _AS_GOOD, _HOPELESS = 0.6, 0.3, 2.0


@dataclass
class GraphEvidence:
    """By the names of candidates."""

    favoured: dict[str, str] = field(default_factory=dict)
    ruled_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def graph_evidence(
    model: "onnx.ModelProto", choices: Choices, tensors: Callable[[str], Sequence[Array]]
) -> GraphEvidence:
    """`tensors` gives a few images as the named choice prepares them."""
    from unskew.graph.first_batch_norm import first_norm  # loads onnx

    found = GraphEvidence()
    if inside := describe_onnx(model).normalization:
        for name, facets in choices.items():
            if usual := _completes(facets, inside):
                found.favoured[name] = f"the model's own arithmetic turns this into {usual}"
        if _takes(NORMALIZATIONS["0 to 255"], inside):
            words = describe_arithmetic(facets_of(Recipe((inside,))))
            found.notes.append(f"The model has preprocessing built in, here read as RGB: {words}.")
    if norm := first_norm(model):
        distances = {name: norm.distance(tensors(name)) for name in choices}
        least = min(distances.values())
        if least > _FITS:
            found.notes.append("No candidate fits the first batch norm. Are these images like the training set's?")
            return found
        told = bool(found.favoured)  # the arithmetic is exact, and may show the order too
        for name, distance in distances.items():
            if distance > least + _HOPELESS:
                found.ruled_out[name] = "far from the first batch norm's statistics"
            elif distance <= least + _AS_GOOD and not told:
                found.favoured[name] = "fits the first batch norm's statistics"
    return found


def _takes(facets: Facets, inside: Normalize) -> bool:
    return max(len(inside.mean), len(inside.scale)) <= len(facets.in_order(facets.mean))


def _completes(facets: Facets, inside: Normalize) -> str | None:
    """The usual normalisation that these values and the model's own add up to, if there is one."""
    if not _takes(facets, inside):
        return None
    outside = replace(facets, moves=()).recipe()
    both = facets_of(replace(outside, steps=(*outside.steps, inside)))
    return next((name for name, usual in NORMALIZATIONS.items() if level_gap(usual, both) < _SAME_LEVELS), None)
