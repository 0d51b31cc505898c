"""What a reader finds along the way."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from unskew.findings import Edit, Finding, Origin
from unskew.formats.syntax.tree import Node


@dataclass
class Notes:
    findings: list[Finding] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)

    def add(
        self, code: str, summary: str, fix: str, *where: Node | Origin, edits: Iterable[Edit] = (), wrong: bool = True
    ) -> None:
        """`wrong` is for what is a fault whatever the training was. Absent nodes in `where` are passed over."""
        origins = tuple(place if isinstance(place, Origin) else place.origin() for place in where if place)
        self.findings.append(Finding(code, summary, fix, origins, tuple(edits), "skew" if wrong else "harmless"))
