"""An image with its tensor, and a candidate for how one became the other. Both work in source levels."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from unskew.errors import UnskewError
from unskew.pixels.preprocessor import Preprocessor
from unskew.probe.geometry_candidates import Moves, Placement
from unskew.probe.locate import Axes
from unskew.recipe.filters import FILTERS, FilterName, installed_pass_order
from unskew.recipe.plan import Plan, make_plan
from unskew.recipe.sizes import Exactly, Size
from unskew.recipe.steps import Cast, Colour, Dtype, Output, Pad, Recipe, Resize, Step
from unskew.recipe.values import LUMA, ROUNDING, Array


@dataclass(frozen=True, eq=False)
class ImageAndTensor:
    image: Array
    levels: Array  # the tensor as [row, column, RGB or grey], with its normalisation undone
    axes: Axes | None = None

    @property
    def source(self) -> Size:
        return Size(*self.image.shape[:2])

    @property
    def placement(self) -> Placement | None:
        return self.axes and Placement(self.source, Size(*self.levels.shape[:2]), self.axes)


@dataclass(frozen=True)
class Candidate:
    moves: Moves
    casts: tuple[Dtype, ...] = ()  # before the moves and, if there are two, after them
    grey: Colour | None = None
    grey_first: bool = True

    @property
    def resizes(self) -> list[Resize]:
        return [move for move in self.moves if isinstance(move, Resize)]

    @property
    def bound(self) -> float:
        """The most levels by which a tensor may be off and still count as reproduced."""
        return ROUNDING * (max(1, len(self.resizes)) + bool(self.grey))

    def steps(self) -> tuple[Step, ...]:
        steps: list[Step] = list(map(Cast, self.casts[:1]))
        for move in self.moves:
            if (
                isinstance(move, Pad)
                and move.fill != "mean"
                and any(one % 1 or not 0 <= one <= 255 for one in move.fill)
            ):
                steps.append(Cast("float32"))
            steps.append(move)
        steps += map(Cast, self.casts[1:])
        if self.grey:
            steps.insert(0 if self.grey_first else len(steps), self.grey)
        return tuple(steps)

    def filtered(self, name: FilterName, only: int | None = None) -> "Candidate":
        """With this filter in every resize, or in `only` one."""
        passes = installed_pass_order() if FILTERS[name].library == "pillow" else "horizontal_first"
        moves = list(self.moves)
        for number, (at, move) in enumerate((at, one) for at, one in enumerate(moves) if isinstance(one, Resize)):
            if only in (None, number):
                moves[at] = replace(move, filter=name, passes=passes)
        return replace(self, moves=tuple(moves))

    def render(self, image: Array) -> Array:
        return Preprocessor(Recipe(self.steps(), output=Output("HWC")))(image)

    def difference(self, pair: ImageAndTensor) -> Array | None:
        """None if the sizes differ."""
        if (plan := plan_of(self.moves, pair.source)) is None or plan.size != pair.levels.shape[:2]:
            return None
        return np.asarray(self.render(pair.image) - pair.levels)

    def worst(self, pair: ImageAndTensor) -> float:
        difference = self.difference(pair)
        worst = math.inf if difference is None else float(np.abs(difference).max())
        return math.inf if math.isnan(worst) else worst

    def reproduces(self, pair: ImageAndTensor, slack: float = 0.0) -> bool:
        return self.worst(pair) <= self.bound + slack

    def error(self, pair: ImageAndTensor) -> float:
        """The mean miss in brightness, which video's halved colour resolution leaves alone."""
        if (difference := self.difference(pair)) is None:
            return math.inf
        weights = np.array(LUMA if difference.shape[2] == 3 else (1,), np.float32)
        # Every row and every column is sampled, so that a misplaced edge shows.
        return float(sum(np.abs(part @ weights).mean() for part in (difference[::13], difference[:, ::13])) / 2)


@lru_cache(maxsize=4096)
def plan_of(moves: Moves, source: Size) -> Plan | None:
    """Where the picture goes, whatever the filter. None if the moves cannot be done, as when a crop misses it."""
    try:
        if moves and not isinstance((first := moves[0]).to, Exactly):  # most ways of rounding agree, and share a plan
            to = Exactly(first.to(source))
            first = (
                Resize(to, "pillow_bilinear", unless=first.unless)
                if isinstance(first, Resize)
                else replace(first, to=to)
            )
            return plan_of((first, *moves[1:]), source)
        return make_plan(Recipe((Cast("float32"), *moves)), source)
    except UnskewError:
        return None


def gap(moves: Moves, seen: Placement) -> float:
    """How far the moves put the picture from where it was seen, in pixels of the source or the tensor."""
    plan = plan_of(moves, seen.source)
    if plan is None or max(abs(a - b) for a, b in zip(plan.size, seen.size, strict=True)) > 1:
        return math.inf
    return max(
        abs((edge - real.offset) / real.scale * planned.scale + planned.offset - edge) / max(1, real.scale)
        for planned, real in zip(plan.axes, seen.axes, strict=True)
        for edge in (real.start, real.stop)
    )
