"""What a reader finds along the way."""

from dataclasses import dataclass, field

from unskew.findings import Finding, Kind, Origin, Severity
from unskew.formats.syntax.tree import Node


@dataclass
class Notes:
    findings: list[Finding] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)

    def add(
        self, kind: Kind, summary: str, fix: str, *where: Node | Origin, lines: tuple[str, ...] = (), wrong: bool = True
    ) -> None:
        """`wrong` is for what is a fault whatever the training was. Absent nodes in `where` are passed over."""
        origins = tuple(place if isinstance(place, Origin) else place.origin() for place in where if place)
        verdict: Severity = "skew" if wrong else "harmless"
        self.findings.append(Finding(kind, summary, fix, origins, lines, verdict))
