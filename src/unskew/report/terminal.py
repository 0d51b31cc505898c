"""Parts that every terminal view shares. Users' text goes in as `Text`, so it is never read as markup."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from unskew.findings import Finding, Origin

COLOURS = {"same": "green", "harmless": "green", "skew": "red", "unknown": "yellow"}
_LABEL_WIDTH = 32


def console(stderr: bool = False) -> Console:
    """In a pipe or a log, lines are not wrapped, so that they can be searched."""
    terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if terminal else 2000)


def display(parts: Iterable[RenderableType], stderr: bool = False) -> None:
    out = console(stderr)
    with out.capture() as captured:
        for part in parts:
            out.print(part)
    out.file.write(re.sub(r" +\n", "\n", captured.get()))


def text(words: str, style: str = "") -> Text:
    """Control characters in a file name or a label must not reach the terminal."""
    return Text(re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", words), style)


def percent(share: float) -> str:
    return f"{share:.1%}"


def interval_words(interval: tuple[float, float]) -> str:
    return f"95% interval {percent(interval[0])} to {percent(interval[1])}"


def with_origins(value: str, origins: Iterable[Origin]) -> Text:
    lines = [text(value), *(text(str(origin), "dim") for origin in dict.fromkeys(origins))]
    return Text("\n").join(line for line in lines if line)


def rows(pairs: Iterable[tuple[str, Text]], indent: int = 2) -> RenderableType:
    """Names on the left, and their values wrapped on the right. Empty values are left out."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in pairs:
        if value:
            table.add_row(text(name), value)
    return Padding(table, (0, 0, 0, indent), expand=False)


def fix_of(finding: Finding) -> Text:
    lines = [*finding.lines[:12], "..."] if len(finding.lines) > 12 else finding.lines
    return Text("\n").join([text(finding.fix), *(text(line[:400], "cyan") for line in lines)])


def finding_view(finding: Finding) -> list[RenderableType]:
    """A finding about one pipeline."""
    word = "note" if finding.harmless else "problem"
    title = Text.assemble((f"{word} ({finding.kind})", f"bold {COLOURS[finding.verdict]}"), " ", text(finding.summary))
    return [title, rows([("where", with_origins("", finding.origins)), ("fix", fix_of(finding))])]


def bullets(title: str, items: Iterable[str]) -> list[RenderableType]:
    lines = [("-", text(item)) for item in items]
    return [Text(), text(title, "bold"), rows(lines)] if lines else []


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def table(
    title: str, headers: Sequence[str], lines: Iterable[Sequence[object]], names: int = 1
) -> Iterator[RenderableType]:
    """The first `names` columns hold labels, and the rest numbers."""
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for at, header in enumerate(headers):
        grid.add_column(header, justify="left" if at < names else "right", max_width=_LABEL_WIDTH, no_wrap=True)
    for line in lines:
        grid.add_row(*(text(str(cell)) for cell in line))
    yield from (Text(), text(title, "bold"), Padding(grid, (0, 0, 0, 2), expand=False))
