"""The terminal view of `check`."""

import re
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from unskew.diagnose.result import CheckFinding, CheckResult, Patch
from unskew.report.terminal import (
    COLOURS,
    bullets,
    finding_view,
    fix_of,
    interval_words,
    percent,
    rows,
    text,
    with_origins,
)
from unskew.text import count, listed

VERDICTS = {"skew": "skew", "unknown": "cannot tell yet", "harmless": "harmless"}


def check_view(result: CheckResult) -> Iterator[RenderableType]:
    yield Text.assemble((result.verdict.upper(), f"bold {COLOURS[result.verdict]}"), "  ", text(result.reason))
    yield rows([("train", text(result.train)), ("deploy", text(result.deploy)), *_totals(result)])
    differences = [finding for finding in result.findings if not finding.note]
    for number, finding in enumerate(differences, 1):
        yield Text()
        yield from _difference(number, finding, result)
    for finding in result.findings[len(differences) :]:
        yield Text()
        yield from finding_view(finding)
    yield from _export(result)
    yield from bullets("Not compared", result.not_compared)


def patch_view(result: CheckResult, patch: Patch) -> Iterator[RenderableType]:
    where = "" if patch.folder == "." else f" in {patch.folder}"
    yield text(
        f"Apply the patch{where} with `patch -p1 --binary` or `git apply`." if patch.diff else "Nothing to patch."
    )
    yield from bullets("Left to do", patch.left)
    yield from _export(result)


def _export(result: CheckResult) -> Iterator[RenderableType]:
    if result.export:
        exact = "" if re.search("--exact|--secondary", result.export) else " Add --frame-size HxW --exact if you can."
        yield Text()
        yield text(f"No config can do all of this. An export moves the rest into the model.{exact}", "bold")
        yield text(f"  {result.export}", "cyan")


def cost_words(changed: float, interval: tuple[float, float]) -> str:
    return f"{percent(changed)} of decisions ({interval_words(interval)})"


def boxes_words(finding: CheckFinding) -> str:
    return listed(f"{n} {kind}" for kind, n in (finding.boxes or {}).items())


def accuracy_words(result: CheckResult, after: float | None) -> str:
    if result.accuracy is None or after is None:
        return ""
    before = result.accuracy.train
    if result.accuracy.metric == "map":
        return f"mAP goes from {before:.3f} to {after:.3f}"
    return f"top-1 goes from {percent(before)} to {percent(after)}"


def _totals(result: CheckResult) -> Iterator[tuple[str, Text]]:
    if result.changed is not None and result.interval:
        yield "changes", text(f"{cost_words(result.changed, result.interval)}, on {count(result.images, 'image')}")
    yield "accuracy", text(accuracy_words(result, result.accuracy.deploy if result.accuracy else None))


def _difference(number: int, finding: CheckFinding, result: CheckResult) -> Iterator[RenderableType]:
    title = f"{number}. {finding.kind}: {VERDICTS[finding.verdict]}"
    cost = ""
    if finding.changed is not None and finding.interval:
        cost = f"  alone it changes {cost_words(finding.changed, finding.interval)}"
    yield Text.assemble((title, f"bold {COLOURS[finding.verdict]}"), cost)
    one_sided = finding.train is None
    yield rows(
        [
            ("what", text("\n".join([finding.summary, *finding.notes]))),
            ("train", with_origins(finding.train or "", finding.train_origins)),
            (
                "where" if one_sided else "deploy",
                with_origins("" if one_sided else finding.deploy or "", finding.origins),
            ),
            ("boxes", text(boxes_words(finding))),
            ("accuracy", text(accuracy_words(result, finding.accuracy))),
            ("fix", fix_of(finding)),
        ],
        indent=3,
    )
