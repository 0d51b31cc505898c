"""Findings that both dumped outputs and final predictions can show."""

from collections import Counter
from collections.abc import Mapping

from unskew.diagnose.result import CheckFinding
from unskew.tasks.answers import Labels, label_of
from unskew.text import listed

SOFTMAX_TWICE = CheckFinding(
    "head",
    "Softmax is applied twice. The best class stays, but every score is flattened, so no threshold works.",
    "Drop the softmax in the post-processing, or the one at the end of the model.",
)


def common_offset(table: Mapping[int, int]) -> int | None:
    """How much higher the deployment numbers its classes, if that is nearly the same for all of them."""
    [(offset, times)] = Counter(theirs - ours for theirs, ours in table.items()).most_common(1)
    return offset if offset and times >= 0.8 * len(table) else None


def renamed(table: Mapping[int, int], labels: Labels) -> str:
    return listed((f"{label_of(labels, ours)} as {label_of(labels, theirs)}" for theirs, ours in table.items()), most=5)


def renumbering(table: Mapping[int, int], labels: Labels, offset: int | None = None) -> CheckFinding:
    """`table` gives training's class for each class of the deployment's that is out of place."""
    if offset := offset or (common_offset(table) if len(table) > 2 else None):
        summary = (
            f"The classes are off by {abs(offset)}: the deployment's numbers are too {'high' if offset > 0 else 'low'}."
        )
        return CheckFinding("labels", summary, "Look for a background class or a first line that only one side has.")
    summary = f"The classes are in another order: the deployment reports {renamed(table, labels)}."
    return CheckFinding("labels", summary, "List the labels in training's order.")
