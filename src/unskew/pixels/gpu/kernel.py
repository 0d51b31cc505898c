"""The one kernel: it resamples, maps values and pads, for any number of pictures of any sizes.

A program paints tiles of `band` rows by `COLUMNS` columns of a canvas, `ROWS` rows at a time. `passes.py` writes
the table that it reads. Addresses come as integers, because each picture of a list lies somewhere else.
"""
# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator, assignment"

import triton
import triton.language as tl

from unskew.pixels.gpu.sums import AxisTaps, Window, fixed_across, fixed_down, floats, load, pairs, store

# A table begins with two axes and then these, as int32.
_AXIS = tl.constexpr(len(AxisTaps._fields))
_TRANSPOSED, _CHANNEL_STRIDE, _VALUES = (tl.constexpr(2 * len(AxisTaps._fields) + index) for index in range(3))
_JOB = tl.constexpr(7)
_INTEGERS = "jobs source row pixel channel out table fill source_step out_step scratch slot band across down count"


@triton.jit
def _axis(table, fields, WEIGHT: tl.constexpr):
    return AxisTaps(
        (table + tl.load(fields)).to(tl.pointer_type(tl.int32)),
        (table + tl.load(fields + 1)).to(tl.pointer_type(WEIGHT)),
        tl.load(fields + 2),
        tl.load(fields + 3),
        tl.load(fields + 4),
        tl.load(fields + 5),
        tl.load(fields + 6),
        tl.load(fields + 7),
        tl.load(fields + 8),
        tl.load(fields + 9),
    )


@triton.jit
def _in_content(axis, position):
    """The nearest position in the content to one on the canvas."""
    return tl.minimum(tl.maximum(position - axis.start, 0), axis.new - 1)


@triton.jit
def _value(pixel, values, channel: tl.constexpr, ROUNDS: tl.constexpr, OUT: tl.constexpr):
    """Levels are looked up, and floats go through rounds of (x - mean) / std * scale."""
    if ROUNDS is None:
        pixel = load(values.to(tl.pointer_type(OUT)) + channel * 256 + pixel.to(tl.uint32))
    else:
        numbers = values.to(tl.pointer_type(tl.float32)) + channel * ROUNDS * 3
        for at in tl.static_range(0, ROUNDS * 3, 3):
            pixel = tl.div_rn(pixel - tl.load(numbers + at), tl.load(numbers + at + 1)) * tl.load(numbers + at + 2)
    return pixel.to(OUT)


@triton.jit(do_not_specialize=_INTEGERS.split())
def paint(
    jobs: tl.int64,
    source: tl.int64,
    row: tl.int64,
    pixel: tl.int64,
    channel: tl.int64,
    out: tl.int64,
    table: tl.int64,
    fill: tl.int64,
    source_step: tl.int64,
    out_step: tl.int64,
    scratch: tl.int64,
    slot: tl.int64,
    band: tl.int32,
    across: tl.int32,
    down: tl.int32,
    count: tl.int32,
    ARITHMETIC: tl.constexpr,
    SOURCE: tl.constexpr,
    WEIGHT: tl.constexpr,
    MOST: tl.constexpr,
    ROUNDS: tl.constexpr,
    PLANES: tl.constexpr,
    OUT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """`jobs` has `source` to `fill` for each picture. If it is 0, the pictures are alike and lie a step apart.

    Each program has `slot` words of `scratch`. `PLANES` is the resampled channel that feeds each of the canvas's.
    """
    words = scratch.to(tl.int64).to(tl.pointer_type(tl.int32)) + tl.program_id(0) * slot.to(tl.int64)
    for tile in range(tl.program_id(0), count * down * across, tl.num_programs(0)):
        image = tl.cast(tile // (down * across), tl.int64)
        picture = Window(source + image * source_step, row.to(tl.int64), pixel.to(tl.int64), channel.to(tl.int64))
        canvas, numbers, colour = out + image * out_step, table.to(tl.int64), fill.to(tl.int64)
        if jobs != 0:
            job = jobs.to(tl.int64).to(tl.pointer_type(tl.int64)) + image * _JOB
            picture = Window(tl.load(job), tl.load(job + 1), tl.load(job + 2), tl.load(job + 3))
            canvas, numbers, colour = tl.load(job + 4), tl.load(job + 5), tl.load(job + 6)

        header = numbers.to(tl.pointer_type(tl.int32))
        rows, columns = _axis(numbers, header, WEIGHT), _axis(numbers, header + _AXIS, WEIGHT)
        transposed, plane = tl.load(header + _TRANSPOSED) != 0, tl.load(header + _CHANNEL_STRIDE)
        values = numbers + tl.load(header + _VALUES)
        row_stride = tl.where(transposed, picture.pixel, picture.row)
        pixel_stride = tl.where(transposed, picture.row, picture.pixel)
        corner = picture.corner.to(tl.pointer_type(SOURCE)) + rows.origin * row_stride + columns.origin * pixel_stride
        window = Window(corner, row_stride, pixel_stride, picture.channel)

        top, left = tile // across % down * band, tile % across * COLUMNS
        bottom = tl.where(left < columns.canvas, tl.minimum(top + band, rows.canvas), top)
        x = left + tl.arange(0, COLUMNS)[None, :]
        inner_x = _in_content(columns, x)
        painted = (top < bottom) & (top < rows.start + rows.new) & (bottom > rows.start)
        painted &= (left < columns.start + columns.new) & (left + COLUMNS > columns.start)
        if ARITHMETIC == "fixed":
            first = tl.load(rows.first + _in_content(rows, top))
            if painted:
                stop = tl.load(rows.first + _in_content(rows, bottom - 1)) + rows.span
                rightmost = _in_content(columns, left + COLUMNS - 1)
                tl.debug_barrier()  # the last tile's words have been read
                fixed_across(window, rows, columns, first, stop, inner_x, rightmost, words, ROWS)
                tl.debug_barrier()

        for block in range(top, bottom, ROWS):
            y = block + tl.arange(0, ROWS)[:, None]
            inner_y = _in_content(rows, tl.minimum(y, bottom - 1))
            at = canvas.to(tl.pointer_type(OUT)) + (y * rows.stride + x * columns.stride)
            content = (y < bottom) & (inner_y == y - rows.start) & (inner_x == x - columns.start)
            if painted:
                if ARITHMETIC == "fixed":
                    pixels = fixed_down(words, rows, first, inner_y, inner_x)
                elif ARITHMETIC == "pairs":
                    pixels = pairs(window, rows, columns, inner_y, inner_x)
                else:
                    pixels = floats(window, rows, columns, inner_y, inner_x, MOST, ARITHMETIC == "stepwise")
                results = ()  # all before any store, which a load would have to wait for
                for index in tl.static_range(len(PLANES)):
                    results += (_value(pixels[PLANES[index]], values, index, ROUNDS, OUT),)
                for index in tl.static_range(len(PLANES)):
                    store(at + index * plane, results[index], content)
            if colour != 0:
                margin = (y < bottom) & (x < columns.canvas) & ~content
                for index in tl.static_range(len(PLANES)):
                    store(at + index * plane, tl.load(colour.to(tl.pointer_type(OUT)) + index), margin)
