"""Count the decisions that a quantised model changes."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import onnx

from unskew.backends.ort import OnnxBackend
from unskew.data.samples import Sample
from unskew.data.stream import with_progress
from unskew.measure.compare import Memory, MetricChange, Side, compare
from unskew.quantize.images import ImageSample
from unskew.runtime.predictor import Predictor
from unskew.tasks.share import Share

_MOST_VIEWS = 8
_FEWEST_DISTINCT = 3
_DECISIONS = 4  # that a detector or a segmenter is taken to make on an image, at the least


class Count(NamedTuple):
    share: Share  # the views of one image count as that one image's decisions
    expected: float  # a steadier estimate of the share, for searching
    weaknesses: list[str]  # why a small share would prove nothing


class AgreementMeter:
    """Some images, and the float model's answers. Few images are topped up to `decisions` with shifted views."""

    def __init__(self, images: ImageSample, files: Sequence[Path], decisions: int, label: str) -> None:
        self.images, self.files, self.label = images, files, label
        each_view = 1 if images.reference.task.one_decision else _DECISIONS
        self.views = min(_MOST_VIEWS, math.ceil(decisions / each_view / len(files)))
        self._memory: Memory = {}

    def count(self, model: onnx.ModelProto) -> Count:
        original, threshold = self.images.predictor, self.images.reference.threshold
        quantized = Predictor(OnnxBackend(model, original.backend.name, original.backend.where), original.pipeline)
        known = {sample.name: sample for sample in self.images.reference.dataset.samples}  # with their truth
        samples = with_progress([known.get(str(file)) or Sample(str(file), file) for file in self.files], self.label)
        comparison = compare([Side(original), Side(quantized)], samples, threshold, self.views, self._memory)
        self.images.unreadable.update((Path(str(error.file)), str(error)) for error in comparison.unreadable)
        original_tally, tally = comparison.tallies
        share, accuracy = tally.share, MetricChange.between(original_tally, tally)
        weaknesses = [*tally.weaknesses, *(accuracy.weaknesses if accuracy else ())]
        if share.distinct < _FEWEST_DISTINCT <= share.images:
            weaknesses.append("The held-out images are near copies of each other. Give varied ones.")
        return Count(share, max(share.value, tally.changes.expected / max(share.decisions, 1)), weaknesses)
