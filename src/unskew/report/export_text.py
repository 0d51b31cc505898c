"""The terminal view of `export`."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from unskew.export.result import ExportResult, SideBySide
from unskew.report.check_text import check_view, cost_words
from unskew.report.terminal import bullets, percent, rows, text
from unskew.text import count

_ONLY_THE_SCALER = (
    "Written. What remains lies in DeepStream's scaler, and is not known to cost more than the tolerance. "
    "--images measures it; for a primary, --frame-size HxW --exact removes it."
)


def export_view(result: ExportResult) -> Iterator[RenderableType]:
    bound = f" by more than {result.score_gap:.1g}" if result.score_gap else ""
    gap = "" if result.score_gap is None else f"moves no score{bound} on the test images"
    yield text(f"Wrote {result.folder}", "bold")
    yield rows(
        [
            ("files", text(", ".join(result.files))),
            ("in the model", text("\n".join(result.folded))),
            ("new graph", text(gap)),
            ("side by side", text(_side_by_side(result.side_by_side) if result.side_by_side else "")),
        ]
    )
    yield from bullets("To deploy it", result.notes)
    yield Text()
    yield text("Read back, and checked against training", "bold")
    yield from check_view(result.check)
    if result.to_do:
        yield Text()
        yield text(f"Written, but not ready. {result.to_do}", "bold")
    elif result.verdict not in ("same", "harmless"):
        yield Text()
        yield text(_ONLY_THE_SCALER, "bold")


def _side_by_side(run: SideBySide) -> str:
    if run.drawn:
        changed = f"{round(run.changed * run.decisions)} of {count(run.decisions, 'decision')}"
        return f"{changed} changed on the test images. Give --images to measure on real ones."
    words = f"against the original, it changes {cost_words(run.changed, run.interval)}, on {count(run.images, 'image')}"
    if run.accuracy and run.accuracy.deploy is not None:
        words += f"; top-1 goes from {percent(run.accuracy.train)} to {percent(run.accuracy.deploy)}"
    return words
