"""Our answer and the deployment's for each image, and what a cause of their difference is."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from unskew.data.samples import Sample
from unskew.diagnose.result import CheckFinding
from unskew.measure.compare import Tally
from unskew.recipe.plan import Plan
from unskew.tasks.answers import Boxes, Labels, Scores

A = TypeVar("A", Boxes, Scores)

LEAST = 3  # fewer decisions than this are no evidence of a cause
_SEARCHED = 100


@dataclass(frozen=True)
class Pair(Generic[A]):
    sample: Sample
    plan: Plan
    ours: A
    theirs: A


@dataclass(frozen=True)
class Cause(Generic[A]):
    """`undo` corrects the deployment's answer or, where the fault lost something, does the same to ours."""

    finding: CheckFinding
    undo: Callable[[Pair[A]], Pair[A]]
    costed: bool = True  # False for a fault that harms the scores and not the decisions


@dataclass(frozen=True)
class Evidence(Generic[A]):
    pairs: Sequence[Pair[A]]
    threshold: float
    labels: Labels

    def undoing(self, causes: Iterable[Cause[A]]) -> "Evidence[A]":
        pairs = self.pairs
        for cause in causes:
            pairs = list(map(cause.undo, pairs))
        return replace(self, pairs=pairs)

    def spread(self) -> "Evidence[A]":
        """Few enough images to try many causes on."""
        return replace(self, pairs=self.pairs[:: -(-len(self.pairs) // _SEARCHED)])

    def tally(self) -> Tally:
        tally = Tally()
        for pair in self.pairs:
            ours, theirs = (clipped(s, pair.plan) if isinstance(s, Boxes) else s for s in (pair.ours, pair.theirs))
            tally.add(pair.sample, ours, theirs, self.threshold)
        return tally


def clipped(boxes: Boxes, plan: Plan) -> Boxes:
    """Whether a box stops at the image's edge is a matter of taste."""
    return boxes.moved_to(np.clip(boxes.xyxy, 0, [plan.source.width, plan.source.height] * 2))
