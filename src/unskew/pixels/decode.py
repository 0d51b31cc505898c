"""From a file, bytes, a Pillow image or an array to pixels, as the recipe's loader would have made them."""

import os
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from unskew.errors import UnskewError
from unskew.pixels.files import IMAGE_SUFFIXES, check_size, opened, orientation
from unskew.recipe.sizes import Size
from unskew.recipe.steps import Decode
from unskew.recipe.values import Array

__all__ = ["IMAGE_SUFFIXES", "Source", "decode", "decodes_differently", "image_size", "source_name"]

Source = str | os.PathLike[str] | bytes | Image.Image | np.ndarray[Any, Any]

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)
_WIDE_MODES = {"I": "32-bit or signed integers", "F": "floating-point numbers"}


def decode(source: Source, how: Decode) -> Array:
    """HxWx3 RGB uint8, or HxWx1 uint16 if `how.depth` is "keep".

    The result may be a view with any strides, of the caller's own array too. Copy it before changing it.
    """
    if isinstance(source, np.ndarray):
        return _from_array(_checked(source), how)
    try:
        with opened(_known(source)) as image:
            return _from_image(image, how, opened_here=image is not source)
    except UnskewError as error:
        raise UnskewError(error.cause, source_name(source)) from error.__cause__


def decodes_differently(source: Source, first: Decode, second: Decode) -> bool:
    """Whether two ways of decoding give other pixels. Only a file whose header allows that is decoded."""
    try:
        with opened(_known(source)) as image:
            if image.mode in ("RGB", "L") and "transparency" not in image.info and orientation(image) == 1:
                return False
    except UnskewError:
        return False  # neither can read it
    try:
        return not np.array_equal(decode(source, first), decode(source, second))
    except UnskewError:
        return True


def image_size(source: Source, how: Decode) -> Size:
    """The size that `decode` gives, from the header alone."""
    if isinstance(source, np.ndarray):
        return Size(*_checked(source).shape[:2])
    try:
        with opened(_known(source)) as image:
            size = Size(image.height, image.width)
            turned = (how.exif == "apply" or _turns_on_loading(image)) and orientation(image) in _SIDEWAYS
            if turned and _turns_on_loading(image):
                # Some versions of Pillow report the stored size until then, and some the upright one.
                tags = image.getexif()
                size = Size(tags[ExifTags.Base.ImageLength], tags[ExifTags.Base.ImageWidth])
            return Size(size.width, size.height) if turned else size
    except UnskewError as error:
        raise UnskewError(error.cause, source_name(source)) from error.__cause__


def source_name(source: Source) -> str | None:
    """The file that an image came from, if that is known."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "filename", None)
    return os.fsdecode(name) if name else None


def _known(source: object) -> str | os.PathLike[str] | bytes | Image.Image:
    if isinstance(source, str | os.PathLike | bytes | Image.Image):
        return source
    raise UnskewError(f"an image is a path, bytes, a Pillow image or a NumPy array, not a {type(source).__name__}")


def _turns_on_loading(image: Image.Image) -> bool:
    return image.format == "TIFF" and bool(getattr(image, "tile", None))


def _from_image(image: Image.Image, how: Decode, opened_here: bool) -> Array:
    if image.mode in _WIDE_MODES:
        raise UnskewError(
            f"the pixels are {_WIDE_MODES[image.mode]}, which image loaders clip to 0..255. "
            "Scale them and save the image with 8 or 16 unsigned bits."
        )
    if opened_here and image.format == "JPEG" and image.mode == "RGB" and _is_upright(image, how):
        return _at_depth(_load_in_place(image), how)
    multiplied = how.alpha == "opencv" and image.format == "TIFF"
    image.load()
    if not _is_upright(image, how):
        image = image.transpose(_UPRIGHT[orientation(image)])
    if image.mode.startswith("I;16"):
        return _at_depth(np.asarray(image).astype(np.uint16, copy=False)[..., None], how)
    if (how.alpha in ("white", "black") or multiplied) and image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white" if how.alpha == "white" else "black")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    if image.mode not in ("L", "RGB", "RGBA", "RGBX"):
        image = image.convert("RGB")
    return _at_depth(np.atleast_3d(np.asarray(image))[..., :3], how)


def _is_upright(image: Image.Image, how: Decode) -> bool:
    return how.exif == "ignore" or orientation(image) == 1


def _load_in_place(image: Image.Image) -> Array:
    """Have Pillow decode into an array of its own four-byte layout, which saves copying the pixels twice."""
    pixels = np.zeros((image.height, image.width, 4), np.uint8)
    image.im = memory = Image.frombuffer("RGBX", image.size, pixels, "raw", "RGBX", 0, 1).im
    image.load()
    # Pillow before 11 puts memory of its own in its place.
    return pixels[..., :3] if image.im is memory else np.asarray(image)


def _checked(array: Array) -> Array:
    pixels = array[..., None] if array.ndim == 2 else array
    channels = {"B": (1, 3, 4), "H": (1,)}.get(array.dtype.char, ())
    if pixels.ndim != 3 or pixels.shape[2] not in channels:
        planar = array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] > 4
        raise UnskewError(
            "an image array is uint8 of shape HxWx3 (RGB), HxWx4 (RGBA) or HxW (grey), or uint16 of shape "
            f"HxW, not {array.dtype} of shape {array.shape}."
            + (" Move the channels last with .transpose(1, 2, 0)." if planar else "")
            + (" Pass the pixels from before any scaling." if array.dtype.kind == "f" else "")
        )
    check_size(Size(*pixels.shape[:2]))
    return np.asarray(pixels)


def _from_array(pixels: Array, how: Decode) -> Array:
    if pixels.shape[2] == 4:
        return _from_image(Image.fromarray(pixels), how, opened_here=False)
    return _at_depth(pixels, how)


def _at_depth(pixels: Array, how: Decode) -> Array:
    """Grey or RGB pixels of 8 or 16 bits, as the channels and the type that the recipe starts from."""
    if pixels.itemsize == 2:
        if how.depth == "keep":
            return pixels.astype(np.uint16, copy=False)
        if how.depth == "clip":
            raise UnskewError(
                "the image is 16-bit grey, and the recipe's loader clips every value above 255 to white. "
                "Convert it to 8 bits, or set the recipe's decode depth to 'high_byte' or 'keep'."
            )
        pixels = (pixels >> 8).astype(np.uint8)
    elif how.depth == "keep":
        raise UnskewError("the recipe takes 16-bit grey images, and this one is 8-bit or in colour")
    return pixels if pixels.shape[2] == 3 else np.broadcast_to(pixels, (*pixels.shape[:2], 3))
