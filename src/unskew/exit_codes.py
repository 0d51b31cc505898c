"""The exit code of every command."""

from collections.abc import Sized

SUCCESS, SKEW, BAD_INPUT, UNKNOWN = range(4)
INTERRUPTED, BROKEN_PIPE = 130, 141  # as the shell reports them

_BY_VERDICT = {"skew": SKEW, "missed": SKEW, "unknown": UNKNOWN}


def exit_code(verdict: str | None, unreadable: Sized = ()) -> int:
    """For a result with this verdict, if it has one. No verdict covers inputs that could not be read."""
    return BAD_INPUT if len(unreadable) else _BY_VERDICT.get(verdict or "", SUCCESS)
