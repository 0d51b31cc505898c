"""Print a result in the form that was asked for, and end the command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from typer import Exit

from unskew.exit_codes import SUCCESS
from unskew.text import printable

if TYPE_CHECKING:
    from unskew.report.blocks import ResultLayout


def emit(result: object, layout: "ResultLayout", as_json: bool) -> None:
    from unskew.report.as_json import to_json
    from unskew.report.terminal import display

    if as_json:
        print(to_json(result))
    else:
        display(layout(result))


def finish(result: object, report: Path | None = None, **named: Any) -> NoReturn:
    """Write the report, name the files that could not be read, and exit with the result's code."""
    if report:
        from unskew.report.web_page import write_report

        write_report(result, report, force=True, **named)  # the option was checked before the work
        tell(f"Wrote {report}")
    for problem in getattr(result, "unreadable", ()):
        tell(f"error: {problem}")
    raise Exit(getattr(result, "exit_code", SUCCESS))


def tell(message: object) -> None:
    """One line on standard error."""
    sys.stdout.flush()  # or the two streams would interleave in a shared pipe
    print(printable(str(message)), file=sys.stderr)
