"""A model's inputs and outputs, whatever runs it."""

from dataclasses import dataclass
from typing import NamedTuple

from unskew.recipe.sizes import Size
from unskew.recipe.steps import Layout

LEVELS = 127  # INT8 is symmetric, so a tensor's range is this many times its scale

KEEPS_VALUES = frozenset(
    [
        "Cast",
        "DequantizeLinear",
        "Flatten",
        "Identity",
        "QuantizeLinear",
        "Reshape",
        "Squeeze",
        "Transpose",
        "Unsqueeze",
    ]
)


class Tensor(NamedTuple):
    name: str
    shape: tuple[int | None, ...]  # None where a length is free
    dtype: str
    producer: str | None = None  # the last operator that changed its values, where the graph can be seen
    unit_range: bool | None = None  # whether its values stay within 0 to 1, where the graph shows that
    pixel_boxes: bool = False  # whether it comes from an NMS plugin that is set for pixels and not for fractions

    def __str__(self) -> str:
        return f"{self.name} [{', '.join(str(length or '?') for length in self.shape)}]"


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    @property
    def image(self) -> Tensor:
        """The input that takes the picture."""
        return max(self.inputs, key=lambda tensor: len(tensor.shape) == 4)

    @property
    def layout(self) -> Layout | None:
        """Told by which end has one or three channels."""
        shape = self.image.shape[-3:]
        if len(shape) < 3:
            return None
        return "CHW" if shape[0] in (1, 3) else "HWC" if shape[2] in (1, 3) else None

    @property
    def channels(self) -> int | None:
        return self.layout and self.image.shape[-3 if self.layout == "CHW" else -1]

    @property
    def size(self) -> Size | None:
        """The input's height and width, if both are fixed."""
        if self.layout is None:
            return None
        height, width = self.image.shape[-2:] if self.layout == "CHW" else self.image.shape[-3:-1]
        return Size(height, width) if height and width else None
