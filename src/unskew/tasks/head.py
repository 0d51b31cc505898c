"""What a pipeline says about turning outputs into predictions. None always means "not stated"."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, get_args

Task = Literal["classification", "detection", "segmentation", "instance_segmentation", "text", "other"]

HeadName = Literal[
    "classifier",  # one [classes] output for each attribute
    "yolov5",  # [boxes, 5 + classes]: pixel cx, cy, w, h, objectness, scores
    "yolov8",  # [4 + classes, boxes]: pixel cx, cy, w, h, scores
    "yolox",  # as yolov5, but still relative to the cells of the stride 8, 16 and 32 grids
    "nms_free",  # [boxes, 6]: pixel x1, y1, x2, y2, score, class, with nothing left to suppress
    "deepstream_yolo",  # the same rows before suppression, or three outputs: pixel cx, cy, w, h; scores; classes
    "deepstream_yoloe",  # three outputs: pixel x1, y1, x2, y2; scores; classes
    "batched_nms",  # count; x1, y1, x2, y2 as fractions of the input; scores; classes
    "efficient_nms",  # the same in pixels
    "efficientdet",  # the same with pixel y1, x1, y2, x2
    "tf_ssd",  # the same with y1, x1, y2, x2 as fractions
    "ssd_nms",  # [boxes, 7]: image, class, score, x1, y1, x2, y2 as fractions; count
    "detectnet",  # a coverage grid and a box grid
    "detr",  # logits and fractional cx, cy, w, h: softmax, where the last class means nothing
    "detr_sigmoid",  # the same tensors: the best (query, class) pairs after a sigmoid
    "detr_argmax",  # the same tensors: one class for each query, and class 0 dropped
    "rtdetr_rows",  # [boxes, 6]: fractional cx, cy, w, h, score, class
    "mask_rcnn",  # [boxes, 6]: pixel y1, x1, y2, x2, class, score; masks
    "segmentation",  # class scores for each pixel, or a ready class map
    "ctc",  # a class and a score for each step of a line of text
]
HEAD_NAMES: tuple[HeadName, ...] = get_args(HeadName)
DETECTORS = frozenset(HEAD_NAMES) - {"classifier", "segmentation", "ctc"}


@dataclass(frozen=True)
class ClassRules:
    """What DeepStream does with the boxes of one class, after its own overrides of the config."""

    threshold: float = 0.2
    post_threshold: float = 0.0
    iou: float = 0.3
    top_k: int | None = None
    eps: float = 0.0
    min_boxes: int = 0
    dbscan_min_score: float = 0.0
    min_width: int = 0
    min_height: int = 0
    max_width: int | None = None
    max_height: int | None = None
    roi_top: int = 0
    roi_bottom: int = 0


@dataclass(frozen=True)
class BoxRules:
    """DeepStream's clustering and filters. `hybrid` is DBSCAN without merging, then NMS."""

    clustering: Literal["nms", "dbscan", "hybrid", "none"] = "nms"
    default: ClassRules = ClassRules()
    per_class: tuple[tuple[int, ClassRules], ...] = ()
    dropped_classes: tuple[int, ...] = ()
    clip_to_frame: bool = False

    def of(self, index: int) -> ClassRules:
        return dict(self.per_class).get(index, self.default)


@dataclass(frozen=True)
class Head:
    task: Task | None = None
    name: HeadName | None = None
    classes: int | None = None  # as the output counts them, so with any background class
    softmax: bool | None = None  # whether post-processing applies one, whatever the model ends in
    threshold: float | None = None
    iou: float | None = None
    top_k: int | None = None
    overlapping: bool | None = None  # whether the boxes still need NMS, where the name does not settle it
    parser: str | None = None  # DeepStream's parser function, or "built-in"; None outside DeepStream
    boxes: BoxRules | None = None
    labelled: tuple[int, ...] | None = None  # how many classes of each output nvinfer finds a label for
    grid_scale: float = 35.0  # DetectNet_v2's box units
    grid_offset: float = 0.5

    def with_thresholds(self, new: Callable[[float], float]) -> "Head":
        """With every score threshold, DeepStream's for each class included, put through `new`."""

        def changed(own: ClassRules) -> ClassRules:
            return replace(own, threshold=new(max(own.threshold, own.post_threshold)), post_threshold=0.0)

        boxes = self.boxes and replace(
            self.boxes,
            default=changed(self.boxes.default),
            per_class=tuple((index, changed(own)) for index, own in self.boxes.per_class),
        )
        return replace(self, threshold=new(self.threshold or 0.0), boxes=boxes)
