"""Predictions: what a model says about one image, in the form that users get."""

from dataclasses import dataclass, field
from typing import Any

from unskew.recipe.values import Array
from unskew.text import numbers

Labels = tuple[tuple[str, ...], ...]  # one list for each output; nearly always just one
_MOST_SHOWN = 6


@dataclass(frozen=True)
class Prediction:
    """`index` is the class. For a mask, `score` is the share of the image's pixels; for text, `label` is the text.

    A `vector` is a whole output, and `label` is that output's name. It has no class and no score.
    """

    index: int
    label: str
    score: float
    box: tuple[float, ...] | None = None  # x1, y1, x2, y2 in source pixels
    output: int | None = None  # which output, for a model with several
    children: tuple["Prediction", ...] = ()  # what secondary models say about the box
    mask: Array | None = field(default=None, compare=False, repr=False)
    vector: Array | None = field(default=None, compare=False, repr=False)

    @property
    def caption(self) -> str | None:
        """What to show in place of a score, if it has none."""
        if self.vector is None:
            return None
        if self.vector.size <= _MOST_SHOWN:
            return numbers(self.vector.ravel().tolist()) or "empty"
        return f"{'x'.join(map(str, self.vector.shape))} values from {self.vector.min():.4g} to {self.vector.max():.4g}"

    def to_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"class": self.index, "label": self.label, "score": self.score}
        if self.vector is not None:
            fields = {"label": self.label, "shape": list(self.vector.shape), "vector": self.vector.ravel().tolist()}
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
