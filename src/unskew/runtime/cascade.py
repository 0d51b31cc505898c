"""A model, and the secondary models that DeepStream runs on its boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unskew.formats.deepstream_settings import Trigger
from unskew.recipe.sizes import Size
from unskew.recipe.values import Array
from unskew.runtime.predictor import Picture, Predictor
from unskew.tasks.base import Answer, View
from unskew.tasks.predictions import Prediction


@dataclass(frozen=True)
class Cascade:
    predictor: Predictor
    secondaries: tuple["Cascade", ...] = ()

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        """The primary's, then those of its secondaries at every depth."""
        return (self.predictor, *(one for secondary in self.secondaries for one in secondary.predictors))

    def predictions(self, answer: Answer, picture: Picture, view: View) -> list[Prediction]:
        """The primary's answer for a whole image, with what the secondaries add."""
        own = self._own(answer)
        if not self.secondaries:
            return own
        frame = picture.frame(self.predictor.pipeline.recipe.decode)
        return self._with_children(own, self.predictor.muxer(frame) if view.muxer else frame, view)

    def _own(self, answer: Answer) -> list[Prediction]:
        found = answer.predictions(self.predictor.labels)
        labelled = self.predictor.pipeline.head.labelled
        if labelled is None or any(p.index < sum(labelled[p.output or 0 :][:1]) for p in found):
            return found
        return []  # nvinfer attaches nothing unless a winning class has a label

    def _with_children(self, parents: list[Prediction], frame: Array, view: View) -> list[Prediction]:
        whole = (0.0, 0.0, *map(float, view.plan.source[::-1]))
        boxes = view.source_to_frame(np.array([parent.box or whole for parent in parents]).reshape(-1, 4))
        children: list[list[Prediction]] = [[] for _ in parents]
        for secondary in self.secondaries:
            trigger = secondary.predictor.pipeline.deepstream.trigger or Trigger()
            chosen = [at for at, parent in enumerate(parents) if _fires(trigger, parent.index, boxes[at], frame)]
            for at, found in zip(chosen, secondary._on_boxes(boxes[chosen], frame, view), strict=True):
                children[at] += found
        return [replace(parent, children=tuple(found)) for parent, found in zip(parents, children, strict=True)]

    def _on_boxes(self, boxes: Array, frame: Array, view: View) -> list[list[Prediction]]:
        inputs = [self.predictor.accept(Picture(object_crop(frame, box)), Size(*frame.shape[:2])) for box in boxes]
        results = []
        for box, answer in zip(boxes, self.predictor.answer(inputs), strict=True):
            found = [_shifted(prediction, box, view) for prediction in self._own(answer)]
            results.append(self._with_children(found, frame, view) if self.secondaries else found)
        return results


def object_crop(frame: Array, box: Sequence[float] | Array) -> Array:
    """nvinfer's crop: the corner goes up to even numbers, and the sides down."""
    left, top, width, height = (max(0, int(np.float32(n))) for n in (box[0], box[1], box[2] - box[0], box[3] - box[1]))
    left, top = left + left % 2, top + top % 2
    return frame[top : top + height - height % 2, left : left + width - width % 2]


def _fires(trigger: Trigger, index: int, box: Array, frame: Array) -> bool:
    width, height = box[2:] - box[:2]
    return bool(
        trigger.enabled
        and (trigger.classes is None or index in trigger.classes)
        and trigger.min_width <= width <= (trigger.max_width or np.inf)
        and trigger.min_height <= height <= (trigger.max_height or np.inf)
        and all(object_crop(frame, box).shape)
    )


def _shifted(prediction: Prediction, parent: Array, view: View) -> Prediction:
    """nvinfer adds the parent's unrounded corner, not that of the crop."""
    if prediction.box is None:
        return prediction
    return replace(prediction, box=tuple(view.frame_to_source(prediction.box + np.tile(parent[:2], 2)).tolist()))
