"""The files that a self-test reads, how close it must come to them, and running it as the proof."""

import math
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from unskew.errors import UnskewError
from unskew.export.job import ExportJob, Written
from unskew.export.synthetic_images import draw
from unskew.export.verify import TEST_FOLDER, TEST_SIZES
from unskew.formats import recipe_file
from unskew.formats.deepstream.writer import MODEL
from unskew.recipe.sizes import Size
from unskew.recipe.steps import Cast, Colour, Decode, Normalize, Pixels, Recipe, Resize
from unskew.tasks.base import PostProcessor

RECIPE = "recipe.json"

_OVERSHOOT = 1.6  # the most that a filter's negative lobes enlarge an error along one axis
_FLOAT_LEVELS = 1e-3  # the order of a sum in single precision
_TURN_RIGHT = 6
_SECONDS = 300


class SelfTest(NamedTuple):
    """What came of a self-test here."""

    words: str
    gap: float | None = None  # None if it could not be run


def write_tests(job: ExportJob, folder: Path, post: PostProcessor | None, awkward: bool) -> list[Path]:
    """Write pictures with `prep`'s tensors, and the post-processor's examples. Gives the pictures.

    An `awkward` one, which is transparent and lies on its side, tests the decoding.
    """
    preprocessor, tests = job.pipeline.preprocessor, folder / TEST_FOLDER
    sizes = [job.frame_size or size for size in TEST_SIZES]
    tests.mkdir()
    paths = [tests / f"{number}.png" for number in range(len(sizes) + awkward)]
    for number, path in enumerate(paths):
        if number < len(sizes):
            draw(sizes[number], number, job.pipeline.recipe.decode).save(path)
        else:
            _save_awkward(path, sizes[0], job.pipeline.recipe.decode)
        np.save(path.with_suffix(".npy"), preprocessor(path)[None])
    for output, example in enumerate(post.examples if post else ()):
        np.save(tests / f"output{output}.npy", example.values)
    return paths


def _save_awkward(path: Path, size: Size, how: Decode) -> None:
    image, exif = draw(Size(*size[::-1]) if how.exif == "apply" else size, len(TEST_SIZES), how), Image.Exif()
    if image.mode == "RGB":
        image.putalpha(Image.linear_gradient("L").resize(image.size))
    exif[ExifTags.Base.Orientation] = _TURN_RIGHT
    image.save(path, exif=exif)


def tolerance(recipe: Recipe, levels_off: Callable[[Resize, Pixels], float]) -> float:
    """How far generated code may be from `prep`, in the tensor's units, if each resize adds `levels_off`."""
    level, error = 257.0 if recipe.decode.depth == "keep" else 1.0, 0.0
    for step, pixels in [*recipe.walk(), (Cast(recipe.output.dtype), recipe.decoded)]:
        if isinstance(step, Resize):
            error = error * _OVERSHOOT**2 + levels_off(step, pixels) * level
        elif isinstance(step, Normalize):
            gain = float(np.abs(np.divide(step.scale, step.std)).max())
            level, error = level * gain, error * gain
        elif isinstance(step, Colour) and step.order == "GRAY" != pixels.order and not pixels.integer:
            error += _FLOAT_LEVELS * level
        if error and isinstance(step, Cast | Resize) and pixels.after(step).integer:
            level, error = max(level, 1.0), math.ceil(error)
        elif error and pixels.after(step).dtype == "float16":
            error += level / 4  # its spacing at 256 levels
    return float(f"{error:.3g}")


def run(commands: Sequence[Sequence[str]], folder: Path, how: str) -> SelfTest:
    """Each self-test prints a line that ends in its largest difference for each picture, and exits 0 if all is well."""
    lines = []
    for command in commands:
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace", timeout=_SECONDS)
        except subprocess.TimeoutExpired:
            raise UnskewError(f"{command[0]} took over {_SECONDS} s on the generated code.") from None
        if done.returncode:
            said = "\n".join((done.stdout + done.stderr).splitlines()[-6:])
            raise UnskewError(f"the generated code failed its self-test {how}, so nothing was written:\n{said}")
        lines += done.stdout.splitlines()
    gaps = [float(line.split()[-1]) for line in lines if "largest difference" in line]
    result = f"are within {max(gaps):.3g} of" if max(gaps) else "equal, bit for bit,"
    return SelfTest(f"Its self-test passed {how}: the tensors {result} those of `unskew prep`.", max(gaps))


def written(job: ExportJob, folder: Path, ran: SelfTest, notes: Sequence[str]) -> Written:
    """The self-test holds the code to this recipe, and `check` holds the recipe to training's."""
    (folder / RECIPE).write_bytes(recipe_file.dumps(job.pipeline).encode())
    model = MODEL if job.original else None
    return Written(model or RECIPE, model, (ran.words, *notes), untested=ran.gap is None)
