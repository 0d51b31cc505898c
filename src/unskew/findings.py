"""Where a value came from, what is wrong with it, and the edits that put it right."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Literal

from unskew.codes import CODES, Kind
from unskew.errors import location
from unskew.recipe.facets import Facet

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
class Assumption:
    """Something that had to be taken for granted. No verdict may rest on it.

    A difference in one of the `facets` is `unknown`, and so is their agreement. If `only_if_different`, agreeing
    with the other side confirms the assumption.
    """

    facets: tuple[Facet, ...]
    what: str  # a sentence
    settle: str  # a sentence that says how to settle it
    only_if_different: bool = False


@dataclass(frozen=True)
class SetKey:
    """Set a key of a config. `key` is nvinfer's name for it, and `text` is the line in the file's own syntax."""

    key: str
    text: str


@dataclass(frozen=True)
class ReplaceLine:
    """Put `text` in place of the first line that the finding cites."""

    text: str


@dataclass(frozen=True)
class WriteLabels:
    """Make these the lines of the label file."""

    lines: tuple[str, ...]


@dataclass(frozen=True)
class Snippet:
    """Text for the user to work in by hand, such as a line of Python."""

    text: str


Edit = SetKey | ReplaceLine | WriteLabels | Snippet


def lines_of(edits: Iterable[Edit]) -> tuple[str, ...]:
    return tuple(line for edit in edits for line in (edit.lines if isinstance(edit, WriteLabels) else [edit.text]))


@dataclass(frozen=True)
class Finding:
    """One fault, or with the verdict `harmless` one thing worth knowing. `code` is listed in `codes.py`.

    A reader's finding whose kind is a facet is only a suspicion: `check` compares that facet with training, and keeps
    the finding as the explanation of a real difference. An `unconditional` one is a fault whatever training does.
    """

    code: str
    summary: str
    fix: str
    origins: tuple[Origin, ...] = ()
    edits: tuple[Edit, ...] = ()
    verdict: Severity = "skew"
    facet: Facet | None = field(default=None, repr=False, kw_only=True)  # for a code that can be about several
    unconditional: bool = field(default=False, repr=False, kw_only=True)

    @property
    def kind(self) -> Kind:
        return self.facet or CODES[self.code].kind

    @property
    def harmless(self) -> bool:
        return self.verdict == "harmless"

    @property
    def lines(self) -> tuple[str, ...]:
        return lines_of(self.edits)

    def sets(self, key: str) -> bool:
        return any(isinstance(edit, SetKey) and edit.key == key for edit in self.edits)

    def to_json(self) -> dict[str, object]:
        """A program that reads only `fix` gets the lines too."""
        values = {one.name: getattr(self, one.name) for one in fields(self) if one.repr and one.name != "edits"}
        derived = {"fix": "\n".join([self.fix, *self.lines]), "lines": self.lines, "harmless": self.harmless}
        return {"code": self.code, "kind": self.kind, **values, **derived}
