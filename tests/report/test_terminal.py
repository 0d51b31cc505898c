from collections import Counter

import pytest

from unskew.report.layouts.evaluation import eval_layout
from unskew.report.terminal import display
from unskew.tasks.base import Evaluation, MetricOptions
from unskew.tasks.classification.accuracy import TopK


@pytest.mark.parametrize(("classes", "title"), [(5, "Confusion matrix"), (1000, "Most common mistakes")])
def test_the_view_fits_a_screen(capsys, classes, title):
    confusion = Counter({(index, (index + step) % classes): 25 for index in range(classes) for step in (0, 1)})
    metrics = TopK(confusion, Counter({0: 25 * classes, 1: 25 * classes}))
    labels = (tuple(f"[red]class {index}, " * 9 for index in range(classes)),)
    display(eval_layout(metrics.evaluation(Evaluation(metrics.images, (), ()), labels, MetricOptions())))
    out = capsys.readouterr().out
    assert title in out
    assert "[red]class 0" in out
    assert len(out.splitlines()) < 35
    assert max(map(len, out.splitlines())) <= 80
