"""A tensor as a picture again: what the model sees."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageChops

from unskew.recipe.facets import Facets
from unskew.recipe.values import Array, cast

_QUALITY = 92


def as_picture(tensor: Array, facets: Facets) -> Image.Image:
    """Undo the layout, normalisation and channel order of `facets`. Another recipe's tensor then looks wrong."""
    values = np.moveaxis(tensor, 0, -1) if facets.output.layout == "CHW" else tensor
    pixels = values / np.array(facets.in_order(facets.scale)) + facets.in_order(facets.mean)
    if facets.mean_image:
        pixels += np.frombuffer(facets.mean_image.pixels, np.uint8).reshape(pixels.shape)
    pixels = cast(pixels * (255 / facets.levels), "uint8")
    if facets.order == "GRAY":
        return Image.fromarray(pixels[..., 0]).convert("RGB")
    return Image.fromarray(pixels[..., ::-1] if facets.order == "BGR" else pixels)


def residual_picture(real: Array, nearest: Array, facets: Facets) -> Image.Image:
    """Side by side: a tensor, the nearest recipe's, and their difference made four times as strong."""
    pictures = [as_picture(np.nan_to_num(tensor), facets) for tensor in (real, nearest)]
    pictures.append(ImageChops.difference(*pictures).point(lambda level: min(255, 4 * level)))
    width = max(picture.width for picture in pictures) + 8
    sheet = Image.new("RGB", (3 * width - 8, max(picture.height for picture in pictures)), "white")
    for at, picture in enumerate(pictures):
        sheet.paste(picture, (at * width, 0))
    return sheet


def save_picture(picture: Image.Image, path: Path, software: str) -> None:
    """In the format of the suffix, with `software` in the EXIF tag of that name."""
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = software
    picture.save(path, exif=exif, quality=None if path.suffix.lower() in (".tif", ".tiff") else _QUALITY)
