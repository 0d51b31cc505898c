"""The detector heads, as rows of data. Each decodes with ONNX nodes: `run` executes them and `export` appends them.

Decoding ends in rows [batch, boxes, 6]: x1, y1, x2, y2 in input pixels, score, class. Unused rows score 0.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unskew.graph.signature import Tensor
from unskew.recipe.sizes import Size
from unskew.tasks.base import lengths, named
from unskew.tasks.head import Head

if TYPE_CHECKING:
    from unskew.graph.builder import Builder

_STRIDES = [(8, 16, 32), (8, 16, 32, 64), (16, 32), (4, 8, 16, 32)]


class HeadMisfit(Exception):
    """The outputs are not what this head reads."""


@dataclass(frozen=True)
class _Graph:
    b: "Builder"
    outputs: Sequence[Tensor]
    size: Size
    head: Head

    def floats(self, tensor: Tensor | None, columns: int) -> str:
        """The tensor as float32 [batch, rows, columns]."""
        if tensor is None or columns < 1 or math.prod(lengths(tensor)) % columns:
            raise HeadMisfit
        return self.b.Reshape(self.b.cast(tensor.name, "float32"), [0, -1, columns])

    def table(self, least: int, most: int | None = None) -> tuple[str, int, int]:
        """The first output, which must be a table with a fitting number of columns; its rows and columns."""
        rows, columns = _last_two(self.outputs[0])
        if not least <= columns <= (most or columns):
            raise HeadMisfit
        return self.floats(self.outputs[0], columns), rows, columns

    def corners(self, centres: str) -> str:
        centre, half = self.b.columns(centres, 0, 2), self.b.Mul(self.b.columns(centres, 2, 4), 0.5)
        return self.b.Concat(self.b.Sub(centre, half), self.b.Add(centre, half), axis=-1)

    def in_pixels(self, fractions: str) -> str:
        return self.b.Mul(fractions, [float(self.size.width), float(self.size.height)] * 2)

    def swap_axes(self, yxyx: str) -> str:
        return self.b.Gather(yxyx, [1, 0, 3, 2], axis=2)

    def best(self, scores: str) -> tuple[str, str]:
        """Each row's best score and its class."""
        classes = self.b.ArgMax(scores, axis=2)
        return self.b.GatherElements(scores, classes, axis=2), self.b.cast(classes, "float32")

    def rows(self, *parts: str) -> str:
        return self.b.Concat(*parts, axis=-1)


def box_rows(b: "Builder", head: Head, outputs: Sequence[Tensor], size: Size) -> str:
    """Add the nodes that decode `outputs`, whose lengths past the batch are all known, and return the rows."""
    return BOX_HEADS[str(head.name)].decode(_Graph(b, outputs, size, head))


def strides_of(cells: int, size: Size) -> tuple[int, ...] | None:
    """The YOLO grids that have this many cells in all."""
    return next((s for s in _STRIDES if cells == sum(math.prod(grid_of(size, stride)) for stride in s)), None)


def grid_of(size: Size, stride: int) -> Size:
    return Size(-(-size.height // stride), -(-size.width // stride))


def _last_two(tensor: Tensor | None) -> tuple[int, int]:
    if tensor is None or len(tensor.shape) < 3:
        raise HeadMisfit
    return tensor.shape[-2] or 0, tensor.shape[-1] or 0


def _yolov5(g: _Graph) -> str:
    table, _, columns = g.table(6)
    return _with_objectness(g, table, table, columns)


def _yolox(g: _Graph) -> str:
    b = g.b
    table, rows, columns = g.table(6)
    strides = strides_of(rows, g.size)
    if strides is None:
        raise HeadMisfit
    cells = np.array([(x, y, s) for s in strides for y, x in np.ndindex(grid_of(g.size, s))], np.float32)
    centre = b.Mul(b.Add(b.columns(table, 0, 2), cells[:, :2]), cells[:, 2:])
    sides = b.Mul(b.Exp(b.columns(table, 2, 4)), cells[:, 2:])
    return _with_objectness(g, b.Concat(centre, sides, axis=-1), table, columns)


def _with_objectness(g: _Graph, centres: str, table: str, columns: int) -> str:
    score, index = g.best(g.b.columns(table, 5, _last_class(g, 5, columns)))
    return g.rows(g.corners(centres), g.b.Mul(score, g.b.columns(table, 4, 5)), index)


def _last_class(g: _Graph, first: int, columns: int) -> int:
    """Mask coefficients, key points or an angle may follow the class scores."""
    if len(g.outputs) == 2 and len(g.outputs[1].shape) == 4:
        return columns - (g.outputs[1].shape[1] or 0)
    return first + g.head.classes if g.head.classes and g.head.task not in (None, "detection") else columns


def _yolov8(g: _Graph) -> str:
    table, rows, columns = g.table(1)
    if strides_of(columns, g.size) or (rows < columns and not strides_of(rows, g.size)):
        table, columns = g.b.Transpose(table, perm=[0, 2, 1]), rows
    if columns < 5:
        raise HeadMisfit
    return g.rows(g.corners(table), *g.best(g.b.columns(table, 4, _last_class(g, 4, columns))))


def _ready_rows(g: _Graph) -> str:
    return g.b.columns(g.table(6, 6 if g.head.task in (None, "detection") else None)[0], 0, 6)


def _rtdetr_rows(g: _Graph) -> str:
    table, _, columns = g.table(5)
    rest = [g.b.columns(table, 4, 6)] if columns == 6 else g.best(g.b.columns(table, 4, columns))
    return g.rows(g.in_pixels(g.corners(table)), *rest)


def _three_outputs(g: _Graph, centres: bool) -> str:
    if len(g.outputs) == 1:
        return _ready_rows(g)
    if len(g.outputs) != 3:
        raise HeadMisfit
    boxes = g.table(4, 4)[0]
    return g.rows(g.corners(boxes) if centres else boxes, g.floats(g.outputs[1], 1), g.floats(g.outputs[2], 1))


def _counted(g: _Graph, fractions: bool, yxyx: bool) -> str:
    """Boxes, scores and classes, of which only the first `count` are real."""
    boxes = next((tensor for tensor in g.outputs if tensor.shape[2:] == (4,)), None)
    count = named(g.outputs, "num|count") or next((tensor for tensor in g.outputs if not lengths(tensor)), None)
    rest = [tensor for tensor in g.outputs if tensor not in (boxes, count)]
    if boxes is None or len(rest) != 2:
        raise HeadMisfit
    classes = named(rest, "class|label") or rest[1]
    scores = g.floats(rest[rest[0] is classes], 1)
    if count:
        position = np.arange(_last_two(boxes)[0], dtype=np.float32)[:, None]
        scores = g.b.Mul(scores, g.b.cast(g.b.Less(position, g.floats(count, 1)), "float32"))
    corners = g.swap_axes(g.floats(boxes, 4)) if yxyx else g.floats(boxes, 4)
    return g.rows(g.in_pixels(corners) if fractions else corners, scores, g.floats(classes, 1))


def _ssd_nms(g: _Graph) -> str:
    # Unused rows have the class -1 and the score 0, so the count, whose bits are mistyped, is not needed.
    table = g.floats(next((tensor for tensor in g.outputs if tensor.shape[-1] == 7), None), 7)
    return g.rows(g.in_pixels(g.b.columns(table, 3, 7)), g.b.columns(table, 2, 3), g.b.columns(table, 1, 2))


def _mask_rcnn(g: _Graph) -> str:
    table = g.floats(next((tensor for tensor in g.outputs if tensor.shape[2:] == (6,)), None), 6)
    return g.b.Gather(table, [1, 0, 3, 2, 5, 4], axis=2)


def _detectnet(g: _Graph) -> str:
    b, coverage, offsets = g.b, named(g.outputs, "cov"), named(g.outputs, "bbox")
    height, width = _last_two(coverage)
    if coverage is None or offsets is None or math.prod(lengths(offsets)) != 4 * math.prod(lengths(coverage)):
        raise HeadMisfit
    index, y, x = np.indices((coverage.shape[1] or 1, height, width), np.float32).reshape(3, -1, 1)
    x, y = x * math.ceil(g.size.width / width), y * math.ceil(g.size.height / height)
    by_cell = b.Transpose(b.Reshape(g.floats(offsets, 1), [0, -1, 4, height * width]), perm=[0, 1, 3, 2])
    reach = b.Mul(b.Reshape(by_cell, [0, -1, 4]), [sign * g.head.grid_scale for sign in (-1.0, -1.0, 1.0, 1.0)])
    scores = g.floats(coverage, 1)
    corners = b.Add(reach, np.hstack([x, y, x, y]) + np.float32(g.head.grid_offset))
    return g.rows(corners, scores, b.Add(b.Mul(scores, 0.0), index))


def _queries(g: _Graph) -> tuple[str, str, int, int]:
    """A DETR's boxes and logits, and how many queries and classes it has."""
    boxes = named(g.outputs, "box") or next((tensor for tensor in g.outputs if tensor.shape[2:] == (4,)), None)
    logits = named(g.outputs, "logit") or next((tensor for tensor in g.outputs if tensor is not boxes), None)
    queries, classes = _last_two(logits)
    return g.in_pixels(g.corners(g.floats(boxes, 4))), g.floats(logits, classes), queries, classes


def _detr(g: _Graph) -> str:
    boxes, logits, _, classes = _queries(g)
    return g.rows(boxes, *g.best(g.b.columns(g.b.Softmax(logits, axis=2), 0, classes - 1)))


def _detr_argmax(g: _Graph) -> str:
    boxes, logits, _, _ = _queries(g)
    logit, index = g.best(logits)
    return g.rows(boxes, g.b.Mul(g.b.Sigmoid(logit), g.b.cast(g.b.Greater(index, 0.0), "float32")), index)


def _detr_sigmoid(g: _Graph) -> str:
    b = g.b
    boxes, logits, queries, classes = _queries(g)
    best = min(g.head.top_k or queries, queries * classes)
    logit, pair = (b.Unsqueeze(v, axes=[2]) for v in b.node("TopK", b.Reshape(logits, [0, -1]), [best], outputs=2))
    query = b.Div(pair, classes)
    index = b.cast(b.Sub(pair, b.Mul(query, classes)), "float32")
    return g.rows(b.GatherElements(boxes, b.Tile(query, [1, 1, 4]), axis=1), b.Sigmoid(logit), index)


class ParserRules(NamedTuple):
    """What DeepStream's parser for a head does besides decoding."""

    from_nvidia: bool = True  # NVIDIA's clip at the last pixel, and the community's after it
    first_threshold: bool = False  # it holds every class to the threshold of class 0
    most_boxes: int | None = None
    clips_sides: bool = False  # it clips the corner and the sides, each on its own


class BoxHead(NamedTuple):
    decode: Callable[[_Graph], str]
    iou: float | None = None  # if its boxes still overlap, the IoU at which its makers evaluate it
    parser: ParserRules = ParserRules()
    is_detr: bool = False  # these read the same tensors, and their makers' code does not clip boxes


_COMMUNITY = ParserRules(from_nvidia=False)
_NMS_PLUGIN = ParserRules(first_threshold=True, most_boxes=201)
_SSD = ParserRules(first_threshold=True, clips_sides=True)

# docs/models.md has the layout of each.
BOX_HEADS = {
    "yolov5": BoxHead(_yolov5, 0.6, _COMMUNITY),
    "yolov8": BoxHead(_yolov8, 0.7, _COMMUNITY),
    "yolox": BoxHead(_yolox, 0.65, _COMMUNITY),
    "nms_free": BoxHead(_ready_rows, parser=_COMMUNITY),
    "deepstream_yolo": BoxHead(partial(_three_outputs, centres=True), 0.45, _COMMUNITY),
    "deepstream_yoloe": BoxHead(partial(_three_outputs, centres=False), 0.45, _COMMUNITY),
    "batched_nms": BoxHead(partial(_counted, fractions=True, yxyx=False), parser=_NMS_PLUGIN),
    "efficient_nms": BoxHead(partial(_counted, fractions=False, yxyx=False), parser=_NMS_PLUGIN),
    "efficientdet": BoxHead(partial(_counted, fractions=False, yxyx=True), parser=_SSD),
    "tf_ssd": BoxHead(partial(_counted, fractions=True, yxyx=True)),
    "ssd_nms": BoxHead(_ssd_nms, parser=_SSD),
    "detectnet": BoxHead(_detectnet, 0.5),
    "detr": BoxHead(_detr, is_detr=True),
    "detr_sigmoid": BoxHead(_detr_sigmoid, is_detr=True),
    "detr_argmax": BoxHead(_detr_argmax, parser=ParserRules(most_boxes=200), is_detr=True),
    "rtdetr_rows": BoxHead(_rtdetr_rows),
    "mask_rcnn": BoxHead(_mask_rcnn, parser=ParserRules(first_threshold=True)),
}
