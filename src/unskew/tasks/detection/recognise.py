"""Tell a detector's head from its outputs' names and shapes."""

from collections.abc import Mapping, Sequence

import numpy as np

from unskew.graph.signature import Tensor
from unskew.recipe.sizes import Size
from unskew.recipe.values import Array
from unskew.tasks.base import lengths, named
from unskew.tasks.detection.heads import BOX_HEADS, strides_of
from unskew.tasks.head import Head


def box_class_counts(name: str, outputs: Sequence[Tensor]) -> tuple[int, ...]:
    sides = lengths(outputs[0])
    if name in ("yolov5", "yolov8", "yolox") and len(outputs) == 1 and len(sides) == 2:
        return (min(sides) - (4 if name == "yolov8" else 5),)
    if name == "detectnet" and all(len(tensor.shape) == 4 for tensor in outputs):
        return (min(tensor.shape[1] or 1 for tensor in outputs),)
    if BOX_HEADS[name].is_detr:
        logits = named(outputs, "logit") or min(outputs, key=lambda tensor: tensor.shape[-1] == 4)
        return ((logits.shape[-1] or 1) - (name == "detr"),)
    return ()


def box_heads_for(head: Head, outputs: Sequence[Tensor], size: Size, values: Mapping[str, Array]) -> list[str]:
    first = outputs[0]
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
    is_table = (
        len(first.shape) == 3 and first not in integers and (len(lengths(first)) == 2 or head.task == "detection")
    )
    return _grid_candidates(head, first, size, values[first.name]) if is_table else []


def _nms_candidates(outputs: Sequence[Tensor]) -> list[str]:
    producer = outputs[0].producer or ""
    if outputs[0].pixel_boxes:
        return ["efficient_nms"]
    if named(outputs, "^detection_boxes") and not producer.startswith("BatchedNMS"):
        return ["efficient_nms", "efficientdet", "tf_ssd"]  # the same names, with x and y in either order
    if producer.startswith("BatchedNMS") or named(outputs, "^BatchedNMS|^nmsed_boxes"):
        return ["batched_nms"]
    if producer.startswith("EfficientNMS") or named(outputs, "^det_boxes"):
        return ["efficient_nms"]
    return ["batched_nms", "efficient_nms"]


def _grid_candidates(head: Head, tensor: Tensor, size: Size, values: Array) -> list[str]:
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
