"""DEPLOY is a dump of the model's input: explain it with the images that it came from, then compare as usual."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from unskew.diagnose.model_checks import visible_model
from unskew.diagnose.recipes import check_pipeline, on_paper
from unskew.diagnose.request import Request
from unskew.diagnose.result import CheckResult
from unskew.errors import UnskewError
from unskew.formats.kinds import file_kind, opened
from unskew.formats.pipeline import Pipeline
from unskew.graph.inspect import inspect_onnx
from unskew.sources import is_present

_RAW_SUFFIXES = (".bin", ".raw", ".dat", ".tensor")
_ENOUGH_TO_MEASURE = 30


def is_dump(deploy: object) -> bool:
    """A .npy file, or bare values. Calibration caches are often named .bin too, but are lines of text."""
    if not isinstance(deploy, str | os.PathLike) or not is_present(path := Path(deploy)):
        return False
    if path.suffix.lower() not in _RAW_SUFFIXES or file_kind(path) in ("zip", "pt2", "engine"):
        return file_kind(path) == "npy"
    with opened(path) as file:
        start = file.read(1024)
    text = start.removeprefix(b"\xef\xbb\xbf").decode("latin-1")
    return not ("\n" in text and text.isascii() and "".join(text.split()).isprintable())


def dump_pipeline(train: Pipeline, dump: Path, images: Sequence[Path]) -> Pipeline:
    """What the program that wrote `dump` does. The first of `images` made its tensors, in order."""
    from unskew.probe.dump import read_dump  # loads Numba

    return read_dump(dump, images, train.recipe)


def check_dump(request: Request) -> CheckResult:
    from unskew.data.files import find_files

    dump, train = request.deploy_file, request.train
    assert dump
    if request.images is None:
        raise UnskewError("is a dump of tensors. Give the images that they were made from, with --images.", dump)
    if (model := visible_model(request.model)) and (size := inspect_onnx(model).signature.size):
        train = replace(train, recipe=train.recipe.bind(size))
    images = find_files(request.images)
    deploy = dump_pipeline(train, dump, images)
    if len(images) >= _ENOUGH_TO_MEASURE:
        return check_pipeline(request, deploy)
    paper = on_paper(request, deploy, request.model)
    cost = f"the cost: give --model, and at least {_ENOUGH_TO_MEASURE} --images, of which the dumped ones come first"
    not_compared = (*paper.not_compared, cost, "post-processing", "the model's weights and precision")
    return request.result(
        paper.findings, not_compared, None, paper.open_questions, pipelines=(paper.train, paper.deploy)
    )
