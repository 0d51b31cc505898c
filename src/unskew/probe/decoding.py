"""How a function that reads files treats EXIF orientation, transparency and 16 bits."""

import io
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from unskew.pixels.decode import decode
from unskew.probe.observe import Observer
from unskew.probe.runner import Raised
from unskew.probe.synthetic_images import Probe, encoded, texture, transparent, upside_down
from unskew.recipe.sizes import Size
from unskew.recipe.steps import Decode
from unskew.recipe.values import Array


class _Trial(NamedTuple):
    files: str
    field: str
    options: tuple[Any, ...]
    file: bytes


@cache
def _trials(size: Size) -> list[_Trial]:
    pixels = texture(size).pixels
    clear = transparent(size)
    deep = Image.fromarray(pixels[..., 0].astype(np.uint16) * 257)
    return [
        _Trial("photos with an EXIF orientation", "exif", ("ignore", "apply"), upside_down(size)),
        _Trial("transparent files", "alpha", ("drop", "white", "black"), encoded(clear, "PNG", compress_level=0)),
        _Trial("", "alpha", ("opencv",), encoded(clear, "TIFF")),
        _Trial("16-bit files", "depth", ("high_byte", "clip"), encoded(deep, "PNG", compress_level=0)),
        _Trial("grey files", "exif", (), encoded(Image.fromarray(pixels[..., 0]), "PNG", compress_level=0)),
    ]


def measure_decoding(observer: Observer) -> tuple[Decode, list[str]]:
    """The decoding, and the kinds of file that none explains. Each is held against a plain file of its pixels."""
    how, unexplained = Decode(), []
    for files, field, options, file in _trials(observer.size):
        choices = [replace(how, **{field: option}) for option in options] or [how]
        try:
            seen = observer.picture(file)
            found = next((one for one in choices if _alike(seen, observer.picture(_plain(file, one)))), None)
            problem = "which it reads in a way that no recipe does"
        except Raised as error:
            found, problem = None, f"where it {error.cause.splitlines()[0]}"
        how = found or how
        if files and not found:
            unexplained.append(f"{files}, {problem}")
    return how, unexplained


def _alike(seen: Array, plain: Array) -> bool:
    """Compositing after the resize, or another JPEG decoder, is close enough. A wrong choice is far off."""
    return seen.shape == plain.shape and bool(np.abs(seen - plain)[::3].mean() <= 0.02 * np.ptp(plain[::3]) + 1e-6)


@lru_cache(maxsize=16)
def _plain(file: bytes, how: Decode) -> Probe:
    image = Image.open(io.BytesIO(file))
    if image.mode.startswith("I") and how.depth == "clip":  # which a recipe refuses to do
        return Probe(np.asarray(image.convert("RGB")))
    return Probe(np.ascontiguousarray(decode(file, how)))
