"""Answers that are the right ones under the wrong class, or with the wrong score."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from unskew.diagnose.downstream.pairs import LEAST, A, Cause, Evidence, Pair
from unskew.diagnose.downstream.slips import SOFTMAX_TWICE, common_offset, renamed, renumbering
from unskew.diagnose.result import CheckFinding
from unskew.measure.changes import SAME_PLACE
from unskew.recipe.values import Array
from unskew.tasks.answers import Boxes, Scores
from unskew.tasks.overlap import iou_matrix

# How many renamed answers are enough, with the median gap in log-odds that their scores may have from ours.
_CONVINCING = ((LEAST, 0.03), (20, 0.3))


class Vote(NamedTuple):
    """One answer that both sides give, under these classes."""

    theirs: int
    ours: int
    gap: float  # between the scores, in log-odds; NaN where both are too sure to tell


def renumbered(evidence: Evidence[A]) -> Cause[A] | None:
    """Another colour order also turns one class into another, but it does not keep the scores as a relabelling does."""
    votes = _all_votes(evidence)
    table = _table(votes)
    moved = [vote for vote in votes if table.get(vote.theirs) == vote.ours]
    if len(moved) < LEAST:
        return None
    offset = common_offset({vote.theirs: vote.theirs for vote in votes} | table) if len(table) >= LEAST else None
    gaps = [vote.gap for vote in moved if not np.isnan(vote.gap)]
    if not (offset or any(len(gaps) >= least and np.median(gaps) < gap for least, gap in _CONVINCING)):
        return None
    finding = renumbering(table, evidence.labels, offset)
    return Cause(finding, partial(renumber, {vote.theirs: vote.theirs - offset for vote in votes} if offset else table))


def pattern(evidence: Evidence[A]) -> Iterator[str]:
    """A hint for changes that no cause explains."""
    votes = _all_votes(evidence)
    table = _table(votes)
    following = sum(table.get(vote.theirs) == vote.ours for vote in votes)
    if table and following >= LEAST * len(table) and 2 * following > sum(vote.theirs != vote.ours for vote in votes):
        yield f"It mostly reports {renamed(table, evidence.labels)}. A wrong colour order or label order does that."


def softmax_twice(evidence: Evidence[Scores]) -> Cause[Scores] | None:
    tops = [(pair.theirs.outputs[0].max(), pair.ours.outputs[0]) for pair in evidence.pairs if _answered(pair)]
    errors = [(abs(top - ours.max()), abs(np.log(max(top, 1e-30) * _sum(ours)) - ours.max())) for top, ours in tops]
    once, twice = np.mean(errors, axis=0) if errors else (0, 0)
    if once < 0.05 or twice > once / 3:
        return None

    def undo(pair: Pair[Scores]) -> Pair[Scores]:
        first, *rest = pair.theirs.outputs
        with np.errstate(all="ignore"):
            restored = np.where(first > 0, np.log(first * _sum(pair.ours.outputs[0])), first)
        return replace(pair, theirs=replace(pair.theirs, outputs=(restored, *rest)))

    return Cause(SOFTMAX_TWICE, undo, costed=False)


def unanswered(evidence: Evidence[Scores]) -> Cause[Scores] | None:
    floor = min((float(pair.theirs.outputs[0].max()) for pair in evidence.pairs if _answered(pair)), default=0.0)
    weak = [pair.ours.outputs[0].max() < floor + 0.05 for pair in evidence.pairs if not _answered(pair)]
    if not weak or np.mean(weak) < 0.8:
        return None
    summary = f"The deployment has a score floor: it gives no class under {floor:.2f}."
    finding = CheckFinding("head", summary, "Lower its threshold.")
    return Cause(finding, lambda pair: pair if _answered(pair) else replace(pair, theirs=pair.ours))


def _all_votes(evidence: Evidence[A]) -> list[Vote]:
    return [vote for pair in evidence.pairs for vote in _votes(pair, evidence.threshold)]


def _answered(pair: Pair[Scores]) -> bool:
    return pair.theirs.threshold < np.inf


def _class_at(place: int, pair: Pair[Scores]) -> int:
    """The last place holds every class that is out of range, which is most often -1."""
    return place if place < len(pair.theirs.outputs[0]) - 1 else -1


def _sum(probabilities: Array) -> float:
    """The divisor of a second softmax."""
    return float(np.exp(probabilities).sum())


def _votes(pair: Pair[Any], threshold: float) -> Iterable[Vote]:
    if isinstance(pair.ours, Scores):
        ranked = (-np.sort(-side.outputs[0])[:5] for side in (pair.theirs, pair.ours))
        return [Vote(_class_at(pair.theirs.best[0], pair), pair.ours.best[0], _gap(*ranked))] if _answered(pair) else []
    return _box_votes(pair.ours, pair.theirs[pair.theirs.scores >= threshold])


def _box_votes(ours: Boxes, theirs: Boxes) -> Iterator[Vote]:
    """Several classes often share one place, so the nearest score picks among them."""
    for at, ious in enumerate(iou_matrix(theirs.xyxy, ours.xyxy)):
        if len(there := ours[ious >= SAME_PLACE]):
            twin = int(np.abs(there.scores - theirs.scores[at]).argmin())
            gap = _gap(theirs.scores[at : at + 1], there.scores[twin : twin + 1])
            yield Vote(int(theirs.classes[at]), int(there.classes[twin]), gap)


def _gap(theirs: Array, ours: Array) -> float:
    both = np.array(list(zip(theirs, ours, strict=False)), np.float64)
    telling = both[((both > 0) & (both < 0.9999)).all(axis=1)]
    odds = np.log(telling / (1 - telling))
    return float(np.abs(odds[:, 0] - odds[:, 1]).mean()) if len(telling) else np.nan


def _table(votes: Sequence[Vote]) -> dict[int, int]:
    """Training's class for each class of the deployment's that clearly stands for another."""
    meant: dict[int, Counter[int]] = defaultdict(Counter)
    for vote in votes:
        meant[vote.theirs][vote.ours] += 1
    winners = {theirs: counts.most_common(1)[0] for theirs, counts in sorted(meant.items())}
    return {
        theirs: ours
        for theirs, (ours, times) in winners.items()
        if ours != theirs and times > 0.7 * meant[theirs].total()
    }


def renumber(table: Mapping[int, int], pair: Pair[Any]) -> Pair[Any]:
    if isinstance(pair.theirs, Boxes):
        classes = np.array([table.get(index, index) for index in pair.theirs.classes.tolist()], np.int64)
        return replace(pair, theirs=replace(pair.theirs, classes=classes))
    first, *rest = pair.theirs.outputs
    scores = np.full_like(first, -np.inf)
    listed = np.flatnonzero(np.isfinite(first)).tolist()
    meant = [table.get(_class_at(place, pair), place) for place in listed]
    np.maximum.at(scores, np.clip(meant, -1, len(first) - 1), first[listed])
    return replace(pair, theirs=replace(pair.theirs, outputs=(scores, *rest)))
