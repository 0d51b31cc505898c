"""Draw blocks in the terminal. Users' text goes in as `Text`, so it is never read as markup."""

import re
import sys
from collections.abc import Iterable, Iterator
from itertools import chain

from rich import table
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from unskew.report.blocks import Banner, Block, Bullets, Card, Fields, Heading, Table
from unskew.text import printable

_COLOURS = {"same": "green", "harmless": "green", "skew": "red", "unknown": "yellow", "muted": "dim"}
_STYLES = {"plain": "", "origin": "dim", "code": "cyan"}
_LABEL_WIDTH = 32


def display(blocks: Iterable[Block], stderr: bool = False) -> None:
    """In a pipe or a log, lines are not wrapped, so that they can be searched."""
    terminal = (sys.stderr if stderr else sys.stdout).isatty()
    out = Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if terminal else 2000)
    with out.capture() as captured:
        for part in chain.from_iterable(map(_drawn, blocks)):
            out.print(part)
    out.file.write(re.sub(r" +\n", "\n", captured.get()))


def _drawn(block: Block) -> Iterator[RenderableType]:
    """Charts and pictures are left out."""
    match block:
        case Banner(_, "plain", reason, facts, aside):
            yield Text.assemble(_text(reason, "bold"), _text(f"  {aside}", "dim"))
            yield from _drawn(facts)
        case Banner(headline, tone, reason, facts):
            yield Text.assemble(_text(headline.upper(), f"bold {_COLOURS[tone]}"), "  ", _text(reason))
            yield from _drawn(facts)
        case Heading(text, command):
            yield from (Text(), _text(text, "bold"), *[_text(f"  {command}", "cyan")] * bool(command))
        case Fields() if block.rows:
            yield _grid(block, indent=2)
        case Card(title, tone, text, fields):
            yield from (Text(), Text.assemble(_text(title, f"bold {_COLOURS[tone]}"), "  ", _text(text)))
            yield _grid(fields, indent=3)
        case Bullets(title, items) if items:
            yield from (Text(), _text(title, "bold"), _grid(Fields([("-", item) for item in items]), indent=2))
        case Table():
            yield from _table(block)


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def _grid(fields: Fields, indent: int) -> RenderableType:
    grid = table.Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, lines in fields.rows:
        grid.add_row(_text(name), Text("\n").join(_text(line.text, _STYLES[line.style]) for line in lines))
    return Padding(grid, (0, 0, 0, indent), expand=False)


def _table(block: Table) -> Iterator[RenderableType]:
    grid, rows = table.Table(box=None, pad_edge=False, header_style="dim"), block.rows[: block.brief]
    for at, header in enumerate(block.headers):
        grid.add_column(header, justify="left" if at < block.names else "right", max_width=_LABEL_WIDTH, no_wrap=True)
    for row in rows:
        grid.add_row(*(_text(str(cell)) for cell in row))
    cut = f" ({len(rows)} of {len(block.rows)}; --json has all)" if len(rows) < len(block.rows) else ""
    yield from (Text(), _text(block.title + cut, "bold"), Padding(grid, (0, 0, 0, 2), expand=False))
