"""From pairs of an image and its tensor to the moves and the filter that explain them. Calls no function."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Literal, TypeVar, get_args

import numpy as np

from unskew.probe.candidate import Candidate, ImageAndTensor, gap, plan_of
from unskew.probe.geometry_candidates import Moves, Placement, geometries, variants, with_two_resizes
from unskew.recipe.filters import FILTERS, FilterName, Library, PassOrder
from unskew.recipe.sizes import Exactly, Size
from unskew.recipe.steps import Colour, Dtype, Pad, Resize
from unskew.recipe.values import ROUNDING

T = TypeVar("T")

NEAR = 2.2  # pixels: two roundings, and a filter that samples off-centre

_PLANS_PER_FILTER = 4
_MOST_EXTRA_SIZES = 6
_MOST_VARIANTS = 400
_EXTREMES = (Size(600, 2400), Size(2400, 600))
_CASTS: tuple[tuple[Dtype, ...], ...] = ((), ("float32",), ("float32", "uint8"))
_OPEN_FILTERS = [name for name, row in FILTERS.items() if not row.closed]


def fit(
    pairs: Sequence[ImageAndTensor],
    library: Library | None = None,
    expected: Candidate | None = None,
    ask: Callable[[Size], ImageAndTensor | None] | None = None,
    deciding: Sequence[ImageAndTensor] = (),
) -> Candidate:
    """The nearest candidate, however far that is. What is `expected` wins a tie, and then `library`.

    `ask` supplies a pair of a given size, to decide between geometries that agree on the pairs so far.
    If there are `deciding`, they alone choose the filter.
    """
    size, located = Size(*pairs[0].levels.shape[:2]), [pair for pair in pairs if pair.axes]
    grey = Colour("GRAY") if pairs[0].levels.shape[2] == 1 else None
    shapes = _matching(located, expected) if located else []
    if not shapes:
        return Candidate((Resize(Exactly(size), "pillow_bilinear"),), grey=grey)
    fill, seen = _fill(located), _placements(located)
    rounded = dict.fromkeys(one for shape in shapes for one in variants(_filled(shape, fill)))
    key = key_pair(deciding or pairs)
    fractional = np.abs(key.levels[::7, ::7] - np.rint(key.levels[::7, ::7])).mean() > 0.1
    candidates = [Candidate(moves, _CASTS[bool(fractional)], grey) for moves in rounded]

    names = sorted(_OPEN_FILTERS, key=lambda name: FILTERS[name].library != library)
    first = [one.filter for one in expected.resizes] if expected else []
    best = _with_best_filter(candidates, key, list(dict.fromkeys([*first, *names])), library)
    candidates = [_like(best, one.moves) for one in candidates]
    for pair in [key, *deciding, *pairs]:
        candidates = _best_on(candidates, pair)
    for _ in range(_MOST_EXTRA_SIZES if ask else 0):
        if not (ask and (size_to_ask := _deciding_size(candidates)) and (answer := ask(size_to_ask))):
            break
        candidates = _best_on(candidates, answer)
    best = min(candidates, key=lambda one: sum(gap(one.moves, placement) > NEAR for placement in seen))
    return _refined(best, deciding or pairs, key, names)


def key_pair(pairs: Sequence[ImageAndTensor]) -> ImageAndTensor:
    """The one that tells filters apart best: shrunk by an uneven factor."""

    def unsuitability(pair: ImageAndTensor) -> float:
        if pair.axes is None:
            return math.inf
        scales = np.array([axis.scale for axis in pair.axes])
        whole = np.abs(1 / scales - np.rint(1 / scales)).max() < 0.02
        return float(np.abs(np.log(scales / 0.42)).min() + 10 * whole)

    return min(pairs, key=unsuitability)


def resized_twice(candidate: Candidate, pairs: Sequence[ImageAndTensor], library: Library | None) -> Candidate:
    """The best that two resizes do with this geometry. Only usual sizes are tried in between."""
    key, library = key_pair(pairs), library or FILTERS[candidate.resizes[0].filter].library
    same_library = [name for name in _OPEN_FILTERS if FILTERS[name].library == library]
    usual = [name for name in same_library if FILTERS[name].kernel in ("linear", "cubic")][:2]
    # With one resize too few, the fit may have gone for a more complex geometry.
    located = [pair for pair in pairs if pair.axes]
    simplest = _filled(_matching(located, None)[0], _fill(located))
    routes = [Candidate(moves, grey=candidate.grey) for moves in with_two_resizes(simplest)]
    tried = [route.filtered(name) for route in routes for name in usual]
    improved = [candidate]
    for route in sorted(tried, key=lambda one: one.error(key))[:3]:
        for index in (1, 0):
            route = _best([route.filtered(name, index) for name in same_library], [key])
        improved.append(route)
    best = _best(improved, [key])
    best = _best([replace(best, casts=casts) for casts in _CASTS], [key])
    candidates = [replace(best, moves=moves) for moves in variants(best.moves)[:_MOST_VARIANTS]]
    for pair in pairs:
        candidates = _best_on(candidates, pair)
    return candidates[0]


def _placements(pairs: Iterable[ImageAndTensor]) -> list[Placement]:
    return [placement for pair in pairs if (placement := pair.placement)]


def _matching(pairs: Sequence[ImageAndTensor], expected: Candidate | None) -> list[Moves]:
    """The geometries that fit the first pair and the most others, with no move that never does anything."""
    seen = _placements(pairs)
    shapes = [*([expected.moves] if expected else []), *geometries(seen)]
    hits = {one: sum(gap(one, each) <= NEAR for each in seen) for one in shapes if gap(one, seen[0]) <= NEAR}
    most = [one for one, count in hits.items() if count == max(hits.values())]

    def idle(moves: Moves, at: int) -> bool:
        rest = (*moves[:at], *moves[at + 1 :])
        return all(plan_of(moves, each.source) == plan_of(rest, each.source) for each in seen)

    def varies(moves: Moves) -> bool:
        return any((plan := plan_of(moves, size)) is None or plan.size != seen[0].size for size in _EXTREMES)

    first = [one for one in most if expected and one == expected.moves]
    rest = [one for one in most if not any(idle(one, at) for at in range(len(one)))]
    # A few images fit many geometries. One that gives every image this size is the likeliest.
    return [*first, *sorted(rest, key=varies)]


def _fill(pairs: Sequence[ImageAndTensor]) -> tuple[float, ...] | Literal["mean"] | None:
    """The colour at the outer edge of the widest margin."""
    edges = [
        (margin, pair, np.take(pair.levels, end, index))
        for pair in pairs
        for index, axis in enumerate(pair.axes or ())
        for end, margin in ((0, axis.start), (-1, pair.levels.shape[index] - axis.stop))
    ]
    margin, pair, edge = max(edges, key=lambda one: one[0])
    if margin < 0.5:
        return None
    colour = np.median(edge, axis=0).astype(np.float64)
    if len(colour) == 3 and np.abs(colour - pair.image.mean(axis=(0, 1))).max() <= ROUNDING and np.ptp(colour) > 1:
        return "mean"
    whole = np.abs(colour - np.rint(colour)).max() < 0.15
    values = tuple(float(one) + 0.0 for one in colour.round(0 if whole else 3))
    return values[:1] if len(set(values)) == 1 else values


def _filled(moves: Moves, fill: tuple[float, ...] | Literal["mean"] | None) -> Moves:
    return tuple(replace(move, fill=fill) if fill and isinstance(move, Pad) else move for move in moves)


def _like(model: Candidate, moves: Moves) -> Candidate:
    other = replace(model, moves=moves)
    return other.filtered(model.resizes[0].filter) if model.resizes else other


def _by_plan(candidates: Iterable[Candidate], source: Size) -> list[list[Candidate]]:
    groups: dict[object, list[Candidate]] = {}
    for one in candidates:
        groups.setdefault(plan_of(one.moves, source), []).append(one)
    return list(groups.values())


def _with_best_filter(
    candidates: Sequence[Candidate], pair: ImageAndTensor, names: Sequence[FilterName], library: Library | None
) -> Candidate:
    """A wrong filter can favour a wrong rounding, so both are searched together."""
    seen = _placements([pair])[0]
    plans = [group[0] for group in _by_plan(candidates, pair.source)]
    plans = [one for one in plans if (plan := plan_of(one.moves, pair.source)) and plan.size == seen.size] or plans
    near = sorted(plans, key=lambda one: gap(one.moves, seen))[:_PLANS_PER_FILTER]
    own = [name for name in names if FILTERS[name].library == library]
    for some, these in ((own, near[:1]), (own, near), (names, near)):
        if some:
            best = _best([one.filtered(name) for name in some for one in these], [pair])
            if best.reproduces(pair):
                break
    return best


def _ties(errors: Sequence[float], options: Sequence[T]) -> list[T]:
    limit = min(errors) * 1.03 + 1e-3
    return [option for error, option in zip(errors, options, strict=True) if not error > limit]


def _best(candidates: Iterable[Candidate], pairs: Sequence[ImageAndTensor]) -> Candidate:
    options = list(dict.fromkeys(candidates))
    return _ties([sum(min(one.error(pair), 255) for pair in pairs) for one in options], options)[0]


def _best_on(candidates: list[Candidate], pair: ImageAndTensor) -> list[Candidate]:
    groups = _by_plan(candidates, pair.source)
    if len(groups) == 1:
        return candidates
    kept = {one for group in _ties([group[0].error(pair) for group in groups], groups) for one in group}
    return [one for one in candidates if one in kept]


@cache
def _trial_sizes() -> list[Size]:
    """Rounding rules differ at halves and whole numbers, so many of the sides are multiples of 32."""
    sides = np.random.default_rng(0).integers(120, 900, (1500, 2))
    sides[::3, 0] -= sides[::3, 0] % 32
    sides[1::3, 1] -= sides[1::3, 1] % 32
    sides[::9, 1] -= sides[::9, 1] % 4
    return [Size(*size) for size in sides.tolist()]


def _deciding_size(candidates: Sequence[Candidate]) -> Size | None:
    """A size on which the candidates disagree. Their first rules, which are quick to try, point to likely ones."""
    rules = {one.moves[0].to for one in candidates if one.moves}
    for at, size in enumerate(_trial_sizes() if len(candidates) > 1 else ()):
        if (at < 16 or len({rule(size) for rule in rules}) > 1) and len(_by_plan(candidates, size)) > 1:
            return size
    return None


def _refined(
    best: Candidate, pairs: Sequence[ImageAndTensor], key: ImageAndTensor, names: Sequence[FilterName]
) -> Candidate:
    """Try each small choice in turn, unless the candidate is exact already."""
    errors = [min(best.error(pair), 255) for pair in pairs]
    deciding = list(dict.fromkeys([key, pairs[int(np.argmax(errors))]]))
    for choices in _choices(names) if max(errors) > 1e-2 else ():
        best = _best([best, *choices(best)], deciding)
    return best


def _choices(names: Sequence[FilterName]) -> Iterator[Callable[[Candidate], list[Candidate]]]:
    def greys(one: Candidate) -> list[Candidate]:
        forms = (Colour("GRAY", "pillow"), Colour("GRAY", "opencv")) if one.grey else ()
        return [replace(one, grey=grey, grey_first=first) for grey in forms for first in (True, False)]

    def filters(one: Candidate) -> list[Candidate]:
        kernels = {FILTERS[resize.filter].kernel.removeprefix("sharp_") for resize in one.resizes}
        alike = [name for name in names if FILTERS[name].kernel.removeprefix("sharp_") in kernels]
        return [replace(one.filtered(name), casts=casts) for name in alike for casts in _CASTS]

    def passes(one: Candidate) -> list[Candidate]:
        return [
            replace(one, moves=tuple(replace(m, passes=order) if isinstance(m, Resize) else m for m in one.moves))
            for order in get_args(PassOrder)
        ]

    yield from (greys, filters, passes)
