"""How `guess` scores a detector."""

import numpy as np

from unskew.tasks.detection.boxes import Boxes
from unskew.tasks.detection.overlap import iou_matrix
from unskew.tasks.ranking import Measure, Seen, for_each_image, mirror_agreement

_MATCH_IOU = 0.5


def _shared_boxes(a: Boxes, b: Boxes) -> float:
    """How many boxes both have, each counted by the product of its two scores."""
    alike = (iou_matrix(a.xyxy, b.xyxy) >= _MATCH_IOU) & (a.classes[:, None] == b.classes)
    pairs = alike * a.scores[:, None] * b.scores
    return float(min(pairs.max(axis=axis, initial=0).sum() for axis in (0, 1)))


def _box_f1(one: Seen) -> float:
    true = Boxes(one.truth.xyxy, np.ones(len(one.truth.classes)), one.truth.classes)[~one.truth.ignored]
    true = true.without_size(one.size, mirrored=False)
    return 2 * _shared_boxes(one.answer, true) / (float(one.answer.scores.sum()) + len(true) or 1)


TRUE_BOXES = Measure("F1 against the annotated boxes", for_each_image(_box_f1))
MIRRORED_BOXES = mirror_agreement("boxes found again in the mirror image", _shared_boxes)
