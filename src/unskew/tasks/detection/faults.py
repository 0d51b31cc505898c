"""Read a detector's final predictions, and find what went wrong after the model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from unskew.tasks.causes import Pair, PredictionChecks
from unskew.tasks.class_order import ClassOrder, Vote, score_gap
from unskew.tasks.detection.box_coordinates import misplaced
from unskew.tasks.detection.box_filtering import box_limit, score_floor, suppression
from unskew.tasks.detection.boxes import Boxes
from unskew.tasks.detection.matching import SAME_PLACE
from unskew.tasks.detection.overlap import iou_matrix
from unskew.tasks.predictions import Prediction


def renumber_boxes(table: Mapping[int, int], boxes: Boxes) -> Boxes:
    return replace(boxes, classes=np.array([table.get(index, index) for index in boxes.classes.tolist()], np.int64))


def _read(train: Boxes, predictions: Sequence[Prediction]) -> Boxes:
    xyxy = np.array([one.box for one in predictions], np.float64).reshape(-1, 4)
    scores, classes = [one.score for one in predictions], [one.index for one in predictions]
    return Boxes(xyxy, np.array(scores), np.array(classes, np.int64)).best_first()


def _votes(pair: Pair[Boxes], threshold: float) -> Iterator[Vote]:
    """Several classes often share one place, so the nearest score picks among them."""
    train, deploy = pair.train, pair.deploy.above(threshold)
    for at, ious in enumerate(iou_matrix(deploy.xyxy, train.xyxy)):
        if len(there := train[ious >= SAME_PLACE]):
            nearest = int(np.abs(there.scores - deploy.scores[at]).argmin())
            gap = score_gap(deploy.scores[at : at + 1], there.scores[nearest : nearest + 1])
            yield Vote(int(deploy.classes[at]), int(there.classes[nearest]), gap)


_ORDER = ClassOrder(_votes, renumber_boxes)
_FINDERS = (misplaced, _ORDER, score_floor, box_limit, suppression)
BOX_CHECKS = PredictionChecks(_read, _FINDERS, _ORDER.hints, "boxes that score under {threshold:.2g}")
