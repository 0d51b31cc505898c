"""Arrays as the 8-bit kernels see them."""

import ctypes
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from unskew.pixels import simd
from unskew.pixels.shuffles import STEPS
from unskew.pixels.simd import CACHE_LINE, subroutine
from unskew.pixels.vectors import LANES
from unskew.recipe.values import Array

SLACK = 64  # bytes that a kernel may read past the end of a row


class Rows(NamedTuple):
    """Rows of interleaved bytes.

    Whole vectors reach past the end of a row. That is still inside the array, except after the row that lies
    highest in memory, so kernels get a padded copy in its place.
    """

    address: int
    stride: int  # bytes from row to row, of either sign
    step: int  # bytes from pixel to pixel
    highest: int
    spare: Array


@subroutine
def row_address(rows: Rows, row: int) -> int:
    address = rows.address + row * rows.stride
    spare: int = simd.address(rows.spare)
    return spare if address == rows.highest else address


class StridedImage(NamedTuple):
    rows: Rows
    channels: tuple[int, ...]  # the byte of a pixel that holds each channel
    owner: Array  # keeps the memory alive

    @classmethod
    def of(cls, array: Array) -> "StridedImage":
        """A uint8 array of any strides. RGB, BGR, RGBX and repeated grey are read where they lie."""
        height, width, channels = array.shape
        stride, step, gap = array.strides
        gap = gap if channels > 1 else 0
        last = (channels - 1) * abs(gap)
        if not (abs(gap) <= 1 and last < step and step in STEPS and (stride == 0 or abs(stride) >= SLACK)):
            return cls.of(repacked(array, SLACK))
        start = last if gap < 0 else 0
        address, length = address_of(array) - start, (width - 1) * step + last + 1
        highest = address + max(0, (height - 1) * stride)
        spare = np.frombuffer(ctypes.string_at(highest, length) + bytes(SLACK), np.uint8)
        order = (start, start + gap, start + 2 * gap)[:channels]
        return cls(Rows(address, stride, step, highest, spare), order, array)


def repacked(array: Array, least_width: int = 0) -> Array:
    """A contiguous copy of [row, column, channel], widened with anything if it is too narrow."""
    height, width, channels = array.shape
    packed = np.empty((height, max(width, least_width), channels), array.dtype)
    for channel in range(channels):  # NumPy is slow when its innermost loop has three turns
        packed[:, :width, channel] = array[..., channel]
    return packed


def address_of(array: Array) -> int:
    return int(array.ctypes.data)


def whole_vectors(count: int) -> int:
    """`count` rounded up to a multiple of the lanes."""
    return -(-count // LANES) * LANES


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An uninitialised array that starts on a cache line, so that no vector straddles two."""
    buffer = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, -address_of(buffer) % CACHE_LINE)


def scratch(vectors: int) -> Array:
    """Memory for a kernel to keep that many vectors in, from `first_vector` on."""
    return np.empty((vectors + 1) * LANES, np.int32)


@subroutine
def first_vector(memory: Array) -> int:
    address: int = simd.address(memory) + CACHE_LINE - 1 & -CACHE_LINE
    return address
