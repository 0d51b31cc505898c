"""Average precision for each class: COCO's, and TAO's two modes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from unskew.errors import UnskewError
from unskew.recipe.values import Array
from unskew.tasks.base import Evaluation, Metric, MetricOptions
from unskew.tasks.detection.boxes import Boxes, TrueBoxes
from unskew.tasks.predictions import Labels, label_of

TAO_IOU = 0.5
_COCO_MOST = 100  # detections of one class in one image


class Scene(NamedTuple):
    """One image's truth and detections."""

    truth: TrueBoxes
    found: Boxes


class ClassPrecision(NamedTuple):
    boxes: int  # true ones that count
    figures: dict[str, float]  # always "ap"; for COCO also at single overlaps, and for the sizes that occur


@dataclass(frozen=True)
class ClassAp:
    index: int
    label: str
    boxes: int
    ap: float
    ap50: float | None


@dataclass(frozen=True)
class Precision(Evaluation):
    """`details` has COCO's ap50, ap75, small, medium and large, as far as such boxes occur."""

    map: float
    mode: str
    threshold: float
    details: dict[str, float]
    classes: tuple[ClassAp, ...]


@dataclass
class MeanAveragePrecision(Metric[Boxes]):
    name, title, is_percentage, needs_annotations = "map", "mAP", False, True

    scenes: list[Scene] = field(default_factory=list)

    @property
    def images(self) -> int:
        return len(self.scenes)

    def add(self, answer: Boxes, truth: object) -> None:
        if isinstance(truth, TrueBoxes):
            self.scenes.append(Scene(truth, answer))

    def merge(self, other: "MeanAveragePrecision") -> None:
        self.scenes += other.scenes

    def headline(self) -> float | None:
        return mean_figures(average_precisions(self.scenes, "coco").values()).get("ap")

    def is_chance(self) -> bool:
        return (headline := self.headline()) is not None and headline < 0.01

    def evaluation(self, base: Evaluation, labels: Labels, options: MetricOptions) -> Precision:
        by_class = average_precisions(self.scenes, options.ap)
        if not by_class:
            raise UnskewError("the images have no annotated box that counts, so there is no precision to measure.")
        details = mean_figures(by_class.values())
        classes = tuple(
            ClassAp(index, label_of(labels, index), boxes, figures["ap"], figures.get("ap50"))
            for index, (boxes, figures) in by_class.items()
        )
        mean = details.pop("ap")
        return Precision(
            base.images, base.unreadable, base.notes, mean, options.ap, options.threshold, details, classes
        )


def average_precisions(scenes: Iterable[Scene], mode: str) -> dict[int, ClassPrecision]:
    """For each class that has a true box. One class at a time, so the cost is that of the boxes alone."""
    by_class: defaultdict[int, list[Scene]] = defaultdict(list)
    for scene in scenes:
        for index in {*scene.truth.classes.tolist(), *scene.found.classes.tolist()}:
            by_class[index].append(scene)
    results = {}
    for index in sorted(by_class):
        own = [_only(index, scene) for scene in by_class[index]]
        if boxes := _true_count(own):
            results[index] = ClassPrecision(boxes, AP_MODES[mode](own))
    return results


def mean_figures(classes: Iterable[ClassPrecision]) -> dict[str, float]:
    values = defaultdict(list)
    for one in classes:
        for name, value in one.figures.items():
            values[name].append(value)
    return {name: float(np.mean(each)) for name, each in values.items()}


def _only(index: int, scene: Scene) -> Scene:
    truth, found = scene
    own = truth.classes == index
    of_class = TrueBoxes(truth.xyxy[own], truth.classes[own], truth.ignored[own], truth.areas[own])
    return Scene(of_class, found[found.classes == index])


def _true_count(scenes: Sequence[Scene]) -> int:
    return sum(int((~scene.truth.ignored).sum()) for scene in scenes)


def _coco(scenes: Sequence[Scene]) -> dict[str, float]:
    from faster_coco_eval import COCO, COCOeval_faster

    true: list[dict[str, Any]] = []
    found: list[dict[str, Any]] = []
    for image, (truth, boxes) in enumerate(scenes):
        for box, crowd, area in zip(to_xywh(truth.xyxy), truth.ignored.tolist(), truth.areas.tolist(), strict=True):
            true.append({"image_id": image, "bbox": box, "area": area, "iscrowd": int(crowd)})
        for box, score in zip(to_xywh(boxes.xyxy[:_COCO_MOST]), boxes.scores.tolist(), strict=False):
            found.append({"image_id": image, "bbox": box, "area": box[2] * box[3], "score": score})
    common = {"images": [{"id": image} for image in range(len(scenes))], "categories": [{"id": 1}]}
    sides = (
        COCO({**common, "annotations": [{**row, "id": at, "category_id": 1} for at, row in enumerate(rows, 1)]})
        for rows in (true, found)
    )
    evaluator = COCOeval_faster(*sides, "bbox")
    evaluator.params.maxDets = [_COCO_MOST]
    evaluator.evaluate()
    evaluator.accumulate()
    by_overlap, *by_size = evaluator.eval["precision"][:, :, 0, :, 0].mean(axis=1).T
    figures = {"ap": by_overlap.mean(), "ap50": by_overlap[0], "ap75": by_overlap[5]}
    figures |= {size: aps.mean() for size, aps in zip(("small", "medium", "large"), by_size, strict=True)}
    return {name: float(value) for name, value in figures.items() if value >= 0}


def to_xywh(xyxy: Array) -> list[list[float]]:
    rows: list[list[float]] = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]]).tolist()
    return rows


def _tao(area: Callable[[Array, Array], float], scenes: Sequence[Scene]) -> dict[str, float]:
    outcomes = [outcome for scene in scenes for outcome in _tao_matches(scene)]
    hits = np.cumsum([hit for _, hit in sorted(outcomes, key=lambda outcome: -outcome[0])])
    precision = hits / np.arange(1, len(hits) + 1)
    return {"ap": area(hits / _true_count(scenes), np.maximum.accumulate(precision[::-1])[::-1])}


def _tao_matches(scene: Scene) -> Iterable[tuple[float, bool]]:
    """Best first, each detection takes the best box that is still free. Taking a difficult one counts for nothing."""
    from unskew.tasks.detection.overlap import iou_matrix

    truth, found = scene
    free = np.ones(len(truth.xyxy), bool)
    for score, ious in zip(found.scores.tolist(), iou_matrix(found.xyxy, truth.xyxy), strict=True):
        if (ious * free).max(initial=0) < TAO_IOU:
            yield score, False
            continue
        best = (ious * free).argmax()
        free[best] = False
        if not truth.ignored[best]:
            yield score, True


def _sampled(recall: Array, envelope: Array) -> float:
    return float(np.append(envelope, 0)[np.searchsorted(recall, np.linspace(0, 1, 11))].mean())


def _integrated(recall: Array, envelope: Array) -> float:
    return float((np.diff(recall, prepend=0) * envelope).sum())


AP_MODES: dict[str, Callable[[Sequence[Scene]], dict[str, float]]] = {
    "coco": _coco,
    "sample": partial(_tao, _sampled),
    "integrate": partial(_tao, _integrated),
}
