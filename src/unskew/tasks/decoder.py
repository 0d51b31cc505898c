"""Turn a batch of model outputs into one answer for each image."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from unskew.errors import UnskewError
from unskew.graph.signature import Tensor
from unskew.recipe.plan import Plan
from unskew.recipe.sizes import Size
from unskew.recipe.values import Array
from unskew.tasks.answers import Answer, Mask, Scores, Text
from unskew.tasks.detection import Detector
from unskew.tasks.head import Head, HeadName
from unskew.tasks.recognise import lengths
from unskew.tasks.view import View
from unskew.text import listed

Decoder = Callable[[Mapping[str, Array], Sequence[View]], list[Answer]]


@lru_cache(maxsize=64)
def decoder_for(name: HeadName, head: Head, outputs: tuple[Tensor, ...], size: Size) -> Decoder:
    if name not in _PER_IMAGE:
        detector = Detector(name, head, outputs, size)
        return lambda values, views: [
            detector.select(rows, view) for rows, view in zip(detector.rows(values), views, strict=True)
        ]
    fits, read = _PER_IMAGE[name]
    if not fits(outputs):
        raise UnskewError(f"the head {name} does not fit the outputs {listed(outputs)}. Give another with --head.")
    return partial(_each_image, partial(read, head, outputs))


def _each_image(
    read: Callable[[list[Array], Plan], Answer], values: Mapping[str, Array], views: Sequence[View]
) -> list[Answer]:
    return [read([array[at] for array in values.values()], view.plan) for at, view in enumerate(views)]


def is_probability(values: Array) -> bool:
    """Whether the last axis already sums to one, allowing for float16 and INT8."""
    return bool(values.min() >= 0 and (np.abs(values.sum(axis=-1) - 1) < 0.02).all())


def softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def _sigmoid(logits: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits))


def _scores(head: Head, outputs: Sequence[Tensor], arrays: list[Array], plan: Plan) -> Scores:
    scores = tuple(map(partial(_class_scores, head), outputs, (array.ravel().astype(np.float32) for array in arrays)))
    if head.parser:  # nvinfer gives the winner alone, and only if it is above 0
        return Scores(scores, 1, max(head.threshold or 0.0, 0.0))
    return Scores(scores, head.top_k or 5, -np.inf if head.threshold is None else head.threshold)


def _class_scores(head: Head, output: Tensor, values: Array) -> Array:
    if head.softmax is not None:
        return softmax(values) if head.softmax else values
    if len(values) == 1:  # a binary classifier's score for class 1
        known = output.producer == "Sigmoid" or (output.producer is None and 0 <= values[0] <= 1)
        positive = values if known else _sigmoid(values)
        return np.concatenate([1 - positive, positive])
    if output.producer in ("Softmax", "Sigmoid") or (output.producer not in ("Gemm", "Add") and is_probability(values)):
        return values
    return softmax(values)


def _mask(head: Head, outputs: Sequence[Tensor], arrays: list[Array], plan: Plan) -> Mask:
    array = arrays[0] if arrays[0].ndim == 3 else arrays[0][None]
    if classes_last(array.shape, plan.size):
        array = np.moveaxis(array, 2, 0)
    if array.dtype.kind != "f":
        classes = array[0]
    elif head.parser or (head.threshold is not None and len(array) > 1):
        classes = np.where(array.max(axis=0) > (head.threshold or 0.0), array.argmax(axis=0), -1)
    elif len(array) > 1:
        classes = array.argmax(axis=0)
    elif outputs[0].producer == "ArgMax":
        classes = array[0]
    else:
        known = outputs[0].producer == "Sigmoid" or (array.min() >= 0 and array.max() <= 1)
        classes = (array[0] if known else _sigmoid(array[0])) > (head.threshold or 0.5)
    rows, columns = (cells_under(plan, axis, length) for axis, length in enumerate(classes.shape))
    with_border = np.pad(classes.astype(np.int16), (0, 1), constant_values=-1)
    return Mask(with_border[rows][:, columns])


def classes_last(shape: Sequence[int], size: Size) -> bool:
    """The class axis is the one that leaves a picture of the input's shape."""
    wanted = size.height / size.width
    return abs(shape[0] / shape[1] - wanted) < abs(shape[1] / shape[2] - wanted)


def cells_under(plan: Plan, axis: int, cells: int) -> Array:
    """The cell of the class map under each source pixel, or -1 for pixels that were cropped away."""
    along = plan.axes[axis]
    position = (np.arange(plan.source[axis]) + 0.5) * along.scale + along.offset
    seen = (position >= along.start) & (position < along.stop)
    return np.where(seen, (position * cells / plan.size[axis]).astype(int), -1)


def _text(head: Head, outputs: Sequence[Tensor], arrays: list[Array], plan: Plan) -> Text:
    """Greedy CTC. The blank is the last class."""
    if len(arrays) == 1:
        steps = arrays[0].reshape(-1, arrays[0].shape[-1])
        steps = steps if is_probability(steps) else softmax(steps)
        ids, scores, blank = steps.argmax(axis=1), steps.max(axis=1), steps.shape[1] - 1
    elif head.classes is None:
        raise UnskewError("reading text needs the characters, one on each line. Give them with --labels.")
    else:
        scores, ids = (array.ravel() for array in sorted(arrays[:2], key=lambda array: array.dtype.kind != "f"))
        blank = head.classes - 1
    keep = (ids < blank) & (np.diff(ids, prepend=-1) != 0)
    too_short = head.parser is not None and keep.sum() < 3  # NVIDIA's plate parser
    return Text(() if too_short else tuple(ids[keep].astype(int).tolist()), float(scores[keep].prod()))


_PER_IMAGE: dict[HeadName, tuple[Callable[[Sequence[Tensor]], bool], Callable[..., Any]]] = {
    "classifier": (lambda outputs: all(len(lengths(tensor)) <= 1 for tensor in outputs), _scores),
    "segmentation": (lambda outputs: len(outputs[0].shape) in (3, 4), _mask),
    "ctc": (lambda outputs: len(outputs) > 1 or len(lengths(outputs[0])) == 2, _text),
}
