"""Test a fitted candidate on every image, and say which facets it reproduces and which it does not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unskew.probe.candidate import Candidate, ImageAndTensor, gap, plan_of
from unskew.probe.fit import NEAR, fit, key_pair, resized_twice
from unskew.probe.synthetic_images import SMALL
from unskew.recipe.facets import Facet
from unskew.recipe.filters import FilterName, Library
from unskew.text import count, listed

RESAMPLED: tuple[Facet, ...] = ("geometry", "filter", "padding")

_TWO_STEPS = 1.0  # levels of noise, on average, between shrinking in one step and shrinking by blocks first
_EDGE = 12  # pixels into which a filter can carry the padding


@dataclass(frozen=True)
class Explanation:
    candidate: Candidate
    confirmation: str = ""
    # If it does not reproduce every tensor: the facet at fault, the problem in words, and a pair that shows it.
    problem: tuple[Facet, str] | None = None
    unstated: tuple[Facet, ...] = ()
    shown_by: ImageAndTensor | None = None
    inexact: str = ""  # if it reproduces them but for rounding: how that differs


def explain(
    candidate: Candidate,
    pairs: Sequence[ImageAndTensor],
    fresh: Sequence[ImageAndTensor],
    slack: float,
    library: Library | None = None,
) -> Explanation:
    """`pairs` were fitted and `fresh` were not. `slack` is how well the values are known, in levels."""
    everything, key = [*pairs, *fresh], key_pair(pairs)

    def missed(one: Candidate) -> list[ImageAndTensor]:
        return [pair for pair in everything if not one.reproduces(pair, slack)]

    def partly(facet: Facet, words: str, shown_by: ImageAndTensor, *unstated: Facet) -> Explanation:
        """A filter that reproduces one shrunken image exactly is known, whatever else is not."""
        known = _filter_of(key, slack, library) if "filter" in unstated else None
        words += small if facet != "geometry" else ""
        rest = tuple(one for one in unstated if not (known and one == "filter"))
        return Explanation(candidate.filtered(known) if known else candidate, "", (facet, words), rest, shown_by)

    if not (failed := missed(candidate)):
        return _confirmed(candidate, fresh or pairs)
    misplaced = [pair for pair in pairs if not pair.placement or gap(candidate.moves, pair.placement) > NEAR]
    if wrong := [pair for pair in misplaced if pair.source != SMALL]:
        words = f"No rule of resizing, cropping and padding puts {_sizes(wrong)} images where it does."
        return partly("geometry", words, wrong[0], *RESAMPLED)
    small = f" It treats small images, such as {SMALL}, in a way of its own." if misplaced else ""
    if not (failed := [pair for pair in failed if pair not in misplaced]):
        return partly("geometry", f"The recipe holds for the larger sizes.{small}", misplaced[0])
    if all(_only_in_padding(candidate, pair, slack) for pair in failed):
        words = "Its padding is not one colour up to the picture: it may mirror, repeat or blend the border."
        return partly("padding", words, failed[0], "padding")
    if key not in failed and all(_enlarged(candidate, pair) for pair in failed):
        words = f"It enlarges {_sizes(failed)} images with another filter than it shrinks the rest with."
        return partly("filter", words, failed[0])
    if candidate.resizes and key in failed and not missed(twice := resized_twice(candidate, pairs, library)):
        return _confirmed(twice, fresh or pairs)
    shown = max(failed, key=candidate.error)
    words = (
        f"The picture is where the recipe puts it, but on {_sizes(failed)} images its pixels are up to "
        f"{min(candidate.worst(shown), 255):.0f} levels off. It may blur, sharpen, warp, resize twice, or have a "
        "filter of its own."
    )
    padding: tuple[Facet, ...] = () if all(_flat_padding(candidate, pair) for pair in pairs) else ("padding",)
    return partly("filter", words, shown, "filter", *padding)


def unrounded(
    rough: Explanation,
    pairs: Sequence[ImageAndTensor],
    even: Sequence[ImageAndTensor],
    slack: float,
    library: Library | None,
) -> Explanation | None:
    """For code that keeps fractions of a pixel, which a recipe rounds away.

    The `even` pairs leave nothing to round, so they must be reproduced. The last is large. The rest must be in place.
    """
    candidate = fit([*pairs, even[0]], library, deciding=even[:-1])
    if any(not pair.placement or gap(candidate.moves, pair.placement) > NEAR for pair in pairs):
        return None
    if not all(candidate.reproduces(pair, slack) for pair in even[:-1]):
        return None
    words = (
        "The recipe is exact on sizes that divide evenly, and elsewhere within a pixel of the function, which rounds "
        "sizes in its own way or not at all (as ImageOps.fit and cv2.resize with fx do)."
    )
    if not candidate.reproduces(even[-1], slack):
        if library != "pillow" or not (miss := candidate.error(even[-1])) <= _TWO_STEPS:
            return None
        words = (
            "The recipe is within a pixel of the function, which shrinks large images in two steps (as thumbnail "
            f"does): on {even[-1].source} noise it is {miss:.1f} levels off on average."
        )
    return Explanation(candidate, shown_by=rough.shown_by, inexact=words)


def _filter_of(pair: ImageAndTensor, slack: float, library: Library | None) -> FilterName | None:
    if not pair.axes or min(axis.scale for axis in pair.axes) >= 0.8:
        return None
    alone = fit([pair], library)
    return alone.resizes[-1].filter if alone.resizes and alone.reproduces(pair, slack) else None


def _enlarged(candidate: Candidate, pair: ImageAndTensor) -> bool:
    plan = plan_of(candidate.moves, pair.source)
    return bool(plan and min(axis.scale for axis in plan.axes) > 1)


def _confirmed(candidate: Candidate, pairs: Sequence[ImageAndTensor]) -> Explanation:
    worst = max(map(candidate.worst, pairs))
    how = "with no residual" if worst < 0.01 else f"to within {worst:.2g} levels of 255"
    return Explanation(candidate, f"the whole recipe reproduces {count(len(pairs), 'more image')} {how}")


def _sizes(pairs: Sequence[ImageAndTensor]) -> str:
    return listed(dict.fromkeys(pair.source for pair in pairs), most=3)


def _only_in_padding(candidate: Candidate, pair: ImageAndTensor, slack: float) -> bool:
    plan, difference = plan_of(candidate.moves, pair.source), candidate.difference(pair)
    if plan is None or difference is None or not any(stage.fill for stage in plan.stages):
        return False
    inside = difference[tuple(slice(round(axis.start) + _EDGE, round(axis.stop) - _EDGE) for axis in plan.axes)]
    return bool(inside.size and np.abs(inside).max() <= candidate.bound + slack)


def _flat_padding(candidate: Candidate, pair: ImageAndTensor) -> bool:
    plan, difference = plan_of(candidate.moves, pair.source), candidate.difference(pair)
    if plan is None or difference is None:
        return True
    padded = any(axis.stop < side - _EDGE for axis, side in zip(plan.axes, plan.size, strict=True))
    return not padded or bool(np.abs(difference[-1, -1]).max() <= 2 * candidate.bound)
