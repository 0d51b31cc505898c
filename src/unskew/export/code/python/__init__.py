"""`--to python`: the recipe's steps one by one, on Pillow, OpenCV and NumPy."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from unskew.export.code import selftest
from unskew.export.code.post import write_model
from unskew.export.code.python.link import MARK, link
from unskew.export.code.python.steps import levels_off, mean_image_name, placement_lines, preprocess_lines
from unskew.export.code.source import render, summary
from unskew.export.job import ExportJob, ExportTarget, Written
from unskew.export.verify import TEST_FOLDER
from unskew.formats.pipeline import Pipeline
from unskew.recipe.steps import SubtractImage
from unskew.tasks.base import PostProcessor

PREPROCESS, POSTPROCESS = "preprocess.py", "postprocess.py"

_DISTRIBUTIONS = {"np": "numpy", "Image": "pillow", "cv2": "opencv-python-headless"}


def _write(job: ExportJob, folder: Path) -> Written:
    post, notes = write_model(job, folder, one_frame_size=False)
    pictures = len(selftest.write_tests(job, folder, post, awkward=True))
    names = write_preprocessor(job.pipeline, folder, pictures, selftest.tolerance(job.pipeline.recipe, levels_off))
    scripts = [PREPROCESS, POSTPROCESS] if post else [PREPROCESS]
    if post:
        _write_postprocessor(job.pipeline, post, folder, names)
    if "cv2" in names and not find_spec("cv2"):
        ran = selftest.SelfTest("The code was NOT run, because OpenCV is not installed here. Run its self-test.")
    else:
        ran = selftest.run([[sys.executable, "-B", script] for script in scripts], folder, "here")
    if ran.gap == 0:
        write_preprocessor(job.pipeline, folder, pictures, 0.0)
    packages = " ".join(package for name, package in _DISTRIBUTIONS.items() if name in names)
    usage = f"On the device: pip install {packages}, then test it with python {' and python '.join(scripts)}"
    return selftest.written(job, folder, ran, [usage, *notes])


def write_preprocessor(pipeline: Pipeline, folder: Path, pictures: int, tolerance: float) -> list[str]:
    """Gives the names that it imports or defines."""
    recipe, mean_images = pipeline.recipe, []
    for at, step in enumerate(recipe.steps):
        if isinstance(step, SubtractImage):
            mean_images.append(name := mean_image_name(at))
            np.save(folder / f"{name.lower()}.npy", np.frombuffer(step.pixels, np.uint8).reshape(*step.size, -1))
    template = render(
        f"python/{PREPROCESS}",
        definitions=MARK,
        summary=summary(pipeline, ascii),
        recipe=recipe,
        mean_images=mean_images,
        lines=preprocess_lines(recipe),
        tests=TEST_FOLDER,
        pictures=pictures,
        tolerance=tolerance,
    )
    code, names = link(template)
    (folder / PREPROCESS).write_bytes(code.encode())
    return names


def _write_postprocessor(pipeline: Pipeline, post: PostProcessor, folder: Path, defined: list[str]) -> None:
    lines = placement_lines(pipeline.recipe)
    template = render(f"python/{POSTPROCESS}", definitions=MARK, post=post, lines=lines, tests=TEST_FOLDER)
    (folder / POSTPROCESS).write_bytes(link(template, Path(PREPROCESS).stem, defined)[0].encode())
    (folder / "labels.json").write_text(json.dumps(post.labels, indent=1) + "\n")
    for output, example in enumerate(post.examples):
        predictions = [one.to_json() for one in example.predictions]
        (folder / TEST_FOLDER / f"output{output}.json").write_text(json.dumps(predictions, indent=1) + "\n")


PYTHON = ExportTarget(_write, (PREPROCESS, selftest.RECIPE), ("frame_size", "replace_plugins"), needs_model=False)
