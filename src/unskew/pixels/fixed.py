"""The `fixed` arithmetic of Pillow and torch on uint8 pixels.

The horizontal pass leaves bands of 16 rows in a ring, where the vertical pass reads them while they are still
in the cache.
"""

import numpy as np

from unskew.pixels import shuffles, simd
from unskew.pixels.bands import SplitTaps, resize_band
from unskew.pixels.levels import LevelMap, OutputRows, write_row
from unskew.pixels.memory import Rows, StridedImage, first_vector, row_address, scratch, whole_vectors
from unskew.pixels.simd import INT, kernel
from unskew.pixels.vectors import LANES
from unskew.recipe.tables import Tables, as_fixed
from unskew.recipe.taps import Taps
from unskew.recipe.values import Array


class FixedResampler:
    def __init__(self, tables: Tables) -> None:
        self._tables, rows = tables, tables.rows
        if tables.vertical_first:
            rows = as_fixed(Taps.picking(np.arange(len(rows.first))))
        self._needed, self._rows = _needed_rows(rows)
        self._columns = SplitTaps.of(tables.columns)
        pitch = whole_vectors(len(tables.columns.first))
        self._ring = 1 << (rows.span + LANES - 1).bit_length(), pitch
        self._vectors = (3 + self._ring[0]) * pitch // LANES + self._columns.vectors_of_work()

    def __call__(self, picture: StridedImage, levels: LevelMap, out: Array) -> None:
        target = levels.target(out, picture.channels)
        if self._tables.vertical_first:
            picture = _resize_rows(picture.rows, self._tables)
        memory, band = scratch(self._vectors), np.empty(LANES, np.int64)
        _resample(picture.rows, self._needed, self._columns, self._rows, self._ring, memory, band, target)


def _needed_rows(taps: Taps) -> tuple[Array, Taps]:
    """The source rows that the taps read, and the taps with those rows numbered in turn.

    The last row is repeated to fill its band.
    """
    first = np.zeros_like(taps.first)
    np.minimum(taps.first[1:] - taps.first[:-1], taps.span).cumsum(out=first[1:])
    needed = np.full(whole_vectors(int(first[-1]) + taps.span), taps.first[-1] + taps.span - 1)
    offsets = np.arange(taps.span)[:, None]
    needed[first + offsets] = taps.first + offsets
    return needed, taps._replace(first=first)


@kernel
def _resample(
    source: Rows,
    needed: Array,
    columns: SplitTaps,
    rows: Taps,
    ring_shape: tuple[int, int],
    memory: Array,
    band: Array,
    target: OutputRows,
) -> None:
    wrap, pitch, bits = ring_shape[0] - 1, ring_shape[1], rows.bits
    height, span = rows.weights.shape
    levels = first_vector(memory)
    ring = levels + INT * 3 * pitch
    ready = 0
    for y in range(height):
        first = rows.first[y]
        while ready < first + span:
            for row in range(LANES):
                band[row] = row_address(source, needed[ready + row])
            work, out = ring + INT * (wrap + 1) * pitch, ring + INT * (ready & wrap) * pitch
            resize_band(band, source.step, columns, work, out, pitch)
            ready += LANES
        for x in range(0, pitch, LANES):
            red = green = blue = simd.spread(1 << bits - 1)
            for tap in range(span):
                weight = simd.item(rows.weights, y * span + tap)
                r, g, b = shuffles.split(simd.load(ring, (first + tap & wrap) * pitch + x))
                red += r * weight
                green += g * weight
                blue += b * weight
            simd.store(levels, x, simd.clip_to_byte(red >> bits))
            simd.store(levels, pitch + x, simd.clip_to_byte(green >> bits))
            simd.store(levels, 2 * pitch + x, simd.clip_to_byte(blue >> bits))
        write_row(levels, pitch, target, y)


def _resize_rows(source: Rows, tables: Tables) -> StridedImage:
    """The vertical pass alone, on the bytes that the horizontal one will read."""
    columns = tables.columns
    start, stop = int(columns.first[0]), int(columns.first[-1]) + columns.span
    resized = np.empty((len(tables.rows.first), stop + 4 * LANES, source.step), np.uint8)
    _blend_bytes(source, tables.rows, start * source.step, stop * source.step, resized)
    return StridedImage.of(resized)


@kernel
def _blend_bytes(source: Rows, rows: Taps, start: int, stop: int, out: Array) -> None:
    height, span = rows.weights.shape
    for y in range(height):
        first = rows.first[y]
        for x in range(start, stop, 3 * LANES):
            a = b = c = simd.spread(1 << rows.bits - 1)
            for tap in range(span):
                weight, row = simd.item(rows.weights, y * span + tap), row_address(source, first + tap)
                a += simd.load_bytes(row, x) * weight
                b += simd.load_bytes(row, x + LANES) * weight
                c += simd.load_bytes(row, x + 2 * LANES) * weight
            at = y * out.strides[0] + x
            simd.store_bytes(out, at, simd.clip_to_byte(a >> rows.bits))
            simd.store_bytes(out, at + LANES, simd.clip_to_byte(b >> rows.bits))
            simd.store_bytes(out, at + 2 * LANES, simd.clip_to_byte(c >> rows.bits))
