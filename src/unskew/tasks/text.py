"""Text readers with a CTC head: a class and a score for each step of a line. A decision is the whole text."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from unskew.errors import UnskewError
from unskew.graph.signature import Tensor
from unskew.recipe.plan import Plan
from unskew.recipe.sizes import Size
from unskew.recipe.values import Array
from unskew.tasks.base import Answer, Change, Match, ModelOutputs, NewOutputs, Task, View, lengths
from unskew.tasks.head import Head
from unskew.tasks.predictions import Labels, Prediction, label_of
from unskew.tasks.probabilities import is_probability, softmax
from unskew.tasks.ranking import Measure, for_each_image

if TYPE_CHECKING:
    from unskew.graph.builder import Builder


@dataclass(frozen=True)
class Text(Answer):
    """The classes of a line's characters."""

    characters: tuple[int, ...]
    score: float

    @property
    def summary(self) -> Hashable:
        return self.characters

    def renumbered(self, new: Callable[[Array], Array], classes: int) -> "Text":
        return replace(self, characters=tuple(new(np.array(self.characters, int)).tolist()))

    def predictions(self, labels: Labels) -> list[Prediction]:
        text = ("" if labels else " ").join(label_of(labels, index) for index in self.characters)
        return [Prediction(0, text, self.score)] if self.characters else []


class TextReading(Task[Text]):
    names, heads = ("text",), ("ctc",)

    def recognise(self, head: Head, outputs: ModelOutputs) -> Match | None:
        """TAO's LPRNet gives the classes as integers, and their scores beside them."""
        first, *rest = outputs.tensors
        if len(rest) != 1 or len(first.shape) != 2 or first.shape != rest[0].shape or not lengths(first):
            return None
        return Match(self.heads) if ("int" in first.dtype) != ("int" in rest[0].dtype) else None

    def fits(self, head: Head, tensors: tuple[Tensor, ...], size: Size) -> bool:
        return len(tensors) > 1 or len(lengths(tensors[0])) == 2

    def decode(self, head: Head, outputs: ModelOutputs, views: Sequence[View]) -> list[Text]:
        return [_greedy_ctc(head, outputs.of_image(at)) for at in range(len(views))]

    def change(self, before: Text, after: Text, threshold: float) -> Change:
        return Change(int(before.characters != after.characters), 1)

    def with_labels(self, head: Head, count: int) -> Head:
        return replace(head, classes=count + 1)  # the blank has no label

    def ranking(self, blank: Text, labelled: bool) -> Measure:
        return _READING

    def for_deepstream(self, b: "Builder", head: Head, sample: ModelOutputs, plan: Plan) -> tuple[NewOutputs, Head]:
        raise UnskewError("no parser that ships with DeepStream reads text. Use --to onnx, with a parser of your own.")


def _greedy_ctc(head: Head, arrays: list[Array]) -> Text:
    """The blank is the last class."""
    if len(arrays) == 1:
        steps = arrays[0].reshape(-1, arrays[0].shape[-1])
        steps = steps if is_probability(steps) else softmax(steps)
        ids, scores, blank = steps.argmax(axis=1), steps.max(axis=1), steps.shape[1] - 1
    elif head.classes is None:
        raise UnskewError("reading text needs the characters, one on each line. Give them with --labels.")
    else:
        scores, ids = (array.ravel() for array in sorted(arrays[:2], key=lambda array: array.dtype.kind != "f"))
        blank = head.classes - 1
    keep = (ids < blank) & (np.diff(ids, prepend=-1) != 0)
    too_short = head.parser is not None and keep.sum() < 3  # NVIDIA's plate parser
    return Text(() if too_short else tuple(ids[keep].astype(int).tolist()), float(scores[keep].prod()))


_READING = Measure(
    "confidence in the text", for_each_image(lambda one: one.answer.score * bool(one.answer.characters)), weak=True
)
