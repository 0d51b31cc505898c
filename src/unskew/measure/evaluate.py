"""`unskew.evaluate`: a model against the truth."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from unskew.data.annotations import ImageSet
from unskew.data.files import Paths
from unskew.data.stream import with_progress
from unskew.errors import UnskewError, choose
from unskew.measure.reference import identify
from unskew.read_cache import reading_once
from unskew.read_recipe import RecipeLike
from unskew.runtime.model import Model
from unskew.runtime.options import ModelArguments
from unskew.runtime.predictor import Predictor, TrialRun
from unskew.tasks.base import Evaluation, Metric, MetricOptions
from unskew.tasks.detection.average_precision import AP_MODES
from unskew.tasks.predictions import Labels
from unskew.text import count

if TYPE_CHECKING:
    from typing_extensions import Unpack

_LOWEST_SCORE = 0.01  # precision is averaged over all recalls, so it needs the weak boxes too


@reading_once()
def evaluate(
    model: object,
    images: Paths,
    annotations: str | os.PathLike[str] | None = None,
    *,
    recipe: RecipeLike | None = None,
    ap: str = "coco",
    top_k: int = 5,
    **options: "Unpack[ModelArguments]",
) -> Any:
    """A classifier's `Accuracy` on class folders, or a detector's `Precision` on COCO, KITTI or YOLO annotations.

    Boxes count from `threshold` on, whatever the model's own is. `ap` is `coco`, or TAO's `sample` or `integrate`.
    """
    mode = choose("AP mode", ap.lower(), {name: name for name in AP_MODES})
    if top_k < 1:
        raise UnskewError(f"top-k needs a k of 1 or more, not {top_k}.")
    threshold = options.get("threshold")
    options["threshold"] = threshold = _LOWEST_SCORE if threshold is None else threshold
    loaded, given = Model(model, recipe, **options), ImageSet.parse(images, annotations)
    predictor, trial = identify(loaded.predictor, given, any_folders=True)
    metric, dataset = _metric(predictor, trial, given), given.dataset(predictor.labels, trial.classes)
    if dataset.unlabelled:
        raise UnskewError(dataset.unlabelled)

    samples = [sample for sample in dataset.samples if sample.truth is not None]
    unreadable, resized = [], []
    for result in loaded.primary(predictor.head).stream(with_progress(samples, "Evaluating")):
        if result.answer is None:
            unreadable.append(str(result.error))
            continue
        metric.add(result.answer, result.sample.truth)
        if (annotated := getattr(result.sample.truth, "size", None)) not in (None, result.size):
            resized.append(f"{result.sample.name} is {result.size}, but was annotated as {annotated}")
    if not metric.images:
        raise UnskewError(f"none of the labelled images can be read. {unreadable[0]}")
    notes = (*dataset.notes, *_notes(predictor.labels, trial.classes, resized))
    base = Evaluation(metric.images, tuple(unreadable), notes)
    return metric.evaluation(base, dataset.labels, MetricOptions(top_k, mode, threshold))


def _metric(predictor: Predictor, trial: TrialRun, images: ImageSet) -> Metric[Any]:
    """The task's metric, if the images come with the kind of truth that it needs."""
    metric, name, outputs = predictor.task.metric, predictor.backend.name, len(trial.outputs.tensors)
    if metric is None:
        cause = f"is read with the head {predictor.head.name}, which eval has no metric for."
        raise UnskewError(f"{cause} To compare two pipelines of this model, use check.", name)
    if metric.needs_annotations and images.annotations is None:
        raise UnskewError("is a detector. Give --annotations: COCO JSON, or a folder of KITTI or YOLO files.", name)
    if not metric.needs_annotations and images.annotations is not None:
        raise UnskewError("is a classifier. Drop --annotations, and give a folder for each class under --images.", name)
    if not metric.needs_annotations and outputs > 1:
        raise UnskewError(f"has {outputs} outputs, and a folder names only one class.", name)
    return metric()


def _notes(labels: Labels, classes: int | None, resized: list[str]) -> Iterator[str]:
    if labels and classes not in (None, len(labels[0])):
        yield f"The model has {classes} classes but {len(labels[0])} labels. Is a background class missing?"
    if resized:
        yield (
            f"The boxes of {count(len(resized), 'image')} may be misplaced: {resized[0]}. "
            "Were they resized since, or does the recipe treat EXIF orientation unlike the labelling tool?"
        )
