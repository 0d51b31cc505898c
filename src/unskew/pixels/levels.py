"""The last step of the 8-bit kernels: from levels 0 to 255 to the tensor's values, a row at a time.

`Values` gives a table of 256 results for each channel. Looking them up is slow, so float32 rows use a short
vector formula instead, once it has reproduced the whole table bit for bit on this processor.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from unskew.pixels import simd
from unskew.pixels.memory import address_of
from unskew.pixels.simd import kernel
from unskew.pixels.vectors import LANES
from unskew.recipe.steps import Normalize
from unskew.recipe.values import Array, Values

_LEVELS = 256
_ROUNDS = 2


class OutputRows(NamedTuple):
    """Where rows go, and how levels become values. Strides are in bytes."""

    address: int
    row_stride: int
    pixel_stride: int
    channel_stride: int
    width: int
    channels: int
    planes: tuple[int, int, int]  # the plane of levels that feeds each channel
    table: Array  # [channel, level], the values' bits
    formula: Array  # [channel, round, (offset, high, low)], or empty


class LevelMap(NamedTuple):
    sources: tuple[int, ...]
    table: Array
    formula: Array

    def target(self, out: Array, bytes_of_channels: tuple[int, ...]) -> OutputRows:
        """`out` is [row, column, channel], with any strides."""
        planes = [bytes_of_channels[source] for source in self.sources] * 3
        row, pixel, channel = out.strides
        _, width, channels = out.shape
        order = planes[0], planes[1], planes[2]
        return OutputRows(address_of(out), row, pixel, channel, width, channels, order, self.table, self.formula)


@lru_cache(maxsize=64)
def level_map(values: Values) -> LevelMap | None:
    """None if a value depends on more than one level."""
    if values.sources is None:
        return None
    ramp = np.arange(_LEVELS, dtype=np.uint8).repeat(values.start.channels).reshape(1, _LEVELS, -1)
    table = np.ascontiguousarray(values(ramp)[0].T)
    looked_up = LevelMap(values.sources, table.view(f"u{table.itemsize}"), np.empty((0, 0, 0), np.float32))
    if table.dtype != np.float32:
        return looked_up
    computed = looked_up._replace(formula=_formula(values))
    trial = np.empty_like(computed.table)
    levels = np.arange(_LEVELS, dtype=np.int32)
    write_row(address_of(levels), 0, computed.target(trial.T[None], (0, 0, 0)), 0)
    return computed if np.array_equal(trial, computed.table) else looked_up


def _formula(values: Values) -> Array:
    """A guess at the values as rounds of (x - offset) * (high + low).

    A factor split into two floats has 48 bits, so multiplying by it nearly always rounds as dividing does.
    """
    rounds: list[Array] = []
    pixels = values.start
    for index, step in enumerate(values.steps):
        pixels = pixels.after(step)
        if isinstance(step, Normalize):
            sources = list(Values(pixels, values.steps[index + 1 :]).sources or ())
            mean, std, scale = (
                np.resize(np.array(numbers, np.float32), 3)[sources].astype(np.float64)
                for numbers in (step.mean, step.std, step.scale)
            )
            factors = [factor for factor in (1 / std, scale) if (factor != 1).any()] or [scale]
            rounds += map(_round, (mean, np.zeros_like(mean)), factors)
    rounds += [_round(np.zeros(pixels.channels), np.ones(pixels.channels))] * _ROUNDS
    return np.stack(rounds[:_ROUNDS], axis=1)


def _round(offset: Array, factor: Array) -> Array:
    # Rounded towards zero, the high part leaves a low part of its own sign, which keeps the sign of a zero.
    with np.errstate(all="ignore"):
        high = factor.astype(np.float32)
        high = np.where(np.abs(high) > np.abs(factor), np.nextafter(high, np.float32(0)), high)
        return np.stack([offset, high, np.copysign(factor - high, factor)], axis=1).astype(np.float32)


@kernel
def write_row(levels: int, pitch: int, target: OutputRows, y: int) -> None:
    """`levels` is the address of a row of int32 for each plane, `pitch` elements apart."""
    width, formula = target.width, target.formula
    for channel in range(target.channels):
        plane = target.planes[channel] * pitch
        address = target.address + y * target.row_stride + channel * target.channel_stride
        if formula.size and target.pixel_stride == 4 and width >= LANES:
            offset, high, low = formula[channel, 0, 0], formula[channel, 0, 1], formula[channel, 0, 2]
            offset2, high2, low2 = formula[channel, 1, 0], formula[channel, 1, 1], formula[channel, 1, 2]
            for start in range(0, width, LANES):
                x = start if start < width - LANES else width - LANES
                value = simd.to_floats(simd.load(levels, plane + x)) - offset
                value = simd.multiply_add(value, high, value * low) - offset2
                simd.store(address, x, simd.multiply_add(value, high2, value * low2))
        else:
            for x in range(width):
                entry = channel * _LEVELS + simd.item(levels, plane + x)
                simd.copy_item(address + x * target.pixel_stride, target.table, entry)
