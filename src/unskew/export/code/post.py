"""End the model in probabilities or rows of boxes, so that little is left for the generated post-processor."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unskew.export.deepstream.outputs import Trial, fitted_outputs
from unskew.export.job import ExportJob
from unskew.export.model import plugin_notes, save, with_folded
from unskew.export.to_onnx import graph_of
from unskew.export.verify import TEST_SIZES
from unskew.formats.deepstream.writer import MODEL
from unskew.graph.inspect import describe_onnx
from unskew.graph.signature import Tensor
from unskew.graph.splice import append, builder_for, extensible
from unskew.recipe.facets import fixed_size
from unskew.recipe.plan import make_plan
from unskew.recipe.sizes import Size
from unskew.recipe.values import Array
from unskew.tasks.answers import Labels, Prediction, Scores
from unskew.tasks.detection import THRESHOLD, TOP_K, Detector, nms_iou
from unskew.tasks.fragments import box_rows
from unskew.tasks.head import DETECTORS, Head
from unskew.tasks.view import View

_OBJECTS, _ROWS_EACH = 8, 6


class Example(NamedTuple):
    """A made-up model output and unskew's reading of it. Drawn pictures hold no objects, so they would test little."""

    values: Array
    predictions: list[Prediction]


@dataclass(frozen=True)
class Post:
    """What a generated post-processor does."""

    labels: Labels
    examples: tuple[Example, ...]  # one for each output of the model
    threshold: float | None
    top_k: int | None
    source: Size | None = None  # the image size of a detector's example; None for a classifier
    iou: float | None = None
    clips: bool = True


def write_model(job: ExportJob, folder: Path, one_frame_size: bool) -> tuple[Post | None, list[str]]:
    """Write the model, if there is one. Gives the post-processor that its head gets, and notes for the user."""
    if job.original is None:
        return None, ["It has no post-processor: export a model, with this as its --recipe, to get one."]
    model, pipeline, post = extensible(graph_of(job)), job.pipeline, None
    recipe, head = pipeline.recipe, pipeline.head
    record, signature = with_folded(pipeline, recipe, ()), describe_onnx(model).signature
    batch, b = signature.image.shape[0] if len(signature.image.shape) == 4 else 1, builder_for(model, "postprocess")
    trial, plan = Trial.of(job.original, job.frame_size, batch), make_plan(recipe, job.frame_size or TEST_SIZES[0])
    notes = [f"The code does not fill the model's input {one}." for one in signature.inputs if one != signature.image]

    if isinstance(trial.answer, Scores):
        outputs, head = fitted_outputs(b, head, trial, plan)
        append(model, b, outputs)
        post = _classifier(trial.answer, head, pipeline.labels)
    elif head.name not in DETECTORS:
        notes.append(f"It has no post-processor: only classifiers and detectors get one, not the head {head.name}.")
    elif not (fixed_size(recipe) or one_frame_size):
        notes.append("It has no post-processor: decoding boxes in the model needs one input size. Give --size HxW.")
    else:
        rows = box_rows(b, head.name, head, trial.tensors, plan.size)
        append(model, b, [(Tensor("boxes", (batch, None, 6), "float32"), rows)])
        detector = Detector(head.name, head, tuple(trial.tensors), plan.size)
        post = _detector(detector, View(plan, plan.source), pipeline.labels)
        if head.task not in (None, "detection"):
            notes.append("It gives boxes only: masks and key points are left out.")
        overlapping = post.iou is not None
        head = Head("detection", "nms_free", head.classes, None, post.threshold, post.iou, post.top_k, overlapping)
        record = record if fixed_size(recipe) else replace(record, frame_size=job.frame_size)
    save(model, replace(record, head=head), folder / MODEL)
    return post, [*notes, *plugin_notes(model)]


def _classifier(answer: Scores, head: Head, labels: Labels) -> Post:
    examples = []
    for output, scores in enumerate(answer.outputs):
        values = np.random.default_rng(output).dirichlet(np.ones(len(scores))).astype(np.float32)
        examples.append(Example(values, replace(answer, outputs=(values,)).predictions(labels[output:])))
    return Post((*labels, *[()] * len(examples))[: len(examples)], tuple(examples), head.threshold, answer.top_k)


def _detector(detector: Detector, view: View, labels: Labels) -> Post:
    """The example has clusters of boxes in two classes, some of them weak and some over the edge."""
    head, random, count = detector.head, np.random.default_rng(0), _OBJECTS * _ROWS_EACH
    centres = np.repeat(random.random((_OBJECTS, 2)), _ROWS_EACH, axis=0)
    corners = np.hstack([centres - 0.15, centres + 0.15]) + random.normal(0, 0.025, (count, 4))
    columns = [corners * np.tile(view.plan.size[::-1], 2), random.random(count), random.integers(0, 2, count)]
    rows = np.column_stack(columns).astype(np.float32)
    example = Example(rows, detector.select(rows, view).predictions(labels))
    iou, threshold = nms_iou(detector.name, head), THRESHOLD if head.threshold is None else head.threshold
    top_k = None if iou is None else head.top_k or TOP_K
    return Post(labels[:1] or ((),), (example,), threshold, top_k, view.plan.source, iou, detector.clips)
