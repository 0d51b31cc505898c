"""`export`: settle the job, let a target write it, and prove what was written."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from unskew.data.files import find_files
from unskew.diagnose.check import check
from unskew.errors import UnskewError, choose, choose_several
from unskew.export.code.cpp import CPP
from unskew.export.code.python import PYTHON
from unskew.export.deepstream import DEEPSTREAM
from unskew.export.job import ExportTarget
from unskew.export.open_issues import to_do
from unskew.export.result import ExportResult
from unskew.export.settle import settle
from unskew.export.to_onnx import FOLDABLE, ONNX
from unskew.export.verify import prove
from unskew.files import atomic_folder, refuse_overwriting
from unskew.recipe.sizes import SizeLike, parse_size
from unskew.runtime.fit import LabelsLike
from unskew.sources import RecipeLike

if TYPE_CHECKING:
    from unskew.data.files import Paths

TARGETS: dict[str, ExportTarget] = {"deepstream": DEEPSTREAM, "onnx": ONNX, "python": PYTHON, "cpp": CPP}

_MOST_PIXELS = 4320 * 8192


def export_model(
    model: object,
    to: str,
    output: str | os.PathLike[str],
    *,
    recipe: RecipeLike | None = None,
    images: "Paths | None" = None,
    frame_size: SizeLike | None = None,
    exact: bool = False,
    secondary: bool = False,
    fold: str | Iterable[str] = (),
    replace_plugins: bool = False,
    force: bool = False,
    size: SizeLike | None = None,
    stage: str | None = None,
    network: str | None = None,
    labels: LabelsLike | None = None,
    head: str | None = None,
    threshold: float | None = None,
    key: str | None = None,
) -> ExportResult:
    """Write a deployment into the folder `output`. `recipe` is training's, if `model` does not record it."""
    to = to.strip().lower()
    target, folder = choose("target", to, TARGETS), Path(output)
    frame, parts = (
        None if frame_size is None else parse_size(frame_size),
        frozenset(choose_several("part to fold", fold, FOLDABLE)),
    )
    if frame and frame.height * frame.width > _MOST_PIXELS:
        raise UnskewError(f"a {frame} frame is past the limit of {_MOST_PIXELS} pixels, which is 8K video.")
    asked = dict(frame_size=frame, exact=exact, secondary=secondary, fold=parts, replace_plugins=replace_plugins)  # noqa: C408
    if stray := [name for name, value in asked.items() if value and name not in target.options]:
        raise UnskewError(f"--{stray[0].replace('_', '-')} does not go with --to {to}. Leave it out.")
    inputs = [model, recipe, labels, *(() if images is None else find_files(images))]
    refuse_overwriting(folder, target.files, force, inputs)

    job = settle(model, recipe, target.needs_model, size, stage, network, labels, head, threshold, key)
    job = replace(job, images=images, exact=exact, secondary=secondary, fold=parts, replace_plugins=replace_plugins)
    job = replace(job, frame_size=frame or job.pipeline.frame_size)
    with atomic_folder(folder, force, [*inputs, job.model]) as temporary:
        written = target.write(job, temporary)
        proof = prove(job, written, temporary)
        files = sorted(path.relative_to(temporary).as_posix() for path in temporary.rglob("*") if path.is_file())

    read_back = partial(
        check,
        replace(job.pipeline.as_trained(), role="training"),
        str(folder / written.deploy),
        model=str(folder / written.model) if written.model else job.model,
        key=key,
    )
    checked = read_back(images=images, frame_size=job.frame_size)
    if written.untested and checked:
        checked = replace(checked, verdict="unknown", reason="The code was not run here. Run its self-test.")
    return ExportResult(
        to,
        str(folder),
        tuple(files),
        proof.folded,
        (*job.notes, *written.notes),
        checked.verdict,
        checked,
        proof.score_gap,
        proof.side_by_side,
        to_do(job, written, checked, read_back),
        checked.unreadable,
    )
