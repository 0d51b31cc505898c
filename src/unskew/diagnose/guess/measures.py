"""How well a model works on each image, with labels or without. Higher is better.

Plain confidence will not do: inputs that are far too large make a model sure of nonsense, and inputs that are far
too small make it give one answer to everything.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from unskew.data.samples import TrueBoxes
from unskew.recipe.sizes import Size
from unskew.recipe.values import Array
from unskew.tasks.answers import Answer, Boxes, Mask, Scores, Text
from unskew.tasks.overlap import iou_matrix

_MANY_CLASSES = 10  # among n classes a standardised logit cannot pass sqrt(n - 1), so with few it says little
_HABIT = 0.5  # at 1, a folder of a single class would look like a model that ignores its input
_UNDERFLOW = 1e-36
_STRANGERS = 3
_MOST_BOXES = 30
_MATCH_IOU = 0.5
_MASK_SIDE = 32


class Seen(NamedTuple):
    """What a model said about one image. Boxes and masks no longer depend on the image's size."""

    answer: Any
    mirrored: Any  # the answer for the mirror image, turned back, if the measure asks for it
    truth: Any

    @classmethod
    def of(cls, answer: Answer, mirrored: Answer | None, truth: int | TrueBoxes | None, size: Size) -> "Seen":
        known: object = truth
        if isinstance(truth, TrueBoxes):
            known = _sizeless(Boxes(truth.xyxy, np.ones(len(truth.classes)), truth.classes)[~truth.ignored], size)
        return cls(_sizeless(answer, size), None if mirrored is None else _sizeless(mirrored, size, turn=True), known)


@dataclass(frozen=True)
class Measure:
    name: str
    scores: Callable[[Sequence[Seen]], Array]
    mirrors: bool = False  # it needs each image's mirror image too
    logits: bool = False  # it needs the outputs with no softmax added
    weak: bool = False  # the graph's evidence counts for more
    second: "Measure | None" = None  # helps to order a tie


def measure_for(blank: Answer, labelled: bool) -> Measure:
    """`blank` is the answer to an empty tensor, with no softmax added."""
    if isinstance(blank, Boxes):
        return _TRUE_BOXES if labelled else _MIRRORED_BOXES
    if isinstance(blank, Mask):
        return _MIRRORED_MASKS
    if isinstance(blank, Text):
        return _READING
    values = _widest(blank)
    few = len(values) < _MANY_CLASSES
    free = replace(_MIRRORED_CLASSES, weak=few) if few or _coarse(values) else _TOP_LOGIT
    if not labelled:
        return free
    return replace(_ACCURACY, logits=True, second=free) if free.logits else _ACCURACY


def _sizeless(answer: Answer, size: Size, turn: bool = False) -> Answer:
    if isinstance(answer, Boxes):
        xyxy = answer.xyxy / np.array([size.width, size.height] * 2)
        turned = xyxy[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0]
        return answer.moved_to(turned if turn else xyxy)[:_MOST_BOXES]
    if isinstance(answer, Mask):
        rows, columns = (((np.arange(_MASK_SIDE) + 0.5) * side / _MASK_SIDE).astype(int) for side in size)
        return Mask(answer.classes[:, :: -1 if turn else 1][np.ix_(rows, columns)])
    return answer


def _widest(scores: Scores) -> Array:
    return max(scores.outputs, key=len).astype(np.float64)


def _squashed(values: Array) -> bool:
    """Whether the model ends in a softmax or a sigmoid."""
    return bool(values.min() >= 0 and values.max() <= 1.001)


def _coarse(values: Array) -> bool:
    """Probabilities in float16 or 8 bits round to 0 so early that the logits cannot be had back."""
    return _squashed(values) and bool(
        (values == values.astype(np.float16)).all() or len(np.unique(values)) < len(values) / 4
    )


def _standardised(values: Array) -> Array:
    if _squashed(values):
        if np.mean(values < _UNDERFLOW) > 0.1:  # logits so far apart come only from inputs that are far too large
            return np.zeros_like(values)
        values = np.log(np.maximum(values, _UNDERFLOW))
    return np.asarray((values - values.mean()) / (values.std() or 1))


def _top_logit(seen: Sequence[Seen]) -> Array:
    """(max - mean) / std of the logits, less part of what that class gets on the other images too."""
    logits = np.array([_standardised(_widest(one.answer)) for one in seen])
    top, best = logits.max(axis=1), logits.argmax(axis=1)
    habit = (logits.sum(axis=0)[best] - top) / max(len(seen) - 1, 1)
    return np.asarray(top - _HABIT * habit)


def _mirrored(name: str, agreement: Callable[[Any, Any], float], weak: bool = False) -> Measure:
    """An answer should agree with that for its own mirror image more than with those for other images."""

    def scores(seen: Sequence[Seen]) -> Array:
        table = np.array(
            [
                [agreement(one.answer, seen[(at - back) % len(seen)].mirrored) for back in range(1 + _STRANGERS)]
                for at, one in enumerate(seen)
            ]
        )
        return np.asarray(table[:, 0] - table[:, 1:].mean(axis=1))

    return Measure(name, scores, mirrors=True, weak=weak)


def _shared_boxes(a: Boxes, b: Boxes) -> float:
    """How many boxes both have, each counted by the product of its two scores."""
    alike = (iou_matrix(a.xyxy, b.xyxy) >= _MATCH_IOU) & (a.classes[:, None] == b.classes)
    pairs = alike * a.scores[:, None] * b.scores
    return float(min(pairs.max(axis=axis, initial=0).sum() for axis in (0, 1)))


def _box_f1(one: Seen) -> float:
    return 2 * _shared_boxes(one.answer, one.truth) / (float(one.answer.scores.sum()) + len(one.truth) or 1)


def _each(score: Callable[[Seen], float]) -> Callable[[Sequence[Seen]], Array]:
    return lambda seen: np.array([score(one) for one in seen], np.float64)


_ACCURACY = Measure("top-1 accuracy", _each(lambda one: one.answer.best[0] == one.truth))
_TOP_LOGIT = Measure("standardised top logit", _top_logit, logits=True)
_TRUE_BOXES = Measure("F1 against the annotated boxes", _each(_box_f1))
_READING = Measure(
    "confidence in the text", _each(lambda one: one.answer.score * bool(one.answer.characters)), weak=True
)
_MIRRORED_BOXES = _mirrored("boxes found again in the mirror image", _shared_boxes)
_MIRRORED_CLASSES = _mirrored("agreement with the mirror image", lambda a, b: float(_widest(a) @ _widest(b)))
_MIRRORED_MASKS = _mirrored(
    "pixels that agree with the mirror image",
    lambda a, b: float(np.mean((a.classes == b.classes) & (a.classes >= 0))),
    weak=True,
)
