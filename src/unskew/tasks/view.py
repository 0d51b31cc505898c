"""The way from a model's input back to the image."""

from dataclasses import dataclass

from unskew.recipe.plan import Plan
from unskew.recipe.sizes import Size
from unskew.recipe.values import Array


@dataclass(frozen=True)
class View:
    """How one image became a tensor.

    DeepStream filters boxes in the pixels of its `frame`: the image itself, or what the `muxer` made of it, or the
    frame that the image was cut from.
    """

    plan: Plan
    frame: Size
    muxer: Plan | None = None

    def source_to_frame(self, xyxy: Array) -> Array:
        return self.muxer.to_tensor(xyxy) if self.muxer else xyxy

    def frame_to_source(self, xyxy: Array) -> Array:
        return self.muxer.to_source(xyxy) if self.muxer else xyxy
