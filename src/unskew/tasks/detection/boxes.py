"""A detector's answer, and the annotated boxes that it is scored against."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unskew.recipe.sizes import Size
from unskew.recipe.values import Array
from unskew.tasks.base import Answer
from unskew.tasks.predictions import Labels, Prediction, label_of

_MOST_RANKED = 30


@dataclass(frozen=True)
class Boxes(Answer):
    """Boxes as x1, y1, x2, y2. Once a head has returned them, they are best first and in source pixels."""

    drawn = "box"

    xyxy: Array
    scores: Array
    classes: Array

    @classmethod
    def joined(cls, parts: Sequence["Boxes"]) -> "Boxes":
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: Array | slice) -> "Boxes":
        return Boxes(self.xyxy[which], self.scores[which], self.classes[which])

    def moved_to(self, xyxy: Array) -> "Boxes":
        return replace(self, xyxy=xyxy)

    def best_first(self) -> "Boxes":
        return self[np.argsort(-self.scores, kind="stable")]

    def above(self, score: float) -> "Boxes":
        return self[self.scores >= score]

    def clipped(self, image: Size) -> "Boxes":
        return self.moved_to(np.clip(self.xyxy, 0, [image.width, image.height] * 2))

    def renumbered(self, new: Callable[[Array], Array], classes: int) -> "Boxes":
        return replace(self, classes=new(self.classes))

    def without_size(self, image: Size, mirrored: bool) -> "Boxes":
        xyxy = self.xyxy / np.array([image.width, image.height] * 2)
        return self.moved_to(xyxy[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0] if mirrored else xyxy)[:_MOST_RANKED]

    def predictions(self, labels: Labels) -> list[Prediction]:
        rows = zip(self.classes.tolist(), self.scores.tolist(), self.xyxy.tolist(), strict=True)
        return [Prediction(index, label_of(labels, index), score, tuple(box)) for index, score, box in rows]


@dataclass(frozen=True)
class TrueBoxes:
    """Annotated boxes as x1, y1, x2, y2 in source pixels, with the model's class indices.

    `ignored` marks COCO's crowds and KITTI's difficult boxes, which count neither for nor against a detector.
    """

    xyxy: Array
    classes: Array
    ignored: Array
    areas: Array
    size: Size | None = None  # of the image that was annotated, where the annotations say
