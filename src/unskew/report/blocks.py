"""The parts that every result is laid out in. The terminal and the web page each draw the same blocks.

A tone is a verdict, "plain" or "muted".
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from unskew.text import figure

if TYPE_CHECKING:
    from unskew.report.pictures import Figure

_STEPS = (1, 2, 5, 10)
_MOST_STEPS = 5


class Line(NamedTuple):
    text: str
    style: Literal["plain", "origin", "code"] = "plain"


Field = tuple[str, str | Sequence[Line]]


@dataclass(frozen=True)
class Fields:
    """Names on the left and values on the right. Empty values are left out."""

    fields: Sequence[Field]

    @property
    def rows(self) -> list[tuple[str, list[Line]]]:
        rows = ((name, [Line(value)] if isinstance(value, str) else value) for name, value in self.fields)
        return [(name, kept) for name, lines in rows if (kept := [line for line in lines if line.text])]


@dataclass(frozen=True)
class Banner:
    """How a result starts. Unless its tone is plain, the terminal shows the headline too."""

    headline: str
    tone: str
    reason: str
    facts: Fields = Fields(())
    aside: str = ""


@dataclass(frozen=True)
class Heading:
    text: str
    command: str = ""  # one for the user to run


@dataclass(frozen=True)
class Card:
    title: str
    tone: str
    text: str
    fields: Fields
    anchor: str | None = None


@dataclass(frozen=True)
class Bullets:
    title: str
    items: Sequence[str]


class Meter(NamedTuple):
    """A table's cell with a share from 0 to 1."""

    share: float | None

    def __str__(self) -> str:
        return figure(self.share)


class Heat(NamedTuple):
    """A cell of a confusion matrix."""

    images: int
    share: float
    right: bool

    def __str__(self) -> str:
        return str(self.images or ".")


class Sparkline(NamedTuple):
    """A table's cell with a histogram: a polygon in a unit square, and where to draw a line across it."""

    points: str
    mark: float | None


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    names: int = 1  # how many of the first columns hold text, and not numbers
    brief: int | None = None  # how many rows the terminal shows
    aside: str = ""


@dataclass(frozen=True)
class Bar:
    label: str
    value: float | None  # None draws no bar
    words: str
    interval: tuple[float, float] | None = None
    tone: str = "plain"  # a verdict, for its colour
    anchor: str | None = None  # the id of the part of the page that says more


@dataclass(frozen=True)
class Chart:
    """The axis runs from 0 to a round number past every bar. `mark` is a dashed line, such as a tolerance."""

    bars: Sequence[Bar]
    tick: Callable[[float], str] = "{:.3g}".format
    mark: float | None = None
    mark_words: str = ""
    at_least: float = 0.0
    title: str = ""
    aside: str = ""

    @cached_property
    def ticks(self) -> list[float]:
        ends = [end for bar in self.bars for end in (bar.value or 0, *(bar.interval or ()))]
        reach = max(*ends, self.at_least, self.mark or 0) or 1.0
        power = 10 ** math.floor(math.log10(reach / _MOST_STEPS))
        step = next(step * power for step in _STEPS if reach / (step * power) <= _MOST_STEPS + 1e-9)
        return [at * step for at in range(math.ceil(reach / step - 1e-9) + 1)]

    def at(self, value: float) -> float:
        """How far along the axis, in percent."""
        return round(100 * max(value, 0) / self.ticks[-1], 2)


def share_tick(share: float) -> str:
    return f"{100 * share:.3g}%"


@dataclass(frozen=True)
class Curves:
    title: str
    axis: Chart
    lines: Mapping[str, Sequence[float]]  # a value for each epoch


@dataclass(frozen=True)
class Figures:
    title: str
    aside: str
    figures: "Sequence[Figure]"


class ChangedImage(NamedTuple):
    name: str
    caption: str
    figures: "list[Figure]"  # one for each side if the answers can be drawn; none if the file cannot be read
    answers: list[tuple[str, list[tuple[str, str]], int]]  # a side, its best labels and scores, and how many more


@dataclass(frozen=True)
class Gallery:
    title: str
    images: Sequence[ChangedImage]


@dataclass(frozen=True)
class PageOnly:
    """Blocks that are made only for a web page, from the images that the command was given."""

    make: "Callable[[Sequence[Path]], Iterable[Block]]"


Block = Banner | Heading | Fields | Card | Bullets | Table | Chart | Curves | Figures | Gallery | PageOnly
ResultLayout = Callable[[Any], Iterable[Block]]
