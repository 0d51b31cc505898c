"""The terminal views of `build` and `convert`."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from unskew.build.command import BuildResult
from unskew.build.convert import ConvertResult
from unskew.report.terminal import bullets, finding_view, rows, text
from unskew.text import count, listed


def build_view(result: BuildResult) -> Iterator[RenderableType]:
    """All but a dry run's command, which has standard output to itself."""
    if result.exit_code:
        yield text("Not built: the INT8 ranges fail the audit. --no-audit builds anyway.", "bold red")
    elif result.files:
        yield text(f"Wrote {listed(result.files)}", "bold")
    shapes = "\n".join(map(str, result.profiles))
    facts = {"model": result.model, "for": result.tensorrt, "precision": result.precision, "profile": shapes}
    yield rows((name, text(value)) for name, value in facts.items())
    yield from _remarks(result)


def convert_view(result: ConvertResult) -> Iterator[RenderableType]:
    yield text(f"Wrote {listed(result.files)}, from {count(result.ranges, 'range')}", "bold")
    yield from _remarks(result)


def _remarks(result: BuildResult | ConvertResult) -> Iterator[RenderableType]:
    for finding in result.findings:
        yield Text()
        yield from finding_view(finding)
    yield from bullets("Notes", [*result.notes[:12], "More with --json."] if result.notes[12:] else result.notes)
