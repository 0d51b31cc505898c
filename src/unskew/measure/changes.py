"""Which decisions differ between two answers for one image."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from unskew.errors import UnskewError
from unskew.recipe.values import Array
from unskew.tasks.answers import Answer, Boxes, Mask, Scores, Text

SAME_PLACE = 0.7  # the IoU from which two boxes are one
MOVED = 0.1  # the IoU from which they are one that moved
GRAZE = 0.1  # a score that falls this little under the threshold is no change


@dataclass(frozen=True)
class Change:
    changed: int
    decisions: int
    kinds: Counter[str] = field(default_factory=Counter)  # for boxes: lost, new, moved and relabelled


def change(a: Answer, b: Answer, threshold: float) -> Change:
    """Boxes count from `threshold` on, and both answers must hold those that score up to GRAZE less."""
    if isinstance(a, Boxes) and isinstance(b, Boxes):
        return _box_change(a, b, threshold)
    if isinstance(a, Scores) and isinstance(b, Scores) and len(a.outputs) == len(b.outputs):
        return Change(int(np.not_equal(a.best, b.best).sum()), len(a.outputs))
    if isinstance(a, Text) and isinstance(b, Text):
        return Change(int(a.characters != b.characters), 1)
    if isinstance(a, Mask) and isinstance(b, Mask):
        if a.classes.shape != b.classes.shape:  # one side turned the photo
            return Change(a.classes.size, a.classes.size)
        return Change(int((a.classes != b.classes).sum()), a.classes.size)
    raise UnskewError("the two sides give different kinds of answer, so they cannot be compared. Give --head.")


def _box_change(a: Boxes, b: Boxes, threshold: float) -> Change:
    from unskew.tasks.overlap import near_pairs

    a, b = (boxes[boxes.scores >= threshold - GRAZE] for boxes in (a, b))
    rows, columns, ious = near_pairs(a.xyxy, b.xyxy, MOVED)
    counts = (a.scores >= threshold, b.scores >= threshold)
    either, alike = counts[0][rows] | counts[1][columns], a.classes[rows] == b.classes[columns]
    free = (np.ones(len(a), bool), np.ones(len(b), bool))

    def pair_off(allowed: Array) -> int:
        """Match free boxes, the greatest overlap first, and count the pairs."""
        order = np.lexsort((columns[allowed], rows[allowed], -ious[allowed]))
        pairs = 0
        for row, column in zip(rows[allowed][order].tolist(), columns[allowed][order].tolist(), strict=True):
            if free[0][row] and free[1][column]:
                free[0][row] = free[1][column] = False
                pairs += 1
        return pairs

    same = pair_off(either & alike & (ious >= SAME_PLACE))
    kinds = Counter(
        relabelled=pair_off(either & ~alike & (ious >= SAME_PLACE)),
        moved=pair_off(either & alike),
        lost=int((free[0] & counts[0]).sum()),
        new=int((free[1] & counts[1]).sum()),
    )
    return Change(kinds.total(), kinds.total() + same, +kinds)
