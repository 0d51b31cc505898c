"""A plan as C++: its tables, and a line for each operation on a picture. The operations are in parts.hpp."""

import numpy as np
from numpy.typing import ArrayLike

from unskew.errors import UnskewError
from unskew.export.code.cpp.literals import TYPES, block, numbers
from unskew.recipe.plan import Box, Fill, Plan, Resample, Stage
from unskew.recipe.steps import Cast, Colour, Normalize, Pixels, SubtractImage, ValueStep
from unskew.recipe.tables import tables
from unskew.recipe.taps import Taps
from unskew.recipe.values import FIXED_LUMA, LUMA, Values

_FRAME = "frame"  # the template defines it


class CppProgram:
    """`lines` lead from the frame to the picture called `result`, and use the constants in `tables`."""

    def __init__(self, plan: Plan, decoded: Pixels) -> None:
        self.tables: list[str] = []
        self.lines: list[str] = []
        self.result = _FRAME
        self._mean = f"mean_colour<{decoded.channels}>({_FRAME}, {numbers(plan.source)})"
        for stage in plan.stages:
            self.result = self._stage(self.result, stage)

    def _let(self, expression: str) -> str:
        name = f"x{len(self.lines) + 1}"
        self.lines.append(f"const auto {name} = {expression};")
        return name

    def _table(self, kind: str, role: str, value: str, brackets: str = "[]") -> str:
        name = f"{role}{len(self.tables) + 1}"
        self.tables.append(f"inline constexpr {kind} {name}{brackets} = {value};")
        return name

    def _stage(self, x: str, stage: Stage) -> str:
        if stage.window.top or stage.window.left:
            x = self._let(f"cropped({x}, {stage.window.top}, {stage.window.left})")
        if stage.resample:
            x = self._resample(x, stage.resample, stage.values.start.channels)
        x = self._values(x, stage.values)
        return self._let(f"padded({x}, {_box(stage.content)}, {self._fill(stage.fill)})") if stage.fill else x

    def _fill(self, fill: Fill) -> str:
        if fill.colour is None:
            return self._values(self._let(self._mean), fill.values)
        colour = fill(np.empty(0))
        return self._let(f"plain<{TYPES[colour.dtype.name]}>({_triple(colour, colour.dtype.name)})")

    def _resample(self, x: str, resample: Resample, channels: int) -> str:
        _refuse_half(resample.dtype)
        arithmetic, row_taps, column_taps, vertical_first = tables(resample)
        real = "float32" if resample.dtype in ("uint8", "float32") else "float64"
        weights = "int32" if arithmetic in ("fixed", "pairs") else real
        rows = self._taps("rows", row_taps, resample.old.height, weights)
        columns = self._taps("columns", column_taps, resample.old.width, weights)
        whole = Box.of(resample.part.size)

        def stored(picture: str, box: Box) -> str:
            return self._let(f"stored<{channels}>({picture}, {_box(box)})")

        if arithmetic == "pairs":
            return stored(f"blended({x}, {rows}, {columns})", whole)
        rule = f"{arithmetic}_sum"
        if vertical_first or arithmetic == "float":
            left, width = _reach(column_taps)
            x = stored(f"down({x}, {rows}, {rule})", whole._replace(left=left, width=width))
            x = stored(f"across({x}, {columns}, {rule})", whole)
        else:
            top, height = _reach(row_taps)
            x = stored(f"across({x}, {columns}, {rule})", whole._replace(top=top, height=height))
            x = stored(f"down({x}, {rows}, {rule})", whole)
        rounds = arithmetic == "float" and resample.dtype != real
        return self._let(f"converted<{TYPES[resample.dtype]}>({x})") if rounds else x

    def _taps(self, role: str, taps: Taps, old: int, dtype: str) -> str:
        kind = f"Taps<{TYPES[dtype]}, {len(taps.first)}, {taps.span}>"
        fields = f"{old - 1}, {taps.bits}, {block(taps.first)}, {block(taps.weights.astype(dtype))}"
        return self._table(kind, role, f"{{{fields}}}", brackets="")

    def _values(self, x: str, values: Values) -> str:
        """From 8-bit pixels on, steps that treat each channel alone become one table."""
        pixels, steps = values.start, values.steps
        while steps:
            runs = (Values(pixels, steps[:count]) for count in range(len(steps), 0, -1) if pixels.dtype == "uint8")
            run = next((one for one in runs if one.sources), Values(pixels, steps[:1]))
            if run.sources and (pixels.dtype == "uint8" or isinstance(steps[0], Colour)):
                x = self._by_channel(x, run, run.sources)
            else:
                x = self._let(self._arithmetic(x, steps[0], pixels))
            pixels, steps = run.end, steps[len(run.steps) :]
        return x

    def _by_channel(self, x: str, values: Values, sources: tuple[int, ...]) -> str:
        if sources != tuple(range(len(sources))):
            x = self._let(f"reordered({x}, {_triple(sources, 'int32')})")
        if all(isinstance(step, Colour) for step in values.steps):
            return x
        levels = values(np.arange(256)[:, None].repeat(values.start.channels, axis=1))
        return self._let(f"looked_up({x}, {self._table(TYPES[values.end.dtype], 'levels', block(levels.T))})")

    def _arithmetic(self, x: str, step: ValueStep, pixels: Pixels) -> str:
        _refuse_half(pixels.dtype)
        dtype = pixels.after(step).dtype
        if isinstance(step, Cast):
            return f"as_half({x})" if dtype == "float16" else f"converted<{TYPES[dtype]}>({x})"
        if isinstance(step, Normalize):
            constants = ", ".join(_triple(one, dtype) for one in (step.mean, step.std, step.scale))
            return f"normalized<{TYPES[dtype]}>({x}, {constants})"
        if isinstance(step, SubtractImage):
            image = self._table(TYPES["uint8"], "mean_image", block(np.frombuffer(step.pixels, np.uint8)))
            return f"less_image<{TYPES[dtype]}>({x}, {image}, {step.size.width}, {pixels.channels})"
        order = -1 if pixels.order == "BGR" else 1
        if not pixels.integer:
            return f"float_grey<{TYPES[dtype]}>({x}, {_triple(LUMA[::order], dtype)})"
        weights, bits = FIXED_LUMA[step.luma]
        return f"fixed_grey({x}, {_triple(weights[::order], 'int32')}, {bits})"


def _refuse_half(dtype: str) -> None:
    if dtype == "float16":
        raise UnskewError("the recipe computes in float16, which C++17 lacks. Cast to it last, or use --to python.")


def _reach(taps: Taps) -> tuple[int, int]:
    """The first source index that the taps read, and how many."""
    return int(taps.first[0]), int(taps.first[-1] - taps.first[0]) + taps.span


def _box(box: Box) -> str:
    return f"Box{{{numbers(box)}}}"


def _triple(values: ArrayLike, dtype: str) -> str:
    return f"{{{numbers(np.broadcast_to(values, 3).astype(dtype))}}}"
