"""Quality against the truth, gathered one image at a time."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from unskew.data.samples import Sample, TrueBoxes
from unskew.measure.precision import Scene, average_precisions, mean_figures
from unskew.tasks.answers import Answer, Boxes, Scores


@dataclass
class Metrics:
    """Merging those of a stream's parts, in order, gives those of the whole."""

    confusion: Counter[tuple[int, int]] = field(default_factory=Counter)  # by true class and answer
    ranks: Counter[int] = field(default_factory=Counter)  # how many classes came before the true one
    scenes: list[Scene] = field(default_factory=list)

    @property
    def images(self) -> int:
        return self.ranks.total() + len(self.scenes)

    def add(self, answer: Answer, sample: Sample) -> None:
        """A sample counts only if its truth is of the answer's kind."""
        truth = sample.truth
        if isinstance(answer, Scores) and isinstance(truth, int):
            scores = answer.outputs[0]
            own = scores[truth] if truth < len(scores) else -np.inf
            self.confusion[truth, answer.best[0]] += 1
            self.ranks[int((scores[:truth] >= own).sum() + (scores[truth:] > own).sum())] += 1
        elif isinstance(answer, Boxes) and isinstance(truth, TrueBoxes):
            self.scenes.append(Scene(truth, answer))

    def merge(self, other: "Metrics") -> None:
        self.confusion.update(other.confusion)
        self.ranks.update(other.ranks)
        self.scenes += other.scenes

    def top(self, k: int) -> float:
        return sum(images for rank, images in self.ranks.items() if rank < k) / self.ranks.total()

    def headline(self) -> float | None:
        """Top-1 accuracy or COCO's mAP, or None if no sample had a truth."""
        return self.top(1) if self.ranks else mean_figures(average_precisions(self.scenes, "coco").values()).get("ap")
