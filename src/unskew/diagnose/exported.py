"""What changes in a comparison of two recipes when the model is one that `export` rewrote."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from unskew.backends.base import ModelSource
from unskew.diagnose.result import CheckFinding
from unskew.findings import Origin, Severity
from unskew.formats.pipeline import Pipeline
from unskew.recipe.compare import differences
from unskew.recipe.describe import describe
from unskew.recipe.facets import COMMON_SIZES, Facet, Facets, facets_of
from unskew.recipe.sizes import Size
from unskew.recipe.steps import Resize
from unskew.runtime.folded import moves_pixels, on_frames, whole_facets, with_moves_of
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
    def find(cls, train: Pipeline, deploy: Pipeline, source: ModelSource | None) -> "Exported | None":
        """The model knows best. Without it, a recipe file saved from it may tell."""
        records = (
            [source.export_record]
            if source and source.info
            else [deploy, train if deploy.role == "deployment" else None]
        )
        return next((cls(record) for record in records if record and record.training), None)

    @property
    def caveats(self) -> list[str]:
        size = self.record.frame_size
        return [f"images that are not {size}, the frame size that the model was exported for"] if size else []

    def followed(self, deploy: Facets) -> Facets:
        """The deployment's moves, and then the model's."""
        whole = whole_facets(self.record)
        moves = whole.moves[len(facets_of(self.record.recipe).moves) :]
        resizes = any(isinstance(move, Resize) for move in moves)
        return replace(deploy, moves=deploy.moves + moves, float_resize=(whole if resizes else deploy).float_resize)

    def misuses(
        self, name: str, train: Facets, deploy: Facets, sizes: Sequence[Size], skipped: Collection[Facet]
    ) -> list[CheckFinding]:
        """What running the model cannot measure, since both sides would go through its moves."""
        frame, found = self.record.frame_size, []
        where = (Origin("file", "", self.record.name),)
        if moves_pixels(self.record):
            recorded = facets_of(self.record.as_trained().recipe)
            for one in differences(train, recorded, [frame] if frame else sizes):
                if one.facet in _PLACING and one.facet not in skipped and one.degree != "rounding":
                    summary = f"The model was exported for another {one.facet}: {describe(recorded, one.facet)}."
                    fix = f"Export the original model again, with {name} as its recipe."
                    found.append(CheckFinding("export.other-recipe", summary, fix, where, facet=one.facet))
        others = [size for size in sizes if size != frame]
        if frame and others and sizes != COMMON_SIZES:  # those only stand in for sizes that nobody gave
            at_frame = differences(train, deploy, [frame])
            new = [
                one for one in differences(train, deploy, others) if one not in at_frame and one.degree != "rounding"
            ]
            if new:
                summary = f"The model was exported for {frame} frames, and these are {listed(others, most=3)}."
                fix = "Export it again with the real --frame-size, or without one."
                verdict: Severity = "skew" if (new[0].facet, new[0].degree) == ("geometry", "real") else "unknown"
                found.append(
                    CheckFinding("export.other-frame-size", f"{summary} {new[0].summary}", fix, where, verdict=verdict)
                )
        return found

    def advised(self, finding: CheckFinding) -> CheckFinding:
        """A config's usual advice aims at training's input size, which the model no longer takes."""
        if finding.kind != "geometry" or finding.harmless or not moves_pixels(self.record):
            return finding
        if frame := self.record.frame_size:
            fix = f"The model does the rest of the geometry. Give it whole {frame} frames, as the exported config does."
        else:
            fix = "The model crops as training does, but only a known --frame-size makes that exact."
        return replace(finding, fix=fix, edits=(), needs_export=False)

    def feeding(self, train: Pipeline, deploy: Pipeline) -> tuple[Pipeline, Pipeline]:
        """Both sides as the model can be run on them."""
        frame = self.record.frame_size
        return on_frames(with_moves_of(self.record, train), frame), on_frames(deploy, frame)
