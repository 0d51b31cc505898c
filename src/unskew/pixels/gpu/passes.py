"""A plan as launches of the kernel, each with one table of all the numbers that it needs."""

from dataclasses import replace
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from unskew.pixels.gpu.sums import AxisTaps
from unskew.recipe.plan import Box, Plan, Resample, Stage
from unskew.recipe.sizes import Size
from unskew.recipe.steps import Cast, Colour, Dtype, Layout, Normalize, Pixels
from unskew.recipe.tables import Arithmetic, tables
from unskew.recipe.values import Array, Values

_HEADER_BYTES = 96


class Kind(NamedTuple):
    """What pictures must have in common to share a launch."""

    arithmetic: Arithmetic
    source: Pixels
    resampled: Dtype
    rounds: int | None  # of normalising; None where levels are looked up
    planes: tuple[int, ...]
    out: Dtype
    then: Values | None  # what the kernel cannot do, and torch does afterwards

    @property
    def weight(self) -> str:
        if self.arithmetic in ("fixed", "pairs"):
            return "int32"
        return "float64" if self.resampled in ("uint16", "float64") else "float32"


class Pass(NamedTuple):
    kind: Kind
    table: Array  # bytes
    canvas: Size
    tiled: Size  # the canvas as the kernel sees it, which may be transposed
    span: int  # n rows of it take at most `span + (n - 1) * stride` rows of the window
    stride: int
    colour: int | None  # where in the table a constant fill is
    mean: Values | None  # what a fill of the image's mean goes through


def passes(plan: Plan, decoded: Pixels) -> list[Pass]:
    """Canvases before the last are interleaved."""
    parts = [part for stage in plan.stages for part in _split(stage)]
    sources = [decoded, *((then or stage.values).end for stage, then in parts)]
    layouts: list[Layout] = ["HWC"] * len(parts)
    layouts[-1] = plan.layout
    return [_pass(*part, source, layout) for part, source, layout in zip(parts, sources, layouts, strict=False)]


def _split(stage: Stage) -> list[tuple[Stage, Values | None]]:
    """Values that the kernel lacks come between a pass that resamples and one that places."""
    values, size = stage.values, stage.content.size
    if _numbers(values) is not None:
        return [(stage, None)]
    resample = Stage(stage.window, stage.resample, Values(values.start), size, Box.of(size))
    return [(resample, values), (replace(stage, window=Box.of(size), resample=None, values=Values(values.end)), None)]


@lru_cache(maxsize=64)
def _numbers(values: Values) -> Array | None:
    """[channel, level] for 8-bit pixels, and otherwise [channel, round, (mean, std, scale)] in float32."""
    if values.sources is None:
        return None
    if values.start.dtype == "uint8":
        levels = np.arange(256, dtype=np.uint8).repeat(values.start.channels).reshape(1, 256, -1)
        return np.ascontiguousarray(values(levels)[0].T)
    pixels, rounds = values.start, []
    for index, step in enumerate(values.steps):
        rest = values.steps[index + 1 :]
        if isinstance(step, Normalize) and pixels.dtype == "float32":
            order = list(Values(pixels, rest).sources or ())
            rounds.append([np.resize(numbers, 3)[order] for numbers in (step.mean, step.std, step.scale)])
        elif not isinstance(step, Colour) and (rest or (pixels.dtype, step) != ("float32", Cast("float16"))):
            return None
        pixels = pixels.after(step)
    return np.array(rounds, np.float32).reshape(-1, 3, pixels.channels).transpose(2, 0, 1)


def _pass(stage: Stage, then: Values | None, source: Pixels, layout: Layout) -> Pass:
    values, size, fill = stage.values, stage.window.size, stage.fill
    taps = tables(stage.resample or Resample("opencv_nearest", size, size, Box.of(size), values.start.dtype, False))
    numbers, planes = _numbers(values), values.sources
    assert numbers is not None
    assert planes is not None
    rounds = numbers.shape[1] if numbers.ndim == 3 else None
    kind = Kind(taps.arithmetic, source, values.start.dtype, rounds, planes, values.end.dtype, then)

    colour = fill(np.empty(0)) if fill and fill.colour else np.empty(0)
    both = taps.rows, taps.columns
    arrays = [array for one in both for array in (one.first.astype(np.int32), one.weights.T.astype(kind.weight))]
    parts = [array.tobytes() + bytes(-array.nbytes % 8) for array in (*arrays, numbers, colour)]
    offsets = list(accumulate(map(len, parts), initial=_HEADER_BYTES))

    (height, width), channels = stage.canvas, len(planes)
    strides = (width, 1, height * width) if layout == "CHW" else (width * channels, channels, 1)
    axes = [
        AxisTaps(
            first=offsets[2 * index],
            weights=offsets[2 * index + 1],
            span=one.span,
            bits=one.bits,
            old=size[index],
            new=stage.content.size[index],
            start=stage.content[index],
            canvas=stage.canvas[index],
            stride=strides[index],
            origin=stage.window[index],
        )
        for index, one in enumerate(both)
    ]
    # Each arithmetic has one order of passes. The other order is the same work on the transposed picture.
    transposed = {"fixed": taps.vertical_first, "stepwise": not taps.vertical_first}.get(taps.arithmetic, False)
    rows, columns = axes[::-1] if transposed else axes
    header = np.array([*rows, *columns, transposed, strides[2], offsets[4]], np.int32).tobytes()
    first = both[transposed].first
    return Pass(
        kind,
        np.frombuffer(bytearray().join([header.ljust(_HEADER_BYTES), *parts]), np.uint8),
        stage.canvas,
        Size(rows.canvas, columns.canvas),
        rows.span,
        int((first[1:] - first[:-1]).max(initial=0)),
        offsets[5] if colour.size else None,
        fill.values if fill and not fill.colour else None,
    )
