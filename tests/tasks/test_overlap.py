import numpy as np
import pytest

from unskew.tasks.detection.overlap import iou_matrix, near_pairs


@pytest.mark.parametrize("counts", [(0, 5), (5, 0), (1, 1), (200, 300)])
@pytest.mark.parametrize("least", [0, 0.1, 0.7])
def test_near_pairs_are_those_of_the_whole_matrix(counts, least):
    random = np.random.default_rng(0)
    corners = (random.uniform(0, 100, (count, 2)) for count in counts)
    a, b = (np.hstack([start, start + random.uniform(1, 60, start.shape)]) for start in corners)
    matrix, found = iou_matrix(a, b), np.zeros(counts)
    rows, columns, ious = near_pairs(a, b, least)
    found[rows, columns] = ious
    assert np.array_equal(found, np.where(matrix >= least, matrix, 0))


def test_a_box_with_no_area_pairs_with_its_twin():
    point = np.array([[5.0, 5, 5, 5]])
    assert near_pairs(point, np.vstack([point + 3, point + 0.2]), 0.5)[1].tolist() == [1]
