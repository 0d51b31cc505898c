import numpy as np
import pytest

from unskew.tasks.classification.accuracy import TopK
from unskew.tasks.classification.scores import Scores
from unskew.tasks.detection.average_precision import MeanAveragePrecision, Scene, average_precisions, mean_figures
from unskew.tasks.detection.boxes import Boxes, TrueBoxes


def random_scene(rng):
    """Detections near the truth, with tied scores, crowds, and at times over a hundred of one class."""
    count = rng.integers(0, 8)
    corners = rng.integers(0, 200, (count, 2))
    xyxy = np.hstack([corners, corners + rng.integers(5, 150, (count, 2))]).astype(float)
    truth = TrueBoxes(xyxy, rng.integers(0, 4, count), rng.random(count) < 0.15, rng.uniform(9, 15000, count))
    near = rng.integers(0, count, rng.choice([0, 6, 300])) if count else np.zeros(0, int)
    classes = np.where(rng.random(len(near)) < 0.8, truth.classes[near], rng.integers(0, 6, len(near)))
    found = Boxes(xyxy[near] + rng.uniform(-2, 2, (len(near), 4)) * 1.2, rng.random(len(near)).round(2), classes)
    return Scene(truth, found.best_first())


@pytest.mark.parametrize("seed", range(4))
def test_coco_figures_equal_pycocotools(seed):
    pytest.importorskip("pycocotools")
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    rng = np.random.default_rng(seed)
    scenes = [random_scene(rng) for _ in range(25)]

    def rows(side, **columns):
        for image, scene in enumerate(scenes):
            boxes = scene[side]
            for at, (x1, y1, x2, y2) in enumerate(boxes.xyxy):
                row = {"image_id": image, "category_id": boxes.classes[at], "bbox": [x1, y1, x2 - x1, y2 - y1]}
                yield row | {key: getattr(boxes, name)[at] for key, name in columns.items()}

    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(scenes))],
        "categories": [{"id": index} for index in range(6)],
        "annotations": [row | {"id": at} for at, row in enumerate(rows(0, iscrowd="ignored", area="areas"), 1)],
    }
    truth.createIndex()
    oracle = COCOeval(truth, truth.loadRes(list(rows(1, score="scores"))), "bbox")
    oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    ours = mean_figures(average_precisions(scenes, "coco").values())
    figures = [ours.get(name, -1) for name in ("ap", "ap50", "ap75", "small", "medium", "large")]
    assert figures == pytest.approx(oracle.stats[:6], abs=1e-9)


def tao(true_lefts, found_lefts, mode, difficult=()):
    """Boxes 10 wide in a row, with detections best first."""

    def boxes(lefts):
        return np.array([[left, 0, left + 10, 10] for left in lefts], float).reshape(-1, 4)

    count, ignored = len(true_lefts), np.isin(true_lefts, difficult)
    truth = TrueBoxes(boxes(true_lefts), np.zeros(count, int), ignored, np.ones(count))
    found = Boxes(boxes(found_lefts), np.linspace(1, 0.5, len(found_lefts)), np.zeros(len(found_lefts), int))
    return average_precisions([Scene(truth, found)], mode)[0].figures["ap"]


def test_taos_modes_on_a_worked_example():
    # Hit, miss, hit of four boxes: precision 1 up to recall 1/4, 2/3 up to 1/2, and then none.
    example = ([0, 20, 40, 60], [0, 90, 20])
    assert tao(*example, "integrate") == pytest.approx(1 / 4 + 2 / 3 / 4)
    assert tao(*example, "sample") == pytest.approx((3 + 3 * 2 / 3) / 11)


@pytest.mark.parametrize("mode", ["sample", "integrate"])
def test_taos_matching(mode):
    assert tao([0, 3], [0, 1], mode) == 1  # Pascal VOC would call the second a duplicate
    assert tao([0, 20], [20, 0], mode, difficult=[20]) == 1
    assert tao([0], [], mode) == 0


def test_ranks_break_ties_as_the_predictions_do():
    answer, metrics = Scores((np.array([0.1, 0.4, 0.4, 0.1]),)), TopK()
    for truth in range(4):
        metrics.add(answer, truth)
    assert [metrics.top(k) for k in (1, 2, 3, 4)] == [0.25, 0.5, 0.75, 1]
    assert metrics.confusion == {(truth, 1): 1 for truth in range(4)}


def test_parts_merge_into_the_whole():
    rng = np.random.default_rng(0)
    whole, parts = MeanAveragePrecision(), [MeanAveragePrecision(), MeanAveragePrecision()]
    assert whole.headline() is None
    for at in range(20):
        truth, found = random_scene(rng)
        for metrics in (whole, parts[at // 10]):
            metrics.add(found, truth)
    parts[0].merge(parts[1])
    assert parts[0].headline() == whole.headline() > 0
