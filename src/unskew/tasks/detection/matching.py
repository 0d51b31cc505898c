"""Pair off two sides' boxes for one image, and count those that changed."""

from collections import Counter

import numpy as np

from unskew.recipe.values import Array
from unskew.tasks.base import Change
from unskew.tasks.detection.boxes import Boxes

SAME_PLACE = 0.7  # the IoU from which two boxes are one
MOVED = 0.1  # the IoU from which they are one that moved
SCORE_MARGIN = 0.1  # a score that falls this little under the threshold is no change


def box_change(a: Boxes, b: Boxes, threshold: float) -> Change:
    """Boxes count from `threshold` on, and both answers must hold those that score up to SCORE_MARGIN less."""
    from unskew.tasks.detection.overlap import near_pairs  # loads Numba

    a, b = (boxes.above(threshold - SCORE_MARGIN) for boxes in (a, b))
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
