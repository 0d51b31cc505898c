"""Test pictures on which any fault of preprocessing shows."""

import numpy as np
from PIL import Image, ImageDraw

from unskew.formats.pipeline import Pipeline
from unskew.recipe.facets import COMMON_SIZES
from unskew.recipe.sizes import Size
from unskew.recipe.steps import Decode
from unskew.recipe.values import Array

_SHAPES = 12


def draw(size: Size, seed: int, how: Decode) -> Image.Image:
    """A picture that `how` can decode: 16-bit grey if it keeps the depth, and otherwise RGB."""
    image = _in_colour(size, seed)
    if how.depth != "keep":
        return image
    return Image.fromarray(np.asarray(image.convert("L"), np.uint16) << 8 | np.asarray(image)[..., 0])


def sample_pixels(pipeline: Pipeline, frame: Size | None = None) -> Array:
    """Something to run a model on, to see what it gives."""
    return np.asarray(draw(frame or pipeline.frame_size or COMMON_SIZES[0], 0, pipeline.recipe.decode))


def _in_colour(size: Size, seed: int) -> Image.Image:
    """Ramps tell the channels and the corners apart, thin lines the filters, and circles the aspect ratio."""
    random = np.random.default_rng(seed)
    rows, columns = np.indices(size)
    ramps = [columns * 255 // size.width, rows * 255 // size.height, np.where((rows + 2 * columns) % 7, 60, 220)]
    image = Image.fromarray(np.roll(np.dstack(ramps), seed, axis=2).astype(np.uint8))
    pen = ImageDraw.Draw(image)
    for shape in range(_SHAPES):
        top, left = (random.random(2) * size).tolist()
        side, colour = random.uniform(0.1, 0.4) * min(size), tuple(random.integers(0, 256, 3).tolist())
        (pen.ellipse if shape % 2 else pen.rectangle)((left - side, top - side, left, top), colour, "white")
    return image
