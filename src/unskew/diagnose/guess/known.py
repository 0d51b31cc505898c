"""What is known of a model before any guessing."""

from dataclasses import replace

from unskew.backends.base import Backend
from unskew.errors import UnskewError
from unskew.findings import UNSTATED
from unskew.formats.pipeline import Pipeline, same_origin
from unskew.recipe.facets import Facet, fixed_size
from unskew.recipe.sizes import Size, SizeLike, parse_size
from unskew.recipe.steps import Recipe
from unskew.runtime.fit import completed
from unskew.sources import RecipeLike, load, load_carried

GUESSED: tuple[Facet, ...] = ("channels", "normalization", "geometry", "padding", "filter")


def known_about(
    model: object, backend: Backend, recipe: RecipeLike | None, size: SizeLike | None
) -> tuple[Pipeline, Size, list[str]]:
    """A pipeline whose unstated facets are to be guessed, the input size, and notes.

    A recipe that the model records gives only its size, labels and head, since it may be what is in doubt.
    """
    known = Pipeline(Recipe(()), name="the candidates", origins=same_origin(UNSTATED))
    if recipe is not None:
        known = load(recipe, size=size, model=model)
        if not set(known.unstated) & {"channels", "normalization", "geometry", "padding"}:
            raise UnskewError(
                "leaves nothing to guess. Give only what you know, such as --recipe 'mean=0.5 std=0.5'.", known.name
            )
        if "geometry" in known.unstated and "padding" not in known.unstated:
            raise UnskewError("states a padding but no geometry. Add resize=letterbox, or drop pad.", known.name)
    carried = load_carried(model)
    stated = (fixed_size(one.recipe) for one in (known, carried) if one)
    input_size = parse_size(size) if size else backend.signature.size or next(filter(None, stated), None)
    if input_size is None:
        raise UnskewError("takes images of any size. Give the size that it was trained at: --size HxW.", backend.name)
    known = completed(known, carried)
    notes = [f"The model records a recipe, which was not used. See it with: unskew show {model}"] if carried else []
    return replace(known, labels=known.labels or backend.labels), input_size, notes
