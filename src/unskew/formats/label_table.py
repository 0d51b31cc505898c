"""Label files that state each class's number: `5 name`, `name,5`, or a CSV table with a header."""

import csv
import re

from unskew.formats.syntax.document import Document

Rows = list[tuple[int, str]]

_ID_COLUMN = re.compile(r"(class|label|category)?[ _-]?(id|index|idx|number|no)|#", re.IGNORECASE)
_NAME_COLUMN = re.compile(r"((class|label|category|display)[ _-]?)?name|label|class|category", re.IGNORECASE)
_NUMBER_FIRST = re.compile(r"""["']?(?P<number>\d{1,9})["']?(?:\s*(?P<mark>[,;:=|\t]|[.)]\s)\s*|\s+)(?P<name>\S.*)""")
_NUMBER_LAST = re.compile(r"""(?P<name>.*?\S)(?:\s*(?P<mark>[,;:=|\t])\s*|\s+)["']?(?P<number>\d{1,9})["']?""")
_LONGEST_LINE, _MOST_TITLE_LINES = 1000, 6
_LEAST_DISTINCT = 0.9  # of the names. "class 0" and "class 1" are whole labels, but ImageNet has "crane" twice.


def numbered_labels(document: Document) -> tuple[str, ...] | None:
    """The names in the order of their numbers, or None if the file states no numbers."""
    lines = [line for text in document.lines if (line := text.strip().rstrip(",; \t`"))]
    if len(lines) < 2 or max(map(len, lines)) > _LONGEST_LINE:
        return None
    # A few lines may come before a header, and a title before a bare list.
    tables = (_under_header(lines[start:]) for start in range(min(_MOST_TITLE_LINES, len(lines))))
    rows = next(filter(None, tables), None) or _numbered(lines) or _numbered(lines[1:])
    if rows is None:
        return None
    numbers = sorted(number for number, _ in rows)
    if numbers != list(range(len(rows))):
        raise document.error(
            f"has {len(rows)} labels, numbered from {numbers[0]} to {numbers[-1]}. A model's classes run from 0 with "
            "no gap or repeat. Number them so, or write only the names, one a line, in the model's order."
        )
    return tuple(name for _, name in sorted(rows))


def is_header(line: str) -> bool:
    return bool(_NAME_COLUMN.fullmatch(line))


def _under_header(lines: list[str]) -> Rows | None:
    header, *rows = (
        [cell.strip() for cell in row] for row in csv.reader(lines, delimiter=max(",;\t", key=lines[0].count))
    )
    header[0] = header[0] or "index"  # pandas leaves its index unnamed
    ids, names = ([at for at, cell in enumerate(header) if kind.fullmatch(cell)] for kind in (_ID_COLUMN, _NAME_COLUMN))
    if not (ids and names and rows) or not all(len(row) > max(ids[-1], names[-1]) for row in rows):
        return None
    found = [(row[ids[-1]].removesuffix(".0"), row[names[-1]]) for row in rows]  # a spreadsheet's whole numbers
    return [(int(number), name) for number, name in found] if all(one.isdecimal() for one, _ in found) else None


def _numbered(lines: list[str]) -> Rows | None:
    for pattern in (_NUMBER_FIRST, _NUMBER_LAST) if len(lines) > 1 else ():
        found = [match for line in lines if (match := pattern.fullmatch(line))]
        rows = [(int(match["number"]), match["name"].strip("\"'")) for match in found]
        if len(rows) < len(lines) or len({name for _, name in rows}) < _LEAST_DISTINCT * len(rows):
            continue
        numbers = {number for number, _ in rows}
        counts_up = min(numbers) <= 1 and len(rows) == len(numbers) > max(numbers) / 2
        if any(";" in name for _, name in rows) or all(
            match["mark"] == ";" and match["name"].isdecimal() for match in found
        ):
            continue  # a line of labels for each output
        if counts_up and all((match["mark"] or "").startswith((".", ")")) for match in found):
            return [(number - min(numbers), name) for number, name in rows]  # a numbered list may start at 1
        if counts_up or all(match["mark"] in (",", "\t") for match in found):
            return rows
    return None
