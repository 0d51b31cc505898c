"""Preprocessing that a model does for itself, and which must therefore not be done outside it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unskew.diagnose.result import CheckFinding
from unskew.findings import Origin, Severity
from unskew.formats.pipeline import Pipeline
from unskew.recipe.compare import differences
from unskew.recipe.describe import describe
from unskew.recipe.facets import COMMON_SIZES, Facet, Facets, facets_of, fixed_size
from unskew.recipe.sizes import Exactly, Size
from unskew.recipe.steps import Colour, Move, Normalize, Recipe, Resize, Step, SubtractImage
from unskew.sources import load_carried
from unskew.text import listed

_PLACING: tuple[Facet, ...] = ("geometry", "filter", "padding")


@dataclass(frozen=True)
class Exported:
    """A model that `export` rewrote.

    Folded values are undone on training's side, so that fixes hold the numbers that the model now wants. Folded
    moves cannot be undone, and follow the deployment's own.
    """

    record: Pipeline

    @classmethod
    def find(cls, train: Pipeline, deploy: Pipeline, model: Path | None) -> "Exported | None":
        """The model knows best. Without it, a recipe file saved from it may tell."""
        records = [load_carried(model)] if model else [deploy, train if deploy.role == "deployment" else None]
        return next((cls(record) for record in records if record and record.training), None)

    @property
    def caveats(self) -> list[str]:
        size = self.record.frame_size
        return [f"images that are not {size}, the frame size that the model was exported for"] if size else []

    def trained(self, train: Pipeline) -> Pipeline:
        """With the input size of the original model, and the head of the new one."""
        train, new = train.as_trained(), self.record.head
        size = fixed_size(self.record.as_trained().recipe)
        iou = new.iou if train.head.iou is None else train.head.iou
        head = replace(train.head, name=new.name, softmax=new.softmax, overlapping=new.overlapping, iou=iou)
        return replace(train, recipe=train.recipe.bind(size) if size else train.recipe, head=head)

    def followed(self, deploy: Facets) -> Facets:
        """The deployment's moves, and then the model's."""
        whole = _whole(self.record)
        moves = whole.moves[len(facets_of(self.record.recipe).moves) :]
        resizes = any(isinstance(move, Resize) for move in moves)
        return replace(deploy, moves=deploy.moves + moves, float_resize=(whole if resizes else deploy).float_resize)

    def misuses(
        self, train: Pipeline, mine: Facets, theirs: Facets, sizes: Sequence[Size], skipped: Collection[Facet]
    ) -> list[CheckFinding]:
        """What running the model cannot measure, since both sides would go through its moves."""
        frame, found = self.record.frame_size, []
        where = (Origin("file", "", self.record.name),)
        if self._moves:
            recorded = facets_of(self.record.as_trained().recipe)
            for one in differences(mine, recorded, [frame] if frame else sizes):
                if one.facet in _PLACING and one.facet not in skipped and one.degree != "rounding":
                    summary = f"The model was exported for another {one.facet}: {describe(recorded, one.facet)}."
                    fix = f"Export the original model again, with {train.name} as its recipe."
                    found.append(CheckFinding(one.facet, summary, fix, where))
        others = [size for size in sizes if size != frame]
        if frame and others and sizes != COMMON_SIZES:  # those only stand in for sizes that nobody gave
            at_frame = differences(mine, theirs, [frame])
            new = [one for one in differences(mine, theirs, others) if one not in at_frame and one.degree != "rounding"]
            if new:
                summary = f"The model was exported for {frame} frames, and these are {listed(others, most=3)}."
                fix = "Export it again with the real --frame-size, or without one."
                verdict: Severity = "skew" if (new[0].facet, new[0].degree) == ("geometry", "real") else "unknown"
                found.append(CheckFinding("geometry", f"{summary} {new[0].summary}", fix, where, verdict=verdict))
        return found

    def advised(self, finding: CheckFinding) -> CheckFinding:
        """A config's usual advice aims at training's input size, which the model no longer takes."""
        if finding.kind != "geometry" or finding.harmless or not self._moves:
            return finding
        if frame := self.record.frame_size:
            fix = f"The model does the rest of the geometry. Give it whole {frame} frames, as the exported config does."
        else:
            fix = "The model crops as training does, but only a known --frame-size makes that exact."
        return replace(finding, fix=fix, lines=(), needs_export=False)

    def feeding(self, train: Pipeline, deploy: Pipeline) -> tuple[Pipeline, Pipeline]:
        """Both sides as the model can be run on them."""
        if self._moves:
            taken = facets_of(self.record.recipe)
            facets = replace(facets_of(train.recipe), moves=taken.moves, float_resize=taken.float_resize)
            train = train.with_recipe(facets.recipe())
        return on_frames(train, self.record.frame_size), on_frames(deploy, self.record.frame_size)

    @property
    def _moves(self) -> bool:
        return any(isinstance(step, Move) for step in self.record.folded)


def on_frames(pipeline: Pipeline, frame: Size | None) -> Pipeline:
    """With images of any other size first stretched to `frame`, as a muxer does."""
    if frame is None or pipeline.muxer:
        return pipeline
    steps = (Resize(Exactly(frame), "deepstream_bilinear"), *pipeline.recipe.steps)
    return replace(pipeline, recipe=replace(pipeline.recipe, steps=steps))


def describe_folded(pipeline: Pipeline) -> tuple[str, ...]:
    """A line for each facet that an exported model does for itself."""
    if not (pipeline.training and pipeline.folded):
        return ()
    outside, whole = facets_of(pipeline.recipe), _whole(pipeline)
    inside = replace(whole, moves=whole.moves[len(outside.moves) :])
    done: dict[Facet, object] = {
        "geometry": inside.moves,
        "filter": inside.resizes,
        "padding": inside.fill,
        "channels": (whole.order, whole.grey) != (outside.order, outside.grey),
        "normalization": any(isinstance(step, Normalize | SubtractImage) for step in pipeline.folded),
    }
    return tuple(f"{facet}: {describe(inside, facet)}" for facet, found in done.items() if found)


def _whole(exported: Pipeline) -> Facets:
    return facets_of(replace(exported.recipe, steps=(*exported.recipe.steps, *exported.folded)))


def normalizes_twice(recipe: Recipe, inside: Normalize | None) -> bool:
    """Whether both together leave values that no network is trained on. A normalisation split in two is fine."""
    outside = facets_of(recipe)
    if inside is None or outside.value_range == (0, outside.levels):
        return False
    if max(len(inside.mean), len(inside.scale)) > len(outside.in_order(outside.mean)):
        return False
    both = facets_of(replace(recipe, steps=(*recipe.steps, inside)))
    low, high = both.value_range
    off_centre = not all(-0.05 < mean / both.levels < 0.72 for mean in both.mean)
    return off_centre or high - low < 0.2 or 9 < high - low < 100


def before_folded(recipe: Recipe, folded: tuple[Step, ...]) -> Recipe:
    """What to feed a model that starts with the `folded` steps, so that its layers get this recipe's values."""
    # These cannot be undone, but they can be left out.
    lossy = [step for step in folded if isinstance(step, SubtractImage) or getattr(step, "order", None) == "GRAY"]
    recipe = replace(recipe, steps=tuple(step for step in recipe.steps if step not in lossy))
    undo: list[Step] = []
    for step, pixels in reversed(Recipe(folded, recipe.decode).walk()):
        if isinstance(step, Normalize):
            undo += [Normalize(std=step.scale, scale=step.std), Normalize(tuple(-mean for mean in step.mean))]
        elif isinstance(step, Colour) and {step.order, pixels.order} == {"RGB", "BGR"}:
            undo.append(Colour("BGR" if replace(recipe, steps=(*recipe.steps, *undo)).order == "RGB" else "RGB"))
    return replace(recipe, steps=(*recipe.steps, *undo))
