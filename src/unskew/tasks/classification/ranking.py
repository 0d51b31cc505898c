"""How `guess` scores a classifier."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unskew.recipe.values import Array
from unskew.tasks.classification.scores import Scores
from unskew.tasks.ranking import Measure, Seen, for_each_image, mirror_agreement

_MANY_CLASSES = 10  # among n classes a standardised logit cannot pass sqrt(n - 1), so with few it says little
_PRIOR_WEIGHT = 0.5  # at 1, a folder of a single class would look like a model that ignores its input
_UNDERFLOW = 1e-36


def class_measure(blank: Scores, labelled: bool) -> Measure:
    values = _widest(blank)
    few = len(values) < _MANY_CLASSES
    free = replace(_MIRRORED_CLASSES, weak=few) if few or _coarse(values) else _TOP_LOGIT
    if not labelled:
        return free
    return replace(_ACCURACY, logits=True, second=free) if free.logits else _ACCURACY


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
    prior = (logits.sum(axis=0)[best] - top) / max(len(seen) - 1, 1)
    return np.asarray(top - _PRIOR_WEIGHT * prior)


_ACCURACY = Measure("top-1 accuracy", for_each_image(lambda one: one.answer.best[0] == one.truth))
_TOP_LOGIT = Measure("standardised top logit", _top_logit, logits=True)
_MIRRORED_CLASSES = mirror_agreement("agreement with the mirror image", lambda a, b: float(_widest(a) @ _widest(b)))
