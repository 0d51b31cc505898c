"""End a model in the outputs that DeepStream's own parsers read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unskew.errors import UnskewError
from unskew.export.synthetic_images import sample_pixels
from unskew.graph.builder import Builder
from unskew.graph.signature import Tensor
from unskew.recipe.plan import Plan
from unskew.recipe.sizes import Size
from unskew.recipe.values import Array
from unskew.runtime.predictor import Picture, Predictor
from unskew.tasks.answers import Answer, Scores
from unskew.tasks.decoder import cells_under, classes_last
from unskew.tasks.detection import THRESHOLD, TOP_K, nms_iou
from unskew.tasks.fragments import box_rows
from unskew.tasks.head import DETECTORS, Head

Outputs = list[tuple[Tensor, str]]  # each with the value that it holds


@dataclass(frozen=True)
class Trial:
    """What the original model gave for one picture, and what `run` made of it."""

    tensors: Sequence[Tensor]
    values: Sequence[Array]
    answer: Answer

    @classmethod
    def of(cls, original: Predictor, frame: Size | None, batch: int | None) -> "Trial":
        prepared = original.prepare(Picture(sample_pixels(original.pipeline, frame)))
        values = original.outputs([prepared])
        tensors = [tensor._replace(shape=(batch, *tensor.shape[1:])) for tensor in original.described(values)]
        return cls(tensors, list(values.values()), original.read(values, [prepared.view])[0])


def fitted_outputs(b: Builder, head: Head, trial: Trial, plan: Plan) -> tuple[Outputs, Head]:
    """`plan` leads from the model's new input to its old one. The head is the one that reads the new outputs."""
    if isinstance(trial.answer, Scores):
        pairs = zip(trial.tensors, trial.values, trial.answer.outputs, strict=True)
        return [_probabilities(b, *pair) for pair in pairs], replace(head, task="classification", softmax=False)
    if head.name in DETECTORS:
        return _boxes(b, head, trial.tensors, plan)
    if head.name == "segmentation":
        return _class_scores(b, head, trial.tensors[0], plan)
    raise UnskewError("no parser that ships with DeepStream reads text. Use --to onnx, with a parser of your own.")


def _probabilities(b: Builder, tensor: Tensor, raw: Array, scores: Array) -> tuple[Tensor, str]:
    """nvinfer applies no softmax, and takes the class count from the first axis after the batch."""
    x = b.Reshape(b.cast(tensor.name, "float32"), [-1, raw.size])
    ready = np.array_equal(scores[-raw.size :], raw.ravel())
    if raw.size == 1:
        x = _both_classes(b, x if ready else b.Sigmoid(x))
    elif not ready:
        x = b.Softmax(x, axis=1)
    return Tensor(tensor.name, (tensor.shape[0], len(scores)), "float32"), x


def _both_classes(b: Builder, positive: str) -> str:
    return b.Concat(b.Sub(1.0, positive), positive, axis=-1)


def _boxes(b: Builder, head: Head, tensors: Sequence[Tensor], plan: Plan) -> tuple[Outputs, Head]:
    assert head.name
    rows = box_rows(b, head.name, head, tensors, plan.size)
    # The parser takes y1, x1, y2, x2 as fractions of the input.
    offsets = np.array([axis.offset for axis in plan.axes] * 2, np.float32)
    spans = np.array([axis.scale * side for axis, side in zip(plan.axes, plan.source, strict=True)] * 2, np.float32)
    shape = (tensors[0].shape[0], None)
    outputs = [
        (
            Tensor("detection_boxes", (*shape, 4), "float32"),
            b.Div(b.Sub(b.Gather(rows, [1, 0, 3, 2], axis=2), offsets), spans),
        ),
        (Tensor("detection_scores", shape, "float32"), b.Gather(rows, 4, axis=2)),
        # Plugins mark unused rows with the class -1, which the parser would read as an unsigned number.
        (Tensor("detection_classes", shape, "float32"), b.Relu(b.Gather(rows, 5, axis=2))),
    ]
    iou, threshold = nms_iou(head.name, head), head.threshold or THRESHOLD
    new = Head("detection", "tf_ssd", head.classes, None, threshold, iou, head.top_k or TOP_K, iou is not None)
    return outputs, new


def _class_scores(b: Builder, head: Head, tensor: Tensor, plan: Plan) -> tuple[Outputs, Head]:
    """One score above 0 for each class and input pixel, and 0 where the model did not look."""
    shape = [length or 1 for length in (1, *tensor.shape[1:])[-3:]]
    x = b.Reshape(b.cast(tensor.name, "float32"), [-1, *shape])
    if not classes_last(shape, plan.size):
        x, shape = b.Transpose(x, perm=[0, 2, 3, 1]), [*shape[1:], shape[0]]
    if "int" in tensor.dtype or tensor.producer == "ArgMax":
        classes = head.classes
        x = b.cast(b.Equal(b.cast(x, "int32"), np.arange(classes or 0, dtype=np.int32)), "float32")
    elif shape[2] == 1:
        x, classes = _both_classes(b, x if tensor.producer == "Sigmoid" else b.Sigmoid(x)), 2
    else:
        x, classes = b.Softmax(x, axis=3), shape[2]
    x = b.Pad(b.Transpose(x, perm=[0, 3, 1, 2]), [0, 0, 0, 0, 0, 0, 1, 1])
    for axis in (0, 1):
        x = b.Gather(x, cells_under(plan, axis, shape[axis]) % (shape[axis] + 1), axis=2 + axis)
    output = Tensor(tensor.name, (tensor.shape[0], classes, *plan.source), "float32")
    return [(output, x)], Head("segmentation", "segmentation", classes, threshold=0.0)  # what is cropped away scores 0
