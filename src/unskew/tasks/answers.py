"""What a model says about one image, as arrays, and the same as predictions for people."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from unskew.recipe.values import Array

Labels = tuple[tuple[str, ...], ...]  # one list for each output; nearly always just one


@dataclass(frozen=True)
class Prediction:
    """`index` is the class. For a mask, `score` is the share of the image's pixels; for text, `label` is the text."""

    index: int
    label: str
    score: float
    box: tuple[float, ...] | None = None  # x1, y1, x2, y2 in source pixels
    output: int | None = None  # which output, for a classifier with several
    children: tuple["Prediction", ...] = ()  # what secondary models say about the box
    mask: Array | None = field(default=None, compare=False, repr=False)

    def to_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"class": self.index, "label": self.label, "score": self.score}
        if self.box is not None:
            fields["box"] = list(self.box)
        if self.output is not None:
            fields["output"] = self.output
        if self.children:
            fields["children"] = [child.to_json() for child in self.children]
        return fields


def label_of(labels: Labels, index: int, output: int = 0) -> str:
    names = labels[output] if output < len(labels) else ()
    return names[index] if 0 <= index < len(names) else str(index)


@dataclass(frozen=True)
class Scores:
    """One score for each class of each output. Only the best `top_k` above `threshold` are predictions."""

    outputs: tuple[Array, ...]
    top_k: int = 5
    threshold: float = -np.inf

    @property
    def best(self) -> tuple[int, ...]:
        return tuple(int(scores.argmax()) for scores in self.outputs)

    def predictions(self, labels: Labels) -> list[Prediction]:
        several = len(self.outputs) > 1
        found = [
            Prediction(index, label_of(labels, index, at), float(scores[index]), output=at if several else None)
            for at, scores in enumerate(self.outputs)
            for index in _best(scores, self.top_k)
            if scores[index] > self.threshold
        ]
        return sorted(found, key=lambda prediction: -prediction.score)


def _best(scores: Array, count: int) -> list[int]:
    """The indices of the highest scores, best first and in order among equals. A full sort is far slower."""
    least = np.partition(scores, -count)[-count] if 0 < count < len(scores) else -np.inf
    chosen = np.flatnonzero(scores >= least)
    return list(chosen[np.argsort(-scores[chosen], kind="stable")][:count].tolist())


@dataclass(frozen=True)
class Boxes:
    """Boxes as x1, y1, x2, y2. Once a head has returned them, they are best first and in source pixels."""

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

    def predictions(self, labels: Labels) -> list[Prediction]:
        rows = zip(self.classes.tolist(), self.scores.tolist(), self.xyxy.tolist(), strict=True)
        return [Prediction(index, label_of(labels, index), score, tuple(box)) for index, score, box in rows]


@dataclass(frozen=True)
class Mask:
    """The class of each source pixel, or -1 where the model did not look or no class passed the threshold."""

    classes: Array

    def predictions(self, labels: Labels) -> list[Prediction]:
        shares = np.bincount(self.classes.ravel() + 1)[1:] / self.classes.size
        return [
            Prediction(index, label_of(labels, index), float(shares[index]), mask=self.classes == index)
            for index in np.argsort(-shares, kind="stable").tolist()
            if shares[index]
        ]


@dataclass(frozen=True)
class Text:
    """The classes of a line's characters."""

    characters: tuple[int, ...]
    score: float

    def predictions(self, labels: Labels) -> list[Prediction]:
        text = ("" if labels else " ").join(label_of(labels, index) for index in self.characters)
        return [Prediction(0, text, self.score)] if self.characters else []


Answer = Scores | Boxes | Mask | Text
