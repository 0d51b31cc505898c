"""The layouts of `build` and `convert`."""

from collections.abc import Iterator

from unskew.build.command import BuildResult
from unskew.build.convert import ConvertResult
from unskew.report.blocks import Banner, Block, Bullets, Fields
from unskew.report.layouts.findings import finding_card
from unskew.text import count, listed

_MOST_NOTES = 12


def build_layout(result: BuildResult) -> Iterator[Block]:
    """All but a dry run's command, which has standard output to itself."""
    shapes = "\n".join(map(str, result.profiles))
    facts = Fields(
        [("model", result.model), ("for", result.tensorrt), ("precision", result.precision), ("profile", shapes)]
    )
    if result.exit_code:
        yield Banner(
            "Not built", "plain", "Not built: the INT8 ranges fail the audit. --no-audit builds anyway.", facts
        )
    else:
        yield Banner("Built", "plain", f"Wrote {listed(result.files)}", facts) if result.files else facts
    yield from _remarks(result)


def convert_layout(result: ConvertResult) -> Iterator[Block]:
    yield Banner("Converted", "plain", f"Wrote {listed(result.files)}, from {count(result.ranges, 'range')}")
    yield from _remarks(result)


def _remarks(result: BuildResult | ConvertResult) -> Iterator[Block]:
    yield from map(finding_card, result.findings)
    yield Bullets("Notes", [*result.notes[:_MOST_NOTES], *["More with --json."] * (len(result.notes) > _MOST_NOTES)])
