"""A detector's outputs to boxes: decode, threshold, suppress, and map back to the source."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from unskew.errors import UnskewError
from unskew.graph.session import open_session
from unskew.graph.signature import Tensor
from unskew.recipe.sizes import Size
from unskew.recipe.values import Array
from unskew.tasks.answers import Boxes
from unskew.tasks.head import Head, HeadName
from unskew.tasks.view import View

THRESHOLD = 0.25
TOP_K = 300
_USUAL_IOU = 0.5

# Heads whose boxes still overlap, with the IoU at which their makers evaluate them.
NMS_IOU: dict[HeadName, float] = {
    "yolov5": 0.6,
    "yolov8": 0.7,
    "yolox": 0.65,
    "deepstream_yolo": 0.45,
    "deepstream_yoloe": 0.45,
    "detectnet": 0.5,
}


def nms_iou(name: HeadName, head: Head) -> float | None:
    """None if the boxes need no NMS."""
    if not (name in NMS_IOU if head.overlapping is None else head.overlapping):
        return None
    return NMS_IOU.get(name, _USUAL_IOU) if head.iou is None else head.iou


class Detector:
    def __init__(self, name: HeadName, head: Head, outputs: tuple[Tensor, ...], size: Size) -> None:
        from unskew.graph.builder import Builder  # classifiers need no onnx
        from unskew.tasks.fragments import box_rows

        self.name, self.head, self.size = name, head, size
        self.clips = not name.startswith("detr")  # the DETR family's own code does not clip
        builder = Builder("head")
        rows = Tensor(box_rows(builder, name, head, outputs, size), (None, None, 6), "float32")
        self.session = open_session(builder.model(outputs, [rows]).SerializeToString(), threads=1)

    def rows(self, values: Mapping[str, Array]) -> Array:
        return np.asarray(self.session.run(None, dict(values))[0])

    def select(self, rows: Array, view: View) -> Boxes:
        from unskew.tasks.deepstream import nvinfer_boxes
        from unskew.tasks.overlap import suppress

        head, rules, plan = self.head, self.head.boxes, view.plan
        if rules:
            lowest = min(own.threshold for own in (rules.default, *dict(rules.per_class).values()))
        else:
            lowest = THRESHOLD if head.threshold is None else head.threshold
        rows = rows[(rows[:, 4] >= np.float32(lowest)) & (rows[:, 4] > 0) & (rows[:, 5] >= 0)]
        self._check_units(rows)
        boxes = Boxes(rows[:, :4].astype(np.float64), rows[:, 4], rows[:, 5].astype(np.int64))
        if rules:
            return nvinfer_boxes(boxes, self.name, head, rules, view)
        if (iou := nms_iou(self.name, head)) is not None:
            boxes = suppress(boxes, iou, head.top_k or TOP_K)
        xyxy = plan.to_source(boxes.xyxy)
        if self.clips:
            xyxy = np.clip(xyxy, 0, [plan.source.width, plan.source.height] * 2)
        return replace(boxes, xyxy=xyxy).best_first()

    def _check_units(self, rows: Array) -> None:
        """Refuse numbers that cannot be this head's, so that a wrong head never passes for a weak model."""
        if not len(rows):
            return
        reach = np.median(np.abs(rows[:, :4]).max(axis=1))
        if rows[:, 4].max() > 1.01:
            problem = f"scores of up to {rows[:, 4].max():.3g}"
        elif (rows[:, 5] % 1).any():
            problem = "classes that are not whole numbers"
        elif not 1.5 < reach < 20 * max(self.size) and reach and len(rows) > (reach <= 1.5):
            problem = f"boxes about {reach:.3g} pixels from the corner of a {self.size} input"
        else:
            return
        raise UnskewError(f"read as {self.name}, the model's outputs give {problem}. Give another head with --head.")
