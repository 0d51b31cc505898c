"""Predictions drawn on their image."""

import colorsys
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from unskew.recipe.values import Array
from unskew.tasks.predictions import Prediction

_GOLDEN_ANGLE = 0.381966  # keeps the hues of neighbouring classes apart
_MASK_OPACITY = 128
_MOST_LINES = 8
_LONGEST_LABEL = 40

Colour = tuple[int, int, int]


def draw(pixels: Array, predictions: Sequence[Prediction]) -> Image.Image:
    """Boxes with their captions, masks as tints, and whatever has no box as a list in the corner."""
    grey = pixels.dtype == np.uint16
    image = Image.fromarray((pixels[..., 0] >> 8).astype(np.uint8) if grey else pixels).convert("RGB")
    for prediction in predictions:
        if prediction.mask is not None and prediction.mask.shape == pixels.shape[:2]:
            image.paste(_colour(prediction), mask=Image.fromarray(prediction.mask.astype(np.uint8) * _MASK_OPACITY))
    pen, size = ImageDraw.Draw(image), max(11, min(image.size) // 40)
    for prediction in reversed(list(_boxed(predictions))):  # the best ends on top
        x1, y1, x2, y2 = np.clip(prediction.box or (), 0, image.size * 2).tolist()
        pen.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=_colour(prediction), width=max(2, size // 7))
        _captions(pen, (x1, max(0, y1 - _line_height(size))), [prediction, *_unboxed(prediction.children)], size)
    corner = [one for whole in _unboxed(predictions) for one in (whole, *_unboxed(whole.children))]
    _captions(pen, (0, 0), corner, size)
    return image


def _boxed(predictions: Sequence[Prediction]) -> Iterator[Prediction]:
    for prediction in predictions:
        if prediction.box is not None:
            yield prediction
        yield from _boxed(prediction.children)


def _unboxed(predictions: Sequence[Prediction]) -> list[Prediction]:
    return [prediction for prediction in predictions if prediction.box is None]


def _captions(pen: ImageDraw.ImageDraw, at: tuple[float, float], lines: Sequence[Prediction], size: int) -> None:
    font, height = _font(size), _line_height(size)
    for number, prediction in enumerate(lines[:_MOST_LINES]):
        value = prediction.caption or f"{prediction.score:.2f}"
        text = f" {' '.join(prediction.label.split())[:_LONGEST_LABEL]} {value} "
        width = pen.textlength(text, font)
        left, top = max(0, min(at[0], pen.im.size[0] - width)), at[1] + number * height
        pen.rectangle((left, top, left + width, top + height), _colour(prediction))
        pen.text((left, top), text, "black", font)


def _colour(prediction: Prediction) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb((0.25 + prediction.index * _GOLDEN_ANGLE) % 1, 0.6, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


def _line_height(size: int) -> int:
    return size * 4 // 3


@lru_cache(maxsize=32)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
