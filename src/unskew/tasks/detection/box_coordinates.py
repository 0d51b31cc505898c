"""Boxes that are the right ones in the wrong coordinates."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from unskew.findings import Finding
from unskew.recipe.plan import Plan
from unskew.recipe.values import Array
from unskew.tasks.causes import FEWEST_DECISIONS, Cause, Pair, Pairs
from unskew.tasks.detection.boxes import Boxes
from unskew.tasks.detection.matching import SAME_PLACE, SCORE_MARGIN
from unskew.tasks.detection.overlap import iou_matrix

_LEAST_FITTED = 8  # a fit has four free numbers, so it needs more boxes than a named fault does
_MAP_BACK = "Map the boxes back by undoing the preprocessing: subtract the padding, then divide by the scale."


class BoxFault(NamedTuple):
    what: str
    fix: str
    undo: Callable[[Array, Plan], Array]


def _source(plan: Plan) -> Array:
    return np.array([plan.source.width, plan.source.height] * 2, float)


def _input(plan: Plan) -> Array:
    return np.array([plan.size.width, plan.size.height] * 2, float)


def _scale(plan: Plan) -> Array:
    return np.array([axis.scale for axis in plan.axes[::-1]] * 2)


def _from_centres(boxes: Array) -> Array:
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


def _added(boxes: Array, sign: int) -> Array:
    return np.hstack([boxes[:, :2], boxes[:, 2:] + sign * boxes[:, :2]])


def _centred(boxes: Array, plan: Plan) -> Array:
    return plan.to_source(boxes * _scale(plan) + (_input(plan) - _source(plan) * _scale(plan)) / 2)


_RIGHT = BoxFault("", "", lambda boxes, _: boxes)
_CONVERT = "Write x1, y1, x2, y2 in JSON Lines, and x, y, width, height in COCO results."
_FORMS = (
    _RIGHT,
    BoxFault(
        "hold a width and height where the far corner belongs (xywh for xyxy)", _CONVERT, lambda b, _: _added(b, 1)
    ),
    BoxFault(
        "hold the far corner where a width and height belong (xyxy for xywh)", _CONVERT, lambda b, _: _added(b, -1)
    ),
    BoxFault("hold a centre, a width and a height", _CONVERT, lambda b, _: _from_centres(b)),
    BoxFault("start at their centre instead of their corner", _CONVERT, lambda b, _: _from_centres(_added(b, -1))),
)
_AXES = (_RIGHT, BoxFault("have x and y exchanged", "Put x first.", lambda b, _: b[:, [1, 0, 3, 2]]))
_SPACES = (
    _RIGHT,
    BoxFault("are still in the pixels of the model's input", _MAP_BACK, lambda b, plan: plan.to_source(b)),
    BoxFault("are fractions of the image", "Multiply by its width and height.", lambda b, plan: b * _source(plan)),
    BoxFault("are still fractions of the model's input", _MAP_BACK, lambda b, plan: plan.to_source(b * _input(plan))),
    BoxFault(
        "were scaled back with the padding or the crop's offset not removed",
        _MAP_BACK,
        lambda b, plan: plan.to_source(b * _scale(plan)),
    ),
    BoxFault(
        "were mapped back as if the image had been stretched over the whole input",
        _MAP_BACK,
        lambda b, plan: plan.to_source(b / _source(plan) * _input(plan)),
    ),
    BoxFault("were mapped back as if the padding were on both sides", _MAP_BACK, _centred),
    BoxFault(
        "were scaled with the image's width and height exchanged",
        "Scale x by the width, and y by the height.",
        lambda b, plan: b / _source(plan)[::-1] * _source(plan),
    ),
)


def misplaced(paired: Pairs[Boxes]) -> Cause[Boxes] | None:
    """The simplest faults that lay the deployment's boxes on training's. It ignores classes, which may be wrong."""
    pairs = [
        replace(pair, train=train, deploy=deploy)
        for pair in paired.sampled().pairs
        if len(train := pair.train.above(paired.threshold - SCORE_MARGIN))
        and len(deploy := pair.deploy.above(paired.threshold)[:20])
    ]
    if sum(len(pair.deploy) for pair in pairs) < FEWEST_DECISIONS or (before := _overlap(pairs, ())) > 0.98:
        return None
    named = ([fault for fault in faults if fault is not _RIGHT] for faults in product(_FORMS, _AXES, _SPACES))
    tried = [
        (_overlap(pairs, faults), faults) for faults in (*sorted(named, key=len), *([one] for one in _fitted(pairs)))
    ]
    most = max(overlap for overlap, _ in tried)
    after, faults = next(one for one in tried if one[0] > most - 0.01)
    if after < SAME_PLACE or 1 - after > (1 - before) / 2 or not faults:
        return None
    summary = f"The boxes {', and '.join(fault.what for fault in faults)}."
    finding = Finding("boxes.coordinates", summary, " ".join(fault.fix for fault in faults))
    return Cause(finding, lambda pair: replace(pair, deploy=_undone(pair, faults)))


def _undone(pair: Pair[Boxes], faults: Sequence[BoxFault]) -> Boxes:
    xyxy = pair.deploy.xyxy
    for fault in faults:
        xyxy = fault.undo(xyxy, pair.plan)
    return pair.deploy.moved_to(xyxy)


def _overlap(pairs: Sequence[Pair[Boxes]], faults: Sequence[BoxFault]) -> float:
    """The mean IoU of each of the deployment's boxes with the nearest of training's."""
    best = [iou_matrix(_undone(p, faults).clipped(p.plan.source).xyxy, p.train.xyxy).max(axis=1) for p in pairs]
    return float(np.concatenate(best).mean())


def _fitted(pairs: Sequence[Pair[Boxes]]) -> Iterator[BoxFault]:
    """Faults with numbers of their own, from the boxes that their class alone pairs up."""
    rows = [
        (pair.train.xyxy[pair.train.classes == index][0], pair.deploy.xyxy[at], _source(pair.plan))
        for pair in pairs
        for index, at in zip(*np.unique(pair.deploy.classes, return_index=True), strict=True)
        if index in pair.train.classes
    ]
    if len(rows) < _LEAST_FITTED:
        return
    train, deploy, sizes = map(np.array, zip(*rows, strict=True))
    shift = _by_axis(deploy - train)
    yield BoxFault(
        f"are shifted by {shift[0]:.0f} pixels in x and {shift[1]:.0f} in y",
        "Look for a padding, a crop or a region of interest whose offset is not undone.",
        lambda b, _: b - shift,
    )
    growth = (deploy[:, 2:] - deploy[:, :2]) / np.maximum(train[:, 2:] - train[:, :2], 1)
    scale, frame = _by_axis(growth), _by_axis(growth * sizes[:, :2])
    if scale.min() <= 0:
        return
    rescale = "Scale them to the image's own size."
    scaled = f"are scaled by {scale[0]:.3g} in x and {scale[1]:.3g} in y"
    yield BoxFault(scaled, rescale, lambda b, _: b / scale)
    framed = f"are in the pixels of a {frame[1]:.0f}x{frame[0]:.0f} frame, such as a muxer's"
    yield BoxFault(framed, rescale, lambda b, plan: b / frame * _source(plan))
    rest = _by_axis(deploy - train * scale)
    yield BoxFault(
        f"{scaled}, then shifted by {rest[0]:.0f} and {rest[1]:.0f}", _MAP_BACK, lambda b, _: (b - rest) / scale
    )


def _by_axis(values: Array) -> Array:
    """The medians of x and of y, once for each corner."""
    return np.tile(np.median(values.reshape(-1, 2), axis=0), 2)
