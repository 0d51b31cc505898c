"""The `pairs` arithmetic on uint8 pixels: OpenCV's linear filter, every nearest filter, and plain copies.

Only the two pixels that an output needs are read, from only the rows that have a weight.
"""

import numpy as np

from unskew.pixels import shuffles, simd
from unskew.pixels.levels import LevelMap, OutputRows, write_row
from unskew.pixels.memory import Rows, StridedImage, first_vector, row_address, scratch, whole_vectors
from unskew.pixels.simd import CACHE_LINE, INT, kernel
from unskew.pixels.vectors import LANES
from unskew.recipe.sizes import Size
from unskew.recipe.tables import Tables
from unskew.recipe.values import Array


class PairResampler:
    def __init__(self, tables: Tables, old: Size) -> None:
        self._rows = tables.rows.indices(old.height), tables.rows.weights
        columns = tables.columns.folded(old.width)
        width = len(columns.first)
        self._first = np.zeros(whole_vectors(width), np.int64)
        self._first[:width] = columns.first
        self._weights = np.zeros((len(self._first), 2), np.int16)
        self._weights[:width, : columns.span] = columns.weights

    def __call__(self, picture: StridedImage, levels: LevelMap, out: Array) -> None:
        offsets, memory = self._first * picture.rows.step, scratch(3 * 3 * len(self._first) // LANES)
        _resample(picture.rows, offsets, self._weights, *self._rows, memory, levels.target(out, picture.channels))


@kernel
def _resample(
    source: Rows, offsets: Array, weights: Array, rows: Array, row_weights: Array, memory: Array, target: OutputRows
) -> None:
    """`memory` takes three planes each of levels, an even row's sums and an odd row's."""
    pitch, levels = offsets.size, first_vector(memory)
    size = 3 * pitch
    even = odd = -1
    for y in range(rows.shape[0]):
        for tap in range(2):
            row = rows[y, tap]
            if row_weights[y, tap] and row != even and row != odd:
                even, odd = (even, row) if row & 1 else (row, odd)
                pixels, sums = row_address(source, row), levels + INT * (1 + (row & 1)) * size
                # When shrinking, the next rows are far away, and the processor would not fetch them in time.
                ahead = row_address(source, rows[y + (y + 1 < rows.shape[0]), tap])
                for x in range(0, pitch, LANES):
                    for line in range(offsets[x], offsets[x + LANES - 1] + CACHE_LINE // 4, CACHE_LINE):
                        simd.prefetch(ahead, line)
                    red, green, blue = shuffles.gather_pairs(pixels, offsets, x, source.step)
                    weight = simd.load(weights, 2 * x)
                    simd.store(sums, x, simd.dot_pairs(red, weight) >> 4)
                    simd.store(sums, pitch + x, simd.dot_pairs(green, weight) >> 4)
                    simd.store(sums, 2 * pitch + x, simd.dot_pairs(blue, weight) >> 4)
        upper, lower = (1 + (rows[y, 0] & 1)) * size, (1 + (rows[y, 1] & 1)) * size
        upper_weight, lower_weight = row_weights[y, 0], row_weights[y, 1]
        for x in range(0, size, LANES):
            above = simd.load(levels, upper + x) * upper_weight >> 16
            below = simd.load(levels, lower + x) * lower_weight >> 16
            simd.store(levels, x, above + below + 2 >> 2)
        write_row(levels, pitch, target, y)
