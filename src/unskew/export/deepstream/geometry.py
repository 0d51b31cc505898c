"""Share training's geometry between nvinfer's scaler and the model."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unskew.data.annotations import ImageSet
from unskew.errors import UnskewError
from unskew.export.job import ExportJob
from unskew.formats.deepstream.advice import closest_filter, effects
from unskew.formats.deepstream.writer import Scaler
from unskew.measure.reference import Reference
from unskew.recipe import Cast, Crop, Exactly, Pad, Recipe, Resize, Size
from unskew.recipe.facets import facets_of, fixed_size
from unskew.recipe.filters import FILTERS
from unskew.recipe.plan import make_plan
from unskew.recipe.steps import Anchor, Move, Step
from unskew.runtime.predictor import Predictor

_COPY = 0  # nearest neighbour, between equal sizes

# nvinfer cannot crop, but it can fit the picture into a larger input, whose middle the model then cuts out. A row
# holds the shapes that the input has room for at training's scale, and whether other shapes are kept or stretched.
_Room = tuple[tuple[Size, ...], Anchor | None]
_WIDE: _Room = ((Size(900, 1800),), "centre")  # right for every landscape camera up to 2:1
_EITHER_WAY: _Room = ((Size(900, 1200), Size(1200, 900)), "centre")  # measured best on photos of every shape
_OTHERS: tuple[_Room, ...] = (((Size(1800, 900),), "centre"), ((Size(900, 900),), None))
_CAMERAS = (Size(480, 640), Size(1080, 1920), Size(640, 480), Size(1920, 1080), Size(512, 512))
_FAR = 8


@dataclass(frozen=True)
class Geometry:
    scaler: Scaler
    outside: tuple[Step, ...]  # what the scaler stands in for, on RGB pixels
    inside: tuple[Step, ...]  # the rest of the recipe
    note: str | None = None


def choose_geometry(job: ExportJob, original: Predictor) -> Geometry:
    recipe, frame = job.pipeline.recipe, job.frame_size
    if job.secondary and frame:
        raise UnskewError("a secondary gets objects of every size, so it cannot have a frame size or be exact.")
    if job.exact and not frame:
        raise UnskewError("--exact needs the size of the frames. Give it with --frame-size HxW.")
    if frame:
        return _for_frames(recipe, frame, job.exact)
    choices = _for_any_size(recipe, job.secondary)
    return _measured(choices, original, job.images) if job.images is not None and len(choices) > 1 else choices[0]


def _for_frames(recipe: Recipe, frame: Size, exact: bool) -> Geometry:
    """The scaler does the first move, if that is a resize. It cannot crop, so after a crop the model resizes."""
    for at, (step, pixels) in enumerate(recipe.walk() if not exact else ()):
        size = make_plan(Recipe(recipe.steps[: at + 1]), frame).size
        if size != frame and isinstance(step, Resize):
            shrinks = size.height <= frame.height and size.width <= frame.width
            values = (one for one in recipe.steps[:at] if not isinstance(one, Move))
            return Geometry(
                Scaler(size, closest_filter(FILTERS[step.filter], shrinks)),
                (step,) if pixels.integer else (Cast("float32"), step),
                (*values, *recipe.steps[at + 1 :]),
            )
        if size != frame:
            break
    if frame.height % 2 or frame.width % 2:
        raise UnskewError(f"nvinfer drops the last row or column of a {frame} frame. Give an even --frame-size.")
    return Geometry(Scaler(frame, _COPY), (), recipe.steps)


def _for_any_size(recipe: Recipe, on_objects: bool) -> list[Geometry]:
    """The best guess first."""
    size, facets = fixed_size(recipe), facets_of(recipe)
    if size is None:
        raise UnskewError("the input's size depends on the image's, and nvinfer takes one size. Give --frame-size HxW.")
    number = closest_filter(FILTERS[facets.resizes[-1].filter], not on_objects) if facets.resizes else _COPY
    outside = (
        replace(facets, order="RGB", grey=None, mean=(0,) * 3, scale=(1,) * 3, mean_image=None).recipe().steps[:-2]
    )
    values = tuple(step for step in recipe.steps if not isinstance(step, Move))
    crops, pads, centred = effects(recipe)
    plain = Geometry(Scaler(size, number, ("centre" if centred else "top_left") if pads else None), outside, values)
    if pads or not crops:
        return [plain]
    anchor: Anchor = next((move.anchor for move in facets.moves if isinstance(move, Crop)), "centre")

    def cropping(canvas: Size, padding: Anchor | None) -> Geometry:
        steps = (*outside, Pad(Exactly(canvas), anchor)), (Crop(Exactly(size), anchor), *values)
        return Geometry(Scaler(canvas, number, padding), *steps)

    choices = []
    for shapes, padding in (*((_EITHER_WAY, _WIDE) if on_objects else (_WIDE, _EITHER_WAY)), *_OTHERS):
        plans = [make_plan(recipe, source) for source in shapes]
        height, width = (max(size[i], *(int(p.source[i] * p.axes[i].scale + 1e-6) for p in plans)) for i in (0, 1))
        # Centring twice rounds twice, and a shift of one pixel changes answers. A little more room can cancel it.
        near = (cropping(Size(height + down, width + across), padding) for down, across in np.ndindex(4, 4))
        choices.append(min(near, key=partial(_misplacement, recipe)))
    return [*choices, plain]


def _misplacement(recipe: Recipe, geometry: Geometry) -> float:
    """How many pixels from training's the picture lies, on those camera frames that it nearly meets."""
    deployed, total = Recipe((*geometry.scaler.moves, *geometry.inside)), 0.0
    for frame in _CAMERAS:
        corners = np.array([0, 0, frame.width, frame.height])
        apart = make_plan(recipe, frame).to_tensor(corners) - make_plan(deployed, frame).to_tensor(corners)
        total += min(float(np.abs(apart).sum()), _FAR)
    return total


def _measured(choices: list[Geometry], original: Predictor, images: ImageSet) -> Geometry:
    pipeline = original.pipeline
    recipes = (replace(pipeline.recipe, steps=(*one.scaler.moves, *one.inside)) for one in choices)
    reference = Reference.open(original.backend, pipeline, images, None)
    sides = [reference.side(original.with_pipeline(pipeline.with_recipe(recipe))) for recipe in recipes]
    shares = [tally.share for tally in reference.compare(sides, "Trying geometries").tallies[1:]]
    best = min(range(len(choices)), key=lambda at: shares[at].value)
    note = (
        f"Of {len(choices)} geometries tried on {shares[best].images} images, this one changed the fewest decisions: "
        f"{shares[best].value:.1%}, against up to {max(share.value for share in shares):.1%}."
    )
    return replace(choices[best], note=note)
