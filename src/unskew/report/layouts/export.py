"""The layout of `export`."""

from collections.abc import Iterator

from unskew.export.result import ExportResult, SideBySide
from unskew.report.blocks import Banner, Block, Bullets, Fields, Heading
from unskew.report.layouts.check import check_layout, cost_words, metric_words
from unskew.text import count

_ONLY_THE_SCALER = (
    "Written. What remains lies in DeepStream's scaler, and is not known to cost more than the tolerance. "
    "--images measures it; for a primary, --frame-size HxW --exact removes it."
)


def export_layout(result: ExportResult) -> Iterator[Block]:
    bound = f" by more than {result.score_gap:.1g}" if result.score_gap else ""
    facts = [
        ("files", ", ".join(result.files)),
        ("in the model", "\n".join(result.folded)),
        ("new graph", "" if result.score_gap is None else f"moves no score{bound} on the test images"),
        ("side by side", _side_by_side(result.side_by_side) if result.side_by_side else ""),
    ]
    yield Banner("Written", "plain", f"Wrote {result.folder}", Fields(facts))
    yield Bullets("To deploy it", result.notes)
    yield Heading("Read back, and checked against training")
    yield from check_layout(result.check)
    if result.to_do:
        yield Heading(f"Written, but not ready. {result.to_do}")
    elif result.verdict not in ("same", "harmless"):
        yield Heading(_ONLY_THE_SCALER)


def _side_by_side(run: SideBySide) -> str:
    if run.drawn:
        changed = f"{round(run.changed * run.decisions)} of {count(run.decisions, 'decision')}"
        return f"{changed} changed on the test images. Give --images to measure on real ones."
    words = f"against the original, it changes {cost_words(run.changed, run.interval)}, on {count(run.images, 'image')}"
    return "; ".join(filter(None, [words, metric_words(run.accuracy)]))
