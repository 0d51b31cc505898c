"""The tree that every syntax is parsed into. Scalars stay text until a reader says what they should be."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from unskew.errors import UnskewError, unknown_choice
from unskew.findings import Origin
from unskew.formats.syntax.document import Document

MAX_DEPTH = 64
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep."

T = TypeVar("T")
D = TypeVar("D")

_FLAGS = {"true": True, "t": True, "yes": True, "on": True, "1": True}
_FLAGS |= {"false": False, "f": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Node:
    """A scalar, a block of `fields`, a list of `items`, or, if it is false, a value that is absent or null.

    Each typed getter returns its default for an absent value, and raises for one that it cannot read.
    """

    document: Document = field(repr=False)
    name: str
    line: int | None = None
    scalar: str | None = None
    fields: tuple["Node", ...] | None = field(default=None, repr=False)
    items: tuple["Node", ...] | None = field(default=None, repr=False)

    def __bool__(self) -> bool:
        return (self.scalar, self.fields, self.items) != (None, None, None)

    def __getitem__(self, path: str) -> "Node":
        """The value at a dotted path. Repeated blocks merge, and of repeated values the last wins."""
        found = self._find(path)
        if not found:
            return Node(self.document, path)
        if found[-1].fields is None:
            return found[-1]
        fields = tuple(child for node in found for child in node.fields or ())
        return Node(self.document, found[0].name, found[0].line, fields=fields)

    def all(self, path: str) -> list["Node"]:
        """Every value of a repeated field, or every item of a list."""
        return [item for node in self._find(path) for item in node.elements()]

    def elements(self) -> tuple["Node", ...]:
        """The items of a list, or a single value as a list of one."""
        return self.items if self.items is not None else (self,) if self else ()

    def text(self, default: D) -> str | D:
        return self._convert(str, "one value", default)

    def integer(self, default: D) -> int | D:
        return self._convert(_whole, "a whole number", default)

    def number(self, default: D) -> float | D:
        return self._convert(_finite, "a number", default)

    def numbers(self, default: D) -> tuple[float, ...] | D:
        """A list of numbers, or one number as a list of one."""
        return tuple(item._read(_finite, "numbers") for item in self.elements()) if self else default

    def flag(self, default: D) -> bool | D:
        return self._convert(lambda text: _FLAGS[text.strip().lower()], "true or false", default)

    def choice(self, choices: Mapping[str, T], default: D) -> T | D:
        """Look the text up, in any letter case."""
        text = self.text(None)
        if text is None:
            return default
        for name, value in choices.items():
            if name.lower() == text.strip().lower():
                return value
        raise self.error(unknown_choice(self.name, text, choices))

    def origin(self, default: str = "") -> Origin:
        """This value's line, or if it is absent a default, described as in "TAO's bilinear"."""
        if not self:
            return Origin("default", default)
        origin = self.document.origin(self.line)
        if origin.text.endswith(("[", ":")) and self.items and len(self.items) <= 4:  # a list over several lines
            values = ", ".join(item.scalar or "..." for item in self.items)
            return replace(origin, text=f"{origin.text.rstrip('[ ')} [{values}]")
        return origin

    def error(self, cause: str) -> UnskewError:
        return self.document.error(cause, self.line)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give this value's file and line to an error that has none, such as a step's own validation."""
        try:
            yield
        except UnskewError as error:
            if error.file:
                raise
            raise self.error(error.cause) from error

    def _find(self, path: str) -> list["Node"]:
        nodes = [self]
        for name in path.split("."):
            nodes = [child for node in nodes for child in node.fields or () if child.name == name]
        return nodes

    def _convert(self, convert: Callable[[str], T], wanted: str, default: D) -> T | D:
        return self._read(convert, wanted) if self else default

    def _read(self, convert: Callable[[str], T], wanted: str) -> T:
        if self.scalar is None:
            raise self.error(f"{self.name} must be {wanted}, not {'a list or a block' if self else 'empty'}.")
        try:
            return convert(self.scalar)
        except (ValueError, KeyError) as error:
            raise self.error(f"{self.name} must be {wanted}, not {self.scalar[:60]!r}.") from error


def _finite(text: str) -> float:
    value = float(text)
    if not math.isfinite(value):
        raise ValueError(text)
    return value


def _whole(text: str) -> int:
    value = _finite(text)
    if not value.is_integer():
        raise ValueError(text)
    return int(value)
