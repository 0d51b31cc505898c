"""Training's answer and the deployment's for each image, and the causes that can explain their difference."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Generic

from unskew.findings import Finding
from unskew.recipe.plan import Plan
from unskew.tasks.base import A, Changes, Task
from unskew.tasks.predictions import Labels, Prediction

FEWEST_DECISIONS = 3  # fewer are no evidence of a cause
_MOST_SEARCHED = 100

SOFTMAX_TWICE = Finding(
    "head.softmax-twice",
    "Softmax is applied twice. The best class stays, but every score is flattened, so no threshold works.",
    "Drop the softmax in the post-processing, or the one at the end of the model.",
)


@dataclass(frozen=True)
class Pair(Generic[A]):
    name: str
    plan: Plan
    train: A
    deploy: A

    @property
    def clipped(self) -> tuple[A, A]:
        """Libraries disagree on whether a box stops at the image's edge, so that is no change."""
        return self.train.clipped(self.plan.source), self.deploy.clipped(self.plan.source)


@dataclass(frozen=True)
class Cause(Generic[A]):
    """`undo` corrects the deployment's answer or, where the fault lost something, does the same to training's."""

    finding: Finding
    undo: Callable[[Pair[A]], Pair[A]]
    costed: bool = True  # False for a fault that harms the scores and not the decisions


@dataclass(frozen=True)
class Pairs(Generic[A]):
    task: Task[A]
    pairs: Sequence[Pair[A]]
    threshold: float
    labels: Labels

    def undoing(self, causes: Iterable[Cause[A]]) -> "Pairs[A]":
        pairs = self.pairs
        for cause in causes:
            pairs = list(map(cause.undo, pairs))
        return replace(self, pairs=pairs)

    def sampled(self) -> "Pairs[A]":
        """Few enough images to try many causes on."""
        return replace(self, pairs=self.pairs[:: -(-len(self.pairs) // _MOST_SEARCHED)])

    def changes(self) -> Changes[A]:
        changes = self.task.changes(self.threshold)
        for pair in self.pairs:
            changes.add([pair.clipped])
        return changes


Finder = Callable[[Pairs[A]], Cause[A] | None]


@dataclass(frozen=True)
class PredictionChecks(Generic[A]):
    read: Callable[[A, Sequence[Prediction]], A]  # one image's predictions as an answer like training's
    finders: tuple[Finder[A], ...]  # each sees the answers with the causes before it undone
    hints: Callable[[Pairs[A]], Iterable[str]]  # for changes that no cause explains
    ignored: str  # what is not compared; it may name the {threshold}


def missing_images(names: list[str]) -> Finding:
    return Finding(
        "predictions.missing-images",
        f"Images are missing from the file: {len(names)}, such as {', '.join(names[:2])}.",
        "Find out why the deployment skipped them, or leave them out of --images.",
        verdict="unknown",
    )
