"""How far two input tensors are apart, in levels of 255."""

from typing import NamedTuple

import numpy as np

from unskew.diagnose.result import CheckFinding
from unskew.recipe.facets import Facets
from unskew.recipe.values import ROUNDING, Array, layout_of

_SAME, _FAR = 0.02, 6.0
_FEW_VALUES = 0.002  # another JPEG decoder is far off in a few places
_BLOCKS, _FAR_PART = 8, 16.0

ROUNDED = CheckFinding(
    "input.rounding", "On these images, the tensors differ by rounding.", "None is needed.", verdict="harmless"
)


class Gap(NamedTuple):
    """All are infinite for tensors of different shapes, or with values that are no numbers."""

    mean: float = 0.0
    largest: float = 0.0
    far: float = 0.0  # the share of values that are far off

    @classmethod
    def between(cls, first: Array, second: Array, facets: Facets) -> "Gap":
        """For tensors as [rows, columns, channels], which `facets` normalised."""
        if first.shape != second.shape:
            return cls(np.inf, np.inf, np.inf)
        if np.array_equal(first, second):
            return cls()
        with np.errstate(all="ignore"):
            levels = np.nan_to_num(
                np.abs(first.astype(np.float32) - second) / _level(facets), nan=np.inf, posinf=np.inf
            )
            return cls(float(levels.mean()), float(levels.max()), float((levels > _FAR).mean()))

    @property
    def is_same(self) -> bool:
        return self.largest <= _SAME

    @property
    def is_rounding(self) -> bool:
        return self.mean <= ROUNDING and self.far <= _FEW_VALUES

    def __str__(self) -> str:
        if not np.isfinite(self.mean):
            return "has another shape, or values that are no numbers"
        return f"is {self.mean:.3g} levels off on average, and up to {self.largest:.3g}"


def channels_last(tensor: Array) -> Array:
    return np.moveaxis(tensor, 0, 2) if layout_of(tensor) == "CHW" else tensor


def coarse(picture: Array) -> Array:
    """The means of 8x8 blocks, which a filter or a shift by a pixel hardly changes."""
    for axis in (0, 1):
        parts = np.array_split(picture.astype(np.float32), min(_BLOCKS, picture.shape[axis]), axis)
        picture = np.stack([part.mean(axis) for part in parts], axis)
    return picture


def is_off_in_places(real: Array, expected: Array, facets: Facets) -> bool:
    """Whether a whole row, column or block is far off. The noise of video or of another decoder averages out there."""
    levels = (real.astype(np.float32) - expected) / _level(facets)
    parts = (levels.mean(axis=0), levels.mean(axis=1), coarse(levels))
    return any(np.abs(part).max() > _FAR_PART for part in parts)


def _level(facets: Facets) -> float:
    return float(np.abs(facets.in_order(facets.scale)).max() * facets.levels / 255)
