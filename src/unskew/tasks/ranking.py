"""The scores by which `guess` ranks recipes: how well a model works on each image. Higher is better.

Plain confidence will not do: inputs that are far too large make a model sure of nonsense, and inputs that are far
too small make it give one answer to everything.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from unskew.recipe.sizes import Size
from unskew.recipe.values import Array

_OTHER_IMAGES = 3


class Seen(NamedTuple):
    """What a model said about one image. The answers are `without_size`."""

    answer: Any
    mirrored: Any  # the answer for the mirror image, flipped back, if the measure asks for it
    truth: Any
    size: Size


@dataclass(frozen=True)
class Measure:
    name: str
    scores: Callable[[Sequence[Seen]], Array]
    mirrors: bool = False  # it needs each image's mirror image too
    logits: bool = False  # it needs the outputs with no softmax added
    weak: bool = False  # the graph's evidence counts for more
    second: "Measure | None" = None  # helps to order a tie


def mirror_agreement(name: str, agreement: Callable[[Any, Any], float], weak: bool = False) -> Measure:
    """An answer should agree with that for its own mirror image more than with those for other images."""

    def scores(seen: Sequence[Seen]) -> Array:
        table = np.array(
            [
                [agreement(one.answer, seen[(at - back) % len(seen)].mirrored) for back in range(1 + _OTHER_IMAGES)]
                for at, one in enumerate(seen)
            ]
        )
        return np.asarray(table[:, 0] - table[:, 1:].mean(axis=1))

    return Measure(name, scores, mirrors=True, weak=weak)


def for_each_image(score: Callable[[Seen], float]) -> Callable[[Sequence[Seen]], Array]:
    return lambda seen: np.array([score(one) for one in seen], np.float64)
