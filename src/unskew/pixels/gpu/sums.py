"""The arithmetics of `recipe/tables.py` in Triton. Each gives three channels of a block of pixels.

`y` is a column and `x` a row of output positions, which the caller has kept inside the content.
"""
# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"

from typing import Any, NamedTuple

import triton
import triton.language as tl


class Window(NamedTuple):
    """A pointer to the first pixel, and strides in elements."""

    corner: Any
    row: Any
    pixel: Any
    channel: Any


class AxisTaps(NamedTuple):
    """`first` points to [output], and `weights` to [tap, output]."""

    first: Any
    weights: Any
    span: Any
    bits: Any
    old: Any  # the window's length
    new: Any  # the content's
    start: Any  # of the content on the canvas
    canvas: Any
    stride: Any  # of the canvas, in elements
    origin: Any  # of the window in the picture


@triton.jit
def _flat(block):
    """Loads and stores are flat, so that neighbouring threads take neighbouring columns.

    Given a block of addresses that it knows nothing about, Triton 3.6 would give them neighbouring rows.
    """
    return tl.reshape(block, (block.shape[0] * block.shape[1],))


@triton.jit
def load(at, wanted=None):
    return tl.reshape(tl.load(_flat(at), None if wanted is None else _flat(wanted)), at.shape)


@triton.jit
def store(at, value, wanted=None):
    tl.store(_flat(at), _flat(tl.broadcast_to(value, at.shape)), None if wanted is None else _flat(wanted))


@triton.jit
def _pixel(at, channel, wanted=None):
    return load(at, wanted), load(at + channel, wanted), load(at + 2 * channel, wanted)


@triton.jit
def _add(sums, weight, values):
    return sums[0] + weight * values[0], sums[1] + weight * values[1], sums[2] + weight * values[2]


@triton.jit
def _three(value, y, x, dtype: tl.constexpr):
    block = tl.full((y.shape[0], x.shape[1]), 0, dtype) + value
    return block, block, block


@triton.jit
def _byte(word, index: tl.constexpr):
    return (word >> (8 * index)) & 255


@triton.jit
def _levels(sums, bits):
    return _clip(sums[0] >> bits, 255), _clip(sums[1] >> bits, 255), _clip(sums[2] >> bits, 255)


@triton.jit
def _clip(value, most):
    return tl.minimum(tl.maximum(value, 0), most)


@triton.jit
def _weight(axis, tap, outputs):
    """0 past the last tap."""
    return tl.load(axis.weights + (tap * axis.new + outputs), tap < axis.span, 0)


@triton.jit
def _joined(low, high, shift):
    """The four bytes that begin `shift` bits into a word."""
    return (((high.to(tl.uint64) << 32) | low.to(tl.uint64)) >> shift.to(tl.uint64)).to(tl.int32)


@triton.jit
def _across_words(sums, at, columns, x):
    """Packed RGB as aligned words, three for every four taps: a third of the loads that bytes take."""
    address = at.to(tl.int64)
    shift = (address.to(tl.int32) & 3) * 8
    words = (address & -4).to(tl.pointer_type(tl.uint32))
    last = load(words)
    for tap in range(0, columns.span, 4):
        one, two, three = load(words + 1), load(words + 2), load(words + 3)
        a, b, c = _joined(last, one, shift), _joined(one, two, shift), _joined(two, three, shift)
        sums = _add(sums, _weight(columns, tap, x), (_byte(a, 0), _byte(a, 1), _byte(a, 2)))
        sums = _add(sums, _weight(columns, tap + 1, x), (_byte(a, 3), _byte(b, 0), _byte(b, 1)))
        sums = _add(sums, _weight(columns, tap + 2, x), (_byte(b, 2), _byte(b, 3), _byte(c, 0)))
        sums = _add(sums, _weight(columns, tap + 3, x), (_byte(c, 1), _byte(c, 2), _byte(c, 3)))
        words += 3
        last = three
    return sums


@triton.jit
def fixed_across(window, rows, columns, top, bottom, x, rightmost, scratch, ROWS: tl.constexpr):
    """The first pass, over the window's rows `top` to `bottom`. A pixel becomes one word of `scratch`.

    `rightmost` is the largest of `x`.
    """
    down, lane = tl.arange(0, ROWS)[:, None], tl.arange(0, x.shape[1])[None, :]
    starts = window.corner + tl.load(columns.first + x) * window.pixel
    # Words reach beyond their taps, so rows at the window's two ends in memory are read as bytes.
    packed = (window.pixel == 3) & (window.channel == 1)
    reach = 3 * (tl.load(columns.first + rightmost) + (columns.span + 3) // 4 * 4 - columns.old) + 4
    aligned = (window.corner.to(tl.int64) & 3) == 0
    for row in range(top, bottom, ROWS):
        at = starts + tl.minimum(row + down, bottom - 1) * window.row
        sums = _three((1 << columns.bits) >> 1, down, x, tl.int32)
        below = rows.old - tl.minimum(row + ROWS, bottom)
        if packed & (aligned | (row * window.row >= 3)) & (below * window.row >= reach):
            sums = _across_words(sums, at, columns, x)
        else:
            for tap in range(columns.span):
                sums = _add(sums, _weight(columns, tap, x), _pixel(at + tap * window.pixel, window.channel))
        red, green, blue = _levels(sums, columns.bits)
        store(scratch + ((row - top + down) * x.shape[1] + lane), red | (green << 8) | (blue << 16))


@triton.jit
def fixed_down(scratch, rows, top, y, x):
    """The second pass, over what `fixed_across` left."""
    at = scratch + ((tl.load(rows.first + y) - top) * x.shape[1] + tl.arange(0, x.shape[1])[None, :])
    weights = rows.weights + y
    sums = _three((1 << rows.bits) >> 1, y, x, tl.int32)
    for _ in range(rows.span):
        word = load(at)
        sums = _add(sums, tl.load(weights), (_byte(word, 0), _byte(word, 1), _byte(word, 2)))
        at += x.shape[1]
        weights += rows.new
    return _levels(sums, rows.bits)


@triton.jit
def pairs(window, rows, columns, y, x):
    """Pixels of weight 0 are not read, which spares nearest filters and whole ratios three loads in four."""
    top, left = tl.load(rows.first + y), tl.load(columns.first + x)
    red, green, blue = _three(2, y, x, tl.int32)
    for i in tl.static_range(2):
        line = window.corner + _clip(top + i, rows.old - 1) * window.row
        share = tl.load(rows.weights + (i * rows.new + y))
        sums = _three(0, y, x, tl.int32)
        for j in tl.static_range(2):
            weight = tl.load(columns.weights + (j * columns.new + x))
            at = line + _clip(left + j, columns.old - 1) * window.pixel
            sums = _add(sums, weight, _pixel(at, window.channel, (share != 0) & (weight != 0)))
        red += (share * (sums[0] >> 4)) >> 16
        green += (share * (sums[1] >> 4)) >> 16
        blue += (share * (sums[2] >> 4)) >> 16
    return red >> 2, green >> 2, blue >> 2


@triton.jit
def _half_up(value, most):
    return _clip(tl.floor(value + 0.5), most)


@triton.jit
def _half_even(value, most):
    """Past 2 ** mantissa a float holds only whole numbers."""
    large = tl.full((), 1 << value.dtype.fp_mantissa_width, value.dtype)
    return _clip(value, most) + large - large


@triton.jit
def floats(window, rows, columns, y, x, MOST: tl.constexpr, STEPWISE: tl.constexpr):
    """Down and then across, as the CPU sums. Results are rounded and clipped to `MOST`, unless that is 0."""
    real: tl.constexpr = rows.weights.dtype.element_ty
    corner = window.corner + tl.load(rows.first + y) * window.row + tl.load(columns.first + x) * window.pixel
    sums = _three(0, y, x, real)
    for j in range(columns.span):
        line = _three(0, y, x, real)
        for i in range(rows.span):
            red, green, blue = _pixel(corner + (i * window.row + j * window.pixel), window.channel)
            line = _add(line, _weight(rows, i, y), (red.to(real), green.to(real), blue.to(real)))
        if STEPWISE:
            line = _half_up(line[0], MOST), _half_up(line[1], MOST), _half_up(line[2], MOST)
        sums = _add(sums, _weight(columns, j, x), line)
    if STEPWISE:
        sums = _half_up(sums[0], MOST), _half_up(sums[1], MOST), _half_up(sums[2], MOST)
    elif MOST:
        sums = _half_even(sums[0], MOST), _half_even(sums[1], MOST), _half_even(sums[2], MOST)
    return sums
