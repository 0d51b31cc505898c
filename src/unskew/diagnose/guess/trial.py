"""Run a model on images under any pair of candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from unskew.backends.base import Backend
from unskew.data.samples import Sample
from unskew.diagnose.guess.candidates import Choices, combined
from unskew.errors import UnskewError
from unskew.formats.pipeline import Pipeline
from unskew.pixels.decode import decode
from unskew.recipe.sizes import Size
from unskew.recipe.steps import Decode
from unskew.recipe.values import Array
from unskew.runtime.predictor import Input, Picture, Predictor
from unskew.tasks.base import Answer
from unskew.tasks.ranking import Measure, Seen


class Photo(NamedTuple):
    sample: Sample
    pixels: Array


def open_photo(how: Decode, sample: Sample) -> Photo | UnskewError:
    try:
        return Photo(sample, decode(sample.image, how))
    except UnskewError as error:
        return error.about(sample.name)


@dataclass
class Trial:
    backend: Backend
    base: Pipeline  # all but the recipe
    values: Choices
    geometries: Choices
    measure: Measure
    _predictors: dict[tuple[str, str], Predictor] = field(default_factory=dict)

    def predictor(self, value: str, geometry: str) -> Predictor:
        if (value, geometry) not in self._predictors:
            recipe = combined(self.values[value], self.geometries[geometry])
            head = replace(self.base.head, softmax=False if self.measure.logits else None)
            self._predictors[value, geometry] = Predictor(self.backend, replace(self.base, recipe=recipe, head=head))
        return self._predictors[value, geometry]

    def inputs(self, images: Sequence[Array], value: str, geometry: str) -> list[Input]:
        return [self.predictor(value, geometry).prepare(Picture(pixels)) for pixels in images]

    def run(self, photos: Sequence[Photo], value: str, geometry: str) -> list[Seen]:
        images = [photo.pixels for photo in photos]
        if self.measure.mirrors:
            images += [np.ascontiguousarray(pixels[:, ::-1]) for pixels in images]
        answers = self.predictor(value, geometry).answer(self.inputs(images, value, geometry))
        mirrored: Sequence[Answer | None] = answers[len(photos) :] or [None] * len(photos)
        return [_seen(photo, answer, turned) for photo, answer, turned in zip(photos, answers, mirrored, strict=False)]


def _seen(photo: Photo, answer: Answer, mirrored: Answer | None) -> Seen:
    size = Size(*photo.pixels.shape[:2])
    flipped_back = None if mirrored is None else mirrored.without_size(size, mirrored=True)
    return Seen(answer.without_size(size, mirrored=False), flipped_back, photo.sample.truth, size)
