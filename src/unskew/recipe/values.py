"""The value map: the one definition of what colour, cast and normalise steps do to numbers."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unskew.errors import UnskewError
from unskew.recipe.steps import Cast, Colour, Dtype, Layout, Normalize, Pixels, SubtractImage, ValueStep

Array = NDArray[Any]

ROUNDING = 1.05  # levels: what one rounding to 8 bits, done another way, can change
LUMA = (0.299, 0.587, 0.114)
FIXED_LUMA = {"pillow": ((19595, 38470, 7471), 16), "opencv": ((9798, 19235, 3735), 15)}


@dataclass(frozen=True)
class Values:
    """Steps that change values and move nothing. Call it on an array whose last axis is the channels."""

    start: Pixels
    steps: tuple[ValueStep, ...] = ()

    @cached_property
    def end(self) -> Pixels:
        return reduce(Pixels.after, self.steps, self.start)

    @cached_property
    def sources(self) -> tuple[int, ...] | None:
        """The input channel that alone decides each output channel, or None if more goes into one."""
        pixels, sources = self.start, tuple(range(self.start.channels))
        for step in self.steps:
            if isinstance(step, SubtractImage):
                return None
            if isinstance(step, Colour) and step.order != pixels.order:
                if step.order == "GRAY":
                    return None
                sources = sources * 3 if pixels.order == "GRAY" else sources[::-1]
            pixels = pixels.after(step)
        return sources

    def then(self, step: ValueStep) -> "Values":
        return Values(self.start, (*self.steps, step))

    def __call__(self, array: Array) -> Array:
        pixels = self.start
        array = cast(array, pixels.dtype)
        for step in self.steps:
            array = _apply(step, array, pixels)
            pixels = pixels.after(step)
        return array


def cast(array: Array, dtype: Dtype) -> Array:
    if array.dtype != dtype and dtype.startswith("uint"):
        whole = np.rint(array) if array.dtype.kind == "f" else array.astype(np.int64)
        array = np.clip(whole, 0, np.iinfo(dtype).max)
    return array.astype(dtype, copy=False)


def _apply(step: ValueStep, array: Array, pixels: Pixels) -> Array:
    if isinstance(step, Colour):
        return _recolour(step, array, pixels)
    array = cast(array, pixels.after(step).dtype)
    if isinstance(step, Cast):
        return array
    if isinstance(step, Normalize):
        mean, std, scale = (np.array(values, array.dtype) for values in (step.mean, step.std, step.scale))
        normalized: Array = (array - mean) / std * scale
        return normalized
    if array.shape[:2] != step.size:
        raise UnskewError(f"the mean image is {step.size}, and the picture {array.shape[0]}x{array.shape[1]}")
    return array - np.frombuffer(step.pixels, np.uint8).reshape(array.shape)


def _recolour(step: Colour, array: Array, pixels: Pixels) -> Array:
    if step.order == pixels.order:
        return array
    if pixels.order == "GRAY":
        return np.repeat(array, 3, axis=-1)
    if step.order != "GRAY":
        return array[..., ::-1]
    rgb = array if pixels.order == "RGB" else array[..., ::-1]
    if pixels.integer:
        weights, bits = FIXED_LUMA[step.luma]
        grey = (rgb @ np.array(weights, np.uint32) + (1 << bits - 1)) >> bits
    else:
        grey = rgb @ np.array(LUMA, array.dtype)
    return np.asarray(grey, array.dtype)[..., None]


def layout_of(tensor: Array) -> Layout:
    """Of one image's tensor, told by its shape."""
    return "CHW" if tensor.shape[0] <= 3 else "HWC"
