"""The synthetic test images. Each is made once and kept with its encoded file."""

import io
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from unskew.files import atomic, refuse_replacing
from unskew.recipe.sizes import Size
from unskew.recipe.values import Array

USUAL = Size(480, 640)
SMALL = Size(97, 151)
LARGE = Size(1080, 1920)
# Wide, tall and odd, so that size rules give different results, and two long enough to meet a limit on the long side.
SHAPES = (USUAL, Size(501, 377), Size(333, 507), Size(290, 863), Size(811, 270), SMALL)

# Ramps stop short of black and white, where a filter's overshoot would be clipped.
RAMP_LEVELS = 112


@dataclass(frozen=True, eq=False)
class Probe:
    """`pixels` are what `file` decodes to."""

    pixels: Array
    jpeg: bytes | None = None

    @property
    def size(self) -> Size:
        return Size(*self.pixels.shape[:2])

    @cached_property
    def file(self) -> bytes:
        return self.jpeg or encoded(Image.fromarray(self.pixels), "PNG", compress_level=0)


def encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


@lru_cache(maxsize=16)
def flat(colour: tuple[int, int, int], size: Size) -> Probe:
    return Probe(np.tile(np.array(colour, np.uint8), (*size, 1)))


@lru_cache(maxsize=3 * len(SHAPES))
def ramp(size: Size, down: int, across: int) -> Probe:
    """Grey that rises (1) or falls (-1) along each axis, dithered so that averages are exact."""
    y, x = ((np.arange(side) + 0.5) / side - 0.5 for side in size)
    levels = 128 + RAMP_LEVELS * (down * y[:, None] + across * x) + np.random.default_rng(size).random(size)
    return Probe(np.repeat(levels.astype(np.uint8)[..., None], 3, axis=2))


@lru_cache(maxsize=4)
def smooth_grey(size: Size) -> Probe:
    """Grey and smooth, so that values which are read in the wrong order look rough."""
    random = np.random.default_rng(size)
    levels = 20 + _smooth_noise(random, size, 29, 60) + _smooth_noise(random, size, 131, 150)
    return Probe(np.repeat(levels[..., :1], 3, axis=2))


@lru_cache(maxsize=24)
def texture(size: Size, grey: bool = False, jpeg: bool = False) -> Probe:
    """Noise at every scale: the coarse shows where the picture went, and the fine tells filters apart."""
    random = np.random.default_rng(size)
    channels = 1 if grey else 3
    levels = random.integers(-48, 49, (*size, channels), np.int16) + random.integers(100, 156, channels, np.int16)
    for cell, reach in ((5, 22), (19, 26), (71, 34)):
        levels += _smooth_noise(random, size, cell, 2 * reach)[..., :channels].astype(np.int16) - reach
    pixels = np.ascontiguousarray(np.broadcast_to(levels.clip(0, 255).astype(np.uint8), (*size, 3)))
    if not jpeg:
        return Probe(pixels)
    file = encoded(Image.fromarray(pixels), "JPEG", quality=80)
    return Probe(np.array(Image.open(io.BytesIO(file))), file)


def upside_down(size: Size) -> bytes:
    """A JPEG file whose EXIF tag turns it, and so keeps its size."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    return encoded(Image.fromarray(texture(size).pixels), "JPEG", exif=exif, quality=95)


def transparent(size: Size) -> Image.Image:
    pixels = texture(size).pixels
    return Image.fromarray(np.dstack([pixels, pixels[::-1, :, 0]]))


def write_probes(folder: Path, force: bool = False) -> list[Path]:
    """Files for a user to feed through a device, named so that they sort in the order of feeding."""
    files = {f"{size}.png": texture(size).file for size in SHAPES}
    files |= {"turned.jpg": upside_down(Size(400, 600)), "transparent.png": encoded(transparent(Size(450, 700)), "PNG")}
    paths = [folder / f"probe{number}_{name}" for number, name in enumerate(files, 1)]
    for path, content in zip(paths, files.values(), strict=True):
        refuse_replacing(path, force or (path.is_file() and path.read_bytes() == content))
        with atomic(path) as temporary:
            temporary.write_bytes(content)
    return paths


def _smooth_noise(random: np.random.Generator, size: Size, cell: int, levels: int) -> Array:
    cells = random.integers(0, levels, (size.height // cell + 2, size.width // cell + 2, 3), np.uint8)
    return np.asarray(Image.fromarray(cells).resize(size[::-1], Image.Resampling.BILINEAR))
