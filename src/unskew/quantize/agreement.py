"""Count the decisions that a changed model changes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from unskew.diagnose.postprocessing import agree_heads
from unskew.measure.activations import each, tapped_backend
from unskew.measure.changes import change
from unskew.quantize.images import ImageSample
from unskew.runtime.predictor import Input, Predictor
from unskew.tasks.answers import Answer, Mask, Scores
from unskew.tasks.share import Share

_MOST_VIEWS = 8
_DECISIONS = 4  # that a detector or a segmenter is taken to make on an image, at the least
_MAGNIFIED = 4


class Count(NamedTuple):
    share: Share  # the views of one image count as that one image's decisions
    expected: float  # a steadier estimate of the share, for searching


class AgreementMeter:
    """Some images, and the float model's answers. Few images are topped up to `decisions` with shifted views."""

    def __init__(self, images: ImageSample, files: Sequence[Path], decisions: int, label: str) -> None:
        self.images, self.files, self.label = images, files, label
        original = images.predictor
        heads = agree_heads(original.pipeline, original.pipeline, original.backend, None, low=False)
        self.original = Predictor(original.backend, replace(original.pipeline, head=heads.train))
        self.threshold = heads.threshold
        each_view = 1 if heads.train.name in ("classifier", "ctc") else _DECISIONS
        self.views = min(_MOST_VIEWS, math.ceil(decisions / each_view / len(files)))
        self._answers: dict[Path, list[Answer]] = {}

    def count(self, model: onnx.ModelProto) -> Count:
        changed = Predictor(tapped_backend(model, self.original.backend.name), self.original.pipeline)

        def of_image(item: tuple[Path, list[Input]]) -> tuple[Share, float]:
            pairs = list(zip(self._before(*item), changed.answer(item[1]), strict=True))
            found = [change(*pair, self.threshold) for pair in pairs]
            share = Share.of_image(sum(one.changed for one in found), sum(one.decisions for one in found))
            return share, sum(_near_changes(*pair) for pair in pairs)

        counted = list(each(of_image, self.images.inputs(self.files, self.label, self.views)))
        share = sum((share for share, _ in counted), Share())
        return Count(share, max(share.value, sum(near for _, near in counted) / max(share.decisions, 1)))

    def _before(self, file: Path, inputs: list[Input]) -> list[Answer]:
        answers = self._answers.get(file) or self.original.answer(inputs)
        if not isinstance(answers[0], Mask):  # which is as large as the image
            self._answers[file] = answers
        return answers


def _near_changes(before: Answer, after: Answer) -> float:
    """Changes grow in step with a small error, so a magnified one gives more of them to count, each worth less."""
    if not (isinstance(before, Scores) and isinstance(after, Scores)):
        return 0.0
    changes = 0
    for scores in zip(before.outputs, after.outputs, strict=True):
        a, b = np.log(np.maximum(scores, 1e-30))
        changes += int(a.argmax() != (a + _MAGNIFIED * (b - a)).argmax())
    return changes / _MAGNIFIED
