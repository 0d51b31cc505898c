import numpy as np
import pytest

from unskew.tasks.detection.boxes import Boxes
from unskew.tasks.detection.matching import box_change
from unskew.tasks.share import Share, interval


def share_of(pairs):
    return sum((Share.of_image(int(changed), int(decisions)) for changed, decisions in pairs), Share())


@pytest.mark.parametrize(
    ("hits", "count", "wanted"),  # published Clopper-Pearson intervals
    [(0, 10, (0, 0.3085)), (1, 10, (0.0025, 0.4450)), (5, 10, (0.1871, 0.8129)), (100, 100, (0.9638, 1))],
)
def test_intervals(hits, count, wanted):
    assert interval(hits / count, count) == pytest.approx(wanted, abs=1e-4)
    assert share_of([(1, 1)] * hits + [(0, 1)] * (count - hits)).interval == pytest.approx(wanted, abs=1e-4)


def test_intervals_cover_the_truth_when_an_images_boxes_err_together():
    random, covered = np.random.default_rng(0), 0
    for _ in range(200):
        boxes = random.integers(1, 30, 60)
        low, high = share_of(zip(random.binomial(boxes, random.beta(0.2, 1.8, 60)), boxes, strict=True)).interval
        covered += low <= 0.1 <= high
    assert covered >= 180


def test_how_many_images_would_settle_it():
    images = share_of([(0, 1)] * 50).images_to_settle(0.02)
    assert 183 <= images <= 202  # 0.975 ** 183 is the first power under 2.5%
    assert share_of([(1, 1)] * 2 + [(0, 1)] * 98).images_to_settle(0.02) is None


def boxes(*rows):
    table = np.array(rows, float).reshape(-1, 6)
    return Boxes(table[:, :4], table[:, 4], table[:, 5].astype(int))


@pytest.mark.parametrize(
    ("after", "kinds", "decisions"),
    [
        (boxes([1, 0, 101, 100, 0.6, 1]), {}, 1),
        (boxes([0, 0, 100, 100, 0.45, 1]), {}, 1),  # it only grazes the threshold
        (boxes([0, 0, 100, 100, 0.3, 1]), {"lost": 1}, 1),
        (boxes([0, 0, 100, 100, 0.9, 2]), {"relabelled": 1}, 1),
        (boxes([40, 0, 140, 100, 0.9, 1]), {"moved": 1}, 1),
        (boxes([0, 0, 100, 100, 0.9, 1], [2, 0, 100, 100, 0.8, 1]), {"new": 1}, 2),
        (boxes([0, 0, 100, 100, 0.9, 1], [200, 0, 300, 100, 0.45, 1]), {}, 1),
        (boxes(), {"lost": 1}, 1),
    ],
)
def test_box_changes(after, kinds, decisions):
    found = box_change(boxes([0, 0, 100, 100, 0.9, 1]), after, threshold=0.5)
    assert (dict(found.kinds), found.changed, found.decisions) == (kinds, sum(kinds.values()), decisions)
