"""Tell a model's head from its outputs. Where two heads fit, ask."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from unskew.errors import UnskewError
from unskew.graph.signature import Tensor
from unskew.recipe.sizes import Size
from unskew.recipe.values import Array
from unskew.tasks.head import HEAD_NAMES, Head, HeadName
from unskew.text import listed

_STRIDES = [(8, 16, 32), (8, 16, 32, 64), (16, 32), (4, 8, 16, 32)]


def recognise(head: Head, outputs: Sequence[Tensor], size: Size, values: Mapping[str, Array]) -> HeadName:
    """`outputs` have every length filled in, and `values` are what they held for some images."""
    if head.name:
        return head.name
    names = _candidates(head, outputs, size, values)
    if len(names) == 1:
        return names[0]
    if names:
        raise UnskewError(
            f"the outputs {listed(outputs)} could be read as {' or as '.join(names)}. Say which with --head."
        )
    raise UnskewError(f"cannot tell what the outputs {listed(outputs)} mean. Give --head: {', '.join(HEAD_NAMES)}.")


def class_count(name: HeadName | None, outputs: Sequence[Tensor]) -> tuple[int, ...]:
    """The classes of each output, where the shapes alone show them."""
    sides = lengths(outputs[0])
    if not all(tensor.shape and all(tensor.shape[1:]) for tensor in outputs):
        return ()
    if name == "classifier":
        return tuple(math.prod(lengths(tensor)) for tensor in outputs)
    if name in ("yolov5", "yolov8", "yolox") and len(outputs) == 1 and len(sides) == 2:
        return (min(sides) - (4 if name == "yolov8" else 5),)
    if name == "detectnet" and all(len(tensor.shape) == 4 for tensor in outputs):
        return (min(tensor.shape[1] or 1 for tensor in outputs),)
    if name in ("detr", "detr_sigmoid", "detr_argmax"):
        logits = named(outputs, "logit") or min(outputs, key=lambda tensor: tensor.shape[-1] == 4)
        return ((logits.shape[-1] or 1) - (name == "detr"),)
    return ()


def strides_of(cells: int, size: Size) -> tuple[int, ...] | None:
    """The YOLO grids that have this many cells in all."""
    return next((s for s in _STRIDES if cells == sum(math.prod(grid_of(size, stride)) for stride in s)), None)


def grid_of(size: Size, stride: int) -> Size:
    return Size(-(-size.height // stride), -(-size.width // stride))


def lengths(tensor: Tensor) -> list[int]:
    """The lengths of one image's part of the tensor, other than those of 1."""
    return [length for length in tensor.shape[1:] if length and length > 1]


def named(outputs: Sequence[Tensor], pattern: str) -> Tensor | None:
    return next((tensor for tensor in outputs if re.search(pattern, tensor.name, re.IGNORECASE)), None)


def _candidates(head: Head, outputs: Sequence[Tensor], size: Size, values: Mapping[str, Array]) -> list[HeadName]:
    first, ranks = outputs[0], [len(tensor.shape) for tensor in outputs]
    integers = [tensor for tensor in outputs if "int" in tensor.dtype]
    if named(outputs, "cov") and named(outputs, "bbox"):
        return ["detectnet"]
    if named(outputs, "logits") and named(outputs, "boxes") and not integers:
        return ["detr", "detr_sigmoid"]
    if named(outputs, "generate_detections"):
        return ["mask_rcnn"]
    if len(outputs) == 4 and any(tensor.shape[2:] == (4,) for tensor in outputs):
        return _nms_candidates(outputs)
    if len(outputs) == 2 and any(len(t.shape) == 4 and t.shape[1] == 1 and t.shape[3] == 7 for t in outputs):
        return ["ssd_nms"]
    if len(outputs) == 3 and first.shape[2:] == (4,):
        return ["deepstream_yolo", "deepstream_yoloe"]
    if ranks == [2, 2] and len(integers) == 1 and first.shape == outputs[1].shape and lengths(first):
        return ["ctc"]
    if all(len(lengths(tensor)) <= 1 for tensor in outputs) and head.task in (None, "classification"):
        return [] if integers else ["classifier"]
    if len(lengths(first)) >= 2 and (ranks[0] == 4 or first in integers):
        return ["segmentation"] if _is_picture_shaped(first, size) and head.task != "detection" else []
    return _grid_candidates(head, first, size, values[first.name]) if ranks[0] == 3 else []


def _nms_candidates(outputs: Sequence[Tensor]) -> list[HeadName]:
    producer = outputs[0].producer or ""
    if producer.endswith("in pixels"):
        return ["efficient_nms"]
    if named(outputs, "^detection_boxes") and not producer.startswith("BatchedNMS"):
        return ["efficient_nms", "efficientdet", "tf_ssd"]  # the same names, with x and y in either order
    if producer.startswith("BatchedNMS") or named(outputs, "^BatchedNMS|^nmsed_boxes"):
        return ["batched_nms"]
    if producer.startswith("EfficientNMS") or named(outputs, "^det_boxes"):
        return ["efficient_nms"]
    return ["batched_nms", "efficient_nms"]


def _is_picture_shaped(tensor: Tensor, size: Size) -> bool:
    sides = lengths(tensor)
    pairs = (sides[:2], sides[-2:])
    return any(abs(height * size.width / size.height - width) <= 1 + 0.05 * width for height, width in pairs)


def _grid_candidates(head: Head, tensor: Tensor, size: Size, values: Array) -> list[HeadName]:
    _, rows, columns = values.shape
    if strides_of(columns, size) and rows > 4:
        return ["yolov8"]
    one_anchor, three_anchors = strides_of(rows, size), rows % 3 == 0 and strides_of(rows // 3, size)
    if not (one_anchor or three_anchors):
        return ["nms_free"] if columns == 6 else []
    if one_anchor and columns > 5 and np.abs(values[..., :4]).max() < 12 < min(size) / 4:
        # Decoded boxes would be as large as the input, or else fractions of it, which are never far below 0.
        return ["yolox"] if values[..., :4].min() < -0.2 else []
    if columns == 6:
        return ["deepstream_yolo", "yolov5", "yolov8"] if one_anchor else ["deepstream_yolo", "yolov5"]
    if three_anchors or head.classes == columns - 5:
        return ["yolov5"]
    return ["yolov8"] if head.classes == columns - 4 or columns == 5 else ["yolov5", "yolov8"]
