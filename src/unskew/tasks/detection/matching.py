"""Pair off two sides' boxes for one image, and count those that changed."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from unskew.recipe.values import Array
from unskew.tasks.base import SCORE_DRIFT, Change
from unskew.tasks.detection.boxes import Boxes

SAME_PLACE = 0.7  # the IoU from which two boxes are one
MOVED = 0.1  # the IoU from which they are one that moved
SCORE_MARGIN = 0.1  # a score that falls this little under the threshold is no change

_EDGES = ("left", "top", "right", "bottom")
_LEAST_SHIFT, _LEAST_SHARE = 1.5, 0.025  # pixels, and a share of the boxes' size


def box_change(a: Boxes, b: Boxes, threshold: float) -> Change:
    """Boxes count from `threshold` on, and both answers must hold those that score up to SCORE_MARGIN less."""
    from unskew.tasks.detection.overlap import near_pairs  # loads Numba

    a, b = (boxes.above(threshold - SCORE_MARGIN) for boxes in (a, b))
    rows, columns, ious = near_pairs(a.xyxy, b.xyxy, MOVED)
    counts = (a.scores >= threshold, b.scores >= threshold)
    either, alike = counts[0][rows] | counts[1][columns], a.classes[rows] == b.classes[columns]
    free = (np.ones(len(a), bool), np.ones(len(b), bool))

    def pair_off(allowed: Array) -> list[tuple[int, int]]:
        """Match free boxes, the greatest overlap first."""
        order = np.lexsort((columns[allowed], rows[allowed], -ious[allowed]))
        pairs = []
        for row, column in zip(rows[allowed][order].tolist(), columns[allowed][order].tolist(), strict=True):
            if free[0][row] and free[1][column]:
                free[0][row] = free[1][column] = False
                pairs.append((row, column))
        return pairs

    same = pair_off(either & alike & (ious >= SAME_PLACE))
    kinds = Counter(
        relabelled=len(pair_off(either & ~alike & (ious >= SAME_PLACE))),
        moved=len(pair_off(either & alike)),
        lost=int((free[0] & counts[0]).sum()),
        new=int((free[1] & counts[1]).sum()),
    )
    return Change(kinds.total(), kinds.total() + len(same), +kinds, sums=_drift(a, b, same))


def _drift(a: Boxes, b: Boxes, same: list[tuple[int, int]]) -> dict[Any, float]:
    """Sums over the boxes that count as unchanged."""
    if not same:
        return {}
    rows, columns = np.array(same).T
    shifts, sides = b.xyxy[columns] - a.xyxy[rows], a.xyxy[rows, 2:] - a.xyxy[rows, :2]
    sums: dict[Any, float] = {"boxes": len(same), "gap": float(np.abs(b.scores[columns] - a.scores[rows]).sum())}
    for name, values in {"shift": shifts, "square": shifts**2, "side": np.tile(sides, 2)}.items():
        sums |= {(name, edge): total for edge, total in zip(_EDGES, values.sum(axis=0).tolist(), strict=True)}
    return sums


def box_drift(sums: Mapping[Any, float]) -> str | None:
    """What unchanged boxes have in common: a shift that is no noise, or other scores."""
    if not (boxes := sums["boxes"]):
        return None
    for edge in _EDGES:
        shift, square, side = (sums[name, edge] / boxes for name in ("shift", "square", "side"))
        spread = max(square - shift**2, 0) ** 0.5
        is_constant = abs(shift) > max(_LEAST_SHIFT, spread)
        if is_constant or abs(shift) > max(_LEAST_SHARE * side, 4 * spread / boxes**0.5, 0.75):
            return f"The boxes still overlap, but their {edge} edges are all shifted, by {shift:.1f} pixels on average."
    gap = sums["gap"] / boxes
    return f"The boxes hold, but their scores are {gap:.2f} off on average." if gap > SCORE_DRIFT else None
