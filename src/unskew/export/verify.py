"""Read an export back, run it beside the original, and leave test images for the device."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unskew.backends import open_backend
from unskew.data.annotations import load_dataset
from unskew.data.samples import Sample
from unskew.data.stream import with_progress
from unskew.diagnose.folded import describe_folded, on_frames
from unskew.diagnose.result import Accuracy
from unskew.errors import UnskewError
from unskew.export.job import ExportJob, Written
from unskew.export.result import SideBySide
from unskew.export.synthetic_images import draw
from unskew.formats.pipeline import Pipeline
from unskew.measure.changes import GRAZE
from unskew.measure.compare import Side, Tally, compare
from unskew.recipe.sizes import Size
from unskew.runtime.predictor import Picture, Predictor
from unskew.sources import load
from unskew.tasks.detection import THRESHOLD
from unskew.tasks.head import DETECTORS

TEST_FOLDER = "test"  # 0.png with its tensor 0.npy, and so on, and predictions.jsonl
TEST_SIZES = (Size(480, 640), Size(500, 334))

_FAINTEST = 1e-4  # drawn pictures hold no objects, so a detector is judged by its weakest boxes
_BEST = 5
_MOST_GAP = 0.02  # room for float16


class Proof(NamedTuple):
    folded: tuple[str, ...]
    score_gap: float | None = None
    side_by_side: SideBySide | None = None


def prove(job: ExportJob, written: Written, folder: Path) -> Proof:
    deployed = load(str(folder / written.deploy))
    drawn = _write_pictures(folder, [job.frame_size or size for size in TEST_SIZES], deployed)
    if job.original is None:
        return Proof(())
    backend = open_backend(folder / written.model) if written.model else job.original.backend
    exported = load(folder / written.model) if written.model else job.pipeline
    if not deployed.head.name:
        deployed = replace(deployed, head=exported.head, labels=exported.labels)
    predictor = Predictor(backend, deployed)
    _write_predictions(folder, drawn, predictor)
    gap = _score_gap(job.original, Predictor(backend, exported), drawn) if written.model else None
    return Proof(describe_folded(exported), gap, _side_by_side(job, job.original, predictor, drawn))


def _write_pictures(folder: Path, sizes: Sequence[Size], deployed: Pipeline) -> list[Sample]:
    (folder / TEST_FOLDER).mkdir(exist_ok=True)
    samples = []
    for number, size in enumerate(sizes):
        name = f"{TEST_FOLDER}/{number}.png"
        if not (folder / name).exists():  # a target with a self-test has drawn its own
            draw(size, number, deployed.recipe.decode).save(folder / name)
            np.save((folder / name).with_suffix(".npy"), deployed(folder / name)[None])
        samples.append(Sample(name, folder / name))
    return samples


def _write_predictions(folder: Path, samples: Sequence[Sample], predictor: Predictor) -> None:
    lines = []
    for sample in samples:
        [answer] = predictor.answer([predictor.prepare(Picture(sample.image))])
        found = [one.to_json() for one in answer.predictions(predictor.labels)]
        lines.append(json.dumps({"source": sample.name, "predictions": found}) + "\n")
    (folder / TEST_FOLDER / "predictions.jsonl").write_text("".join(lines), encoding="utf-8")


def _score_gap(original: Predictor, exported: Predictor, samples: Sequence[Sample]) -> float:
    """Each model gets the input that it records, so only the rewritten graph can differ."""
    sides, gap = [_down_to(one, _FAINTEST) for one in (original, exported)], 0.0
    for sample in samples:
        answers = (one.answer([one.prepare(Picture(sample.image))])[0] for one in sides)
        before, after = ([*(p.score for p in answer.predictions(())), *[0.0] * _BEST][:_BEST] for answer in answers)
        gap = max(gap, float(np.abs(np.subtract(before, after)).max()))
    if gap > _MOST_GAP:
        raise UnskewError(
            f"its export gives scores up to {gap:.2g} away from its own, so nothing was written. "
            "If it is random, or was saved in training mode, save it again in evaluation mode.",
            original.backend.name,
        )
    return gap


def _side_by_side(job: ExportJob, original: Predictor, deployed: Predictor, drawn: Sequence[Sample]) -> SideBySide:
    head = job.pipeline.head
    samples: Iterable[Sample] = drawn
    if job.images is not None:
        samples = with_progress(load_dataset(job.images, None, original.labels, head.classes).samples, "Comparing")
    framed = [Predictor(one.backend, on_frames(one.pipeline, job.frame_size)) for one in (original, deployed)]
    before, after = decisions_changed(framed, samples)
    top1 = before.metrics.headline()
    accuracy = None if top1 is None else Accuracy("top1", top1, after.metrics.headline())
    share = after.share
    return SideBySide(share.images, job.images is None, share.decisions, share.value, share.interval, accuracy)


def decisions_changed(predictors: Sequence[Predictor], samples: Iterable[Sample]) -> list[Tally]:
    """Each against the first, at its threshold."""
    threshold = max(predictors[0].pipeline.head.threshold or THRESHOLD, 2 * GRAZE)
    comparison = compare([Side(_down_to(one, threshold - GRAZE)) for one in predictors], samples, threshold)
    if not comparison.tallies[0].share.images:
        raise comparison.unreadable[0]
    return comparison.tallies


def _down_to(predictor: Predictor, threshold: float) -> Predictor:
    pipeline = predictor.pipeline
    if pipeline.head.name not in DETECTORS:
        return predictor
    return Predictor(predictor.backend, replace(pipeline, head=pipeline.head.with_thresholds(lambda _: threshold)))
