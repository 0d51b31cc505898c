"""Findings as cards."""

from collections.abc import Iterable

from unskew.findings import Finding, Origin
from unskew.report.blocks import Card, Field, Fields, Line

_MOST_LINES, _LONGEST_LINE = 12, 400


def finding_card(finding: Finding) -> Card:
    """A finding about one pipeline."""
    title = f"{'note' if finding.harmless else 'problem'} ({finding.kind})"
    fields = [("where", with_origins("", finding.origins)), *fix_and_code(finding)]
    return Card(title, finding.verdict, finding.summary, Fields(fields))


def with_origins(value: str, origins: Iterable[Origin]) -> list[Line]:
    return [Line(value), *(Line(str(origin), "origin") for origin in dict.fromkeys(origins))]


def fix_and_code(finding: Finding) -> list[Field]:
    lines = [*finding.lines[:_MOST_LINES], "..."] if finding.lines[_MOST_LINES:] else finding.lines
    fix = [Line(finding.fix), *(Line(line[:_LONGEST_LINE], "code") for line in lines)]
    return [("fix", fix), ("code", [Line(finding.code, "origin")])]
