"""The layouts of `show` and `prep`."""

from collections.abc import Iterable, Iterator

from unskew.diagnose.calibration.show import RangesResult
from unskew.diagnose.show import Fact, ShowResult
from unskew.report.blocks import Banner, Block, Bullets, Fields, Heading
from unskew.report.layouts.findings import finding_card, with_origins
from unskew.report.tensors import PrepResult


def show_layout(result: ShowResult) -> Iterator[Block]:
    about = ", ".join(filter(None, [result.system, result.stage and f"stage {result.stage}"]))
    yield Banner(result.system, "plain", result.name, _facts(result.facts), f"{about}; sizes are height x width")
    if result.other_stages:
        yield Heading(f"Other stages (--stage), where they disagree with {result.stage}")
        stages = result.other_stages.items()
        yield Fields(
            [(name, "\n".join(f"{one.name}: {one.value}" for one in facts) or "agrees") for name, facts in stages]
        )
    yield from _remarks(result)
    for secondary in result.secondaries:
        yield Heading("Secondary model")
        yield from show_layout(secondary)


def ranges_layout(result: RangesResult) -> Iterator[Block]:
    yield Banner(
        result.system, "plain", result.name, _facts(result.facts), f"{result.system}; --json lists every range"
    )
    yield from _remarks(result)


def prep_layout(result: PrepResult) -> Iterator[Block]:
    yield Banner("Written", "plain", f"Wrote {result.output}: {result.dtype} {list(result.shape)}")


def _facts(facts: Iterable[Fact]) -> Fields:
    return Fields([(fact.name, with_origins(fact.value, fact.origins)) for fact in facts])


def _remarks(result: ShowResult | RangesResult) -> Iterator[Block]:
    yield from map(finding_card, result.findings)
    yield Bullets("Not known from this file", result.not_known)
