"""Where a value came from, and what is wrong with it."""

from dataclasses import dataclass, field, fields
from typing import Literal, get_args

from unskew.errors import location
from unskew.recipe.facets import FACETS, Facet

OtherKind = Literal["labels", "head", "config", "calibration", "precision", "model"]
Kind = Facet | OtherKind
KINDS: tuple[Kind, ...] = (*FACETS, *get_args(OtherKind))

Severity = Literal["skew", "unknown", "harmless"]


@dataclass(frozen=True)
class Origin:
    """`text` is the line itself for a value read from a file, and otherwise says whose default or guess it is."""

    kind: Literal["file", "default", "measured", "guessed", "unstated"]
    text: str = ""
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        if self.file:
            return f"{location(self.file, self.line)}: {self.text}".removesuffix(": ")
        return f"{self.kind}: {self.text}" if self.text else self.kind


UNSTATED = Origin("unstated")


@dataclass(frozen=True)
class Finding:
    """One fault, or with the verdict `harmless` one thing worth knowing.

    `lines` are config lines that put it right. A reader's finding whose kind is a facet is a suspicion: `check`
    compares that facet with training, and keeps the finding only as the explanation of a real difference.
    One that is `standing` holds whatever training does, and is always shown.
    """

    kind: Kind
    summary: str
    fix: str
    origins: tuple[Origin, ...] = ()
    lines: tuple[str, ...] = ()
    verdict: Severity = "skew"
    standing: bool = field(default=False, repr=False, kw_only=True)
    harmless: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "harmless", self.verdict == "harmless")

    def to_json(self) -> dict[str, object]:
        """A program that reads only `fix` gets the lines too."""
        values = {one.name: getattr(self, one.name) for one in fields(self) if one.repr}
        return values | {"fix": "\n".join([self.fix, *self.lines])}
