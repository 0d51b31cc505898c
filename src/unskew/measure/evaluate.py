"""`unskew.evaluate`: a model against the truth."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from unskew.data.annotations import load_dataset
from unskew.data.dataset import Dataset
from unskew.data.files import Paths, find_files
from unskew.data.samples import Sample, TrueBoxes
from unskew.data.stream import with_progress
from unskew.errors import UnskewError, choose
from unskew.measure.evaluation import Accuracy, Evaluation, Precision, accuracy, precision
from unskew.measure.metrics import Metrics
from unskew.measure.precision import MODES
from unskew.runtime.model import Model
from unskew.runtime.survey import survey
from unskew.tasks.answers import Boxes, Scores
from unskew.text import count

THRESHOLD = 0.01  # precision is averaged over all recalls, so it needs the weak boxes too
TOP_K = 5


@dataclass
class Tally:
    """What a part of the images gave. Parts merge, in order, into the whole."""

    metrics: Metrics = field(default_factory=Metrics)
    unreadable: list[str] = field(default_factory=list)
    other_size: list[str] = field(default_factory=list)  # images that were annotated at another size

    def merge(self, other: "Tally") -> None:
        self.metrics.merge(other.metrics)
        self.unreadable += other.unreadable
        self.other_size += other.other_size


def evaluate(
    model: object,
    images: Paths,
    annotations: str | os.PathLike[str] | None = None,
    *,
    threshold: float | None = None,
    ap: str = "coco",
    top_k: int = TOP_K,
    **options: Any,
) -> Accuracy | Precision:
    """A classifier's accuracy on class folders, or a detector's mAP on COCO, KITTI or YOLO annotations.

    `model` is a `Model`, or what `Model` takes along with `options` such as `recipe`. Boxes count from `threshold`
    on, whatever the model's own is. `ap` is `coco`, or TAO's `sample` or `integrate`.
    """
    mode = choose("AP mode", ap.lower(), {name: name for name in MODES})
    if top_k < 1:
        raise UnskewError(f"top-k needs a k of 1 or more, not {top_k}.")
    if isinstance(model, Model) and options:
        raise UnskewError(f"the model is loaded already, so give {', '.join(options)} to Model.")
    threshold = THRESHOLD if threshold is None else threshold
    primary = (model if isinstance(model, Model) else Model(model, **options)).primary(threshold)
    dataset = _dataset(primary, images, None if annotations is None else Path(annotations))
    samples = [sample for sample in dataset.samples if sample.truth is not None]

    found = tally(primary, with_progress(samples, "Evaluating", len(samples)))
    if not found.metrics.images:
        raise UnskewError(f"none of the labelled images can be read. {found.unreadable[0]}")
    notes = dataset.notes
    if found.other_size:
        notes += (
            f"The boxes of {count(len(found.other_size), 'image')} may be misplaced: {found.other_size[0]}. "
            "Were they resized since, or does the recipe treat EXIF orientation unlike the labelling tool?",
        )
    base = Evaluation(found.metrics.images, tuple(found.unreadable), notes)
    if found.metrics.ranks:
        return accuracy(base, found.metrics, dataset.labels, top_k)
    return precision(base, found.metrics, dataset.labels, mode, threshold)


def tally(model: Model, samples: Iterable[Sample]) -> Tally:
    found = Tally()
    for result in model.stream(samples):
        truth = result.sample.truth
        if result.answer is None:
            found.unreadable.append(str(result.error))
            continue
        found.metrics.add(result.answer, result.sample)
        if isinstance(truth, TrueBoxes) and truth.size not in (None, result.size):
            found.other_size.append(f"{result.sample.name} is {result.size}, but was annotated as {truth.size}")
    return found


def _dataset(model: Model, images: Paths, annotations: Path | None) -> Dataset:
    """A data set whose truth is of the kind that the model answers."""
    answer, classes = survey(model.predictor, find_files(images))
    name = model.predictor.backend.name
    if not isinstance(answer, Scores | Boxes):
        raise UnskewError(
            "gives masks or text, and eval reads no annotations for those. It scores classifiers and detectors. "
            "To compare two pipelines of this model, use check.",
            name,
        )
    if isinstance(answer, Boxes) and annotations is None:
        raise UnskewError("is a detector. Give --annotations: COCO JSON, or a folder of KITTI or YOLO files.", name)
    if isinstance(answer, Scores) and annotations is not None:
        raise UnskewError("is a classifier. Drop --annotations, and give a folder for each class under --images.", name)
    if isinstance(answer, Scores) and len(answer.outputs) > 1:
        raise UnskewError(f"has {len(answer.outputs)} outputs, and a folder names only one class.", name)
    dataset = load_dataset(images, annotations, model.labels, classes)
    if dataset.unlabelled:
        raise UnskewError(dataset.unlabelled)
    if model.labels and classes not in (None, len(model.labels[0])):
        note = f"The model has {classes} classes but {len(model.labels[0])} labels. Is a background class missing?"
        return replace(dataset, notes=(*dataset.notes, note))
    return dataset
