"""One stage of a plan, made ready to run on the CPU."""

from collections.abc import Callable
from functools import partial

import numpy as np

from unskew.pixels.fixed import FixedResampler
from unskew.pixels.floats import resample_floats
from unskew.pixels.levels import LevelMap, level_map
from unskew.pixels.memory import StridedImage
from unskew.pixels.pairs import PairResampler
from unskew.recipe.plan import Box, Resample, Stage
from unskew.recipe.sizes import Size
from unskew.recipe.steps import SubtractImage
from unskew.recipe.tables import tables
from unskew.recipe.values import Array, Values

Painter = Callable[[Array, Array], None]

_BLOCK_PIXELS = 8192


class StageRunner:
    """Holds no state between calls, so threads can share it."""

    def __init__(self, stage: Stage) -> None:
        self._window, self._content = stage.window.slices, stage.content.slices
        self._paint = _painter(stage.window.size, stage.resample, stage.values)
        self._stage, self._margins = stage, _margins(stage)
        self._colour = stage.fill(np.empty(0)) if stage.fill and stage.fill.colour else None

    def new_canvas(self) -> Array:
        end = self._stage.values.end
        return np.empty((*self._stage.canvas, end.channels), end.dtype)

    def __call__(self, picture: Array, decoded: Array, canvas: Array) -> None:
        """All three are [row, column, channel], with any strides."""
        self._paint(picture[self._window], canvas[self._content])
        if fill := self._stage.fill:
            colour = fill(decoded) if self._colour is None else self._colour
            if canvas.strides[2] == canvas.itemsize:
                # Interleaved, a whole row copies far quicker than three numbers broadcast.
                colour = np.tile(colour, (canvas.shape[1], 1))
            for rows, columns in self._margins:
                canvas[rows, columns] = colour[columns] if colour.ndim > 1 else colour


def _margins(stage: Stage) -> list[tuple[slice, slice]]:
    (top, left, height, width), canvas = stage.content, stage.canvas
    boxes = (
        Box(0, 0, top, canvas.width),
        Box(top, 0, height, left),
        Box(top, left + width, height, canvas.width - left - width),
        Box(top + height, 0, canvas.height - top - height, canvas.width),
    )
    return [box.slices for box in boxes if min(box.size) > 0]


def _painter(size: Size, resample: Resample | None, values: Values) -> Painter:
    """The quickest way from a window of that size to the stage's content."""
    if resample is None:
        if values.start.dtype != "uint8" or values.sources is None:
            return partial(_map_values, values)
        resample = Resample("pillow_nearest", size, size, Box.of(size), "uint8", vertical_first=False)
    taps, dtype = tables(resample), resample.dtype
    if taps.arithmetic == "fixed":
        return _byte_painter(FixedResampler(taps), values)
    if taps.arithmetic == "pairs":
        return _byte_painter(PairResampler(taps, size), values)
    finish = _painter(resample.part.size, None, values)
    return lambda window, out: finish(resample_floats(window, taps, dtype), out)


def _byte_painter(resampler: Callable[[StridedImage, LevelMap, Array], None], values: Values) -> Painter:
    if levels := level_map(values):
        return lambda window, out: resampler(StridedImage.of(window), levels, out)
    resize = _byte_painter(resampler, Values(values.start))

    def paint(window: Array, out: Array) -> None:
        resized = np.empty((values.start.channels, *out.shape[:2]), np.uint8).transpose(1, 2, 0)
        resize(window, resized)
        _map_values(values, resized, out)

    return paint


def _map_values(values: Values, window: Array, out: Array) -> None:
    """A few rows at a time, so that NumPy's intermediate arrays stay in the cache and cost no page faults."""
    height, width, _ = window.shape
    whole = any(isinstance(step, SubtractImage) for step in values.steps)
    rows = height if whole else max(1, _BLOCK_PIXELS // width)
    for top in range(0, height, rows):
        block = values(window[top : top + rows])
        for channel in range(block.shape[2]):
            out[top : top + rows, :, channel] = block[..., channel]
