"""`unskew.Model`: images in, predictions out."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, starmap
from pathlib import Path
from typing import Any

from unskew.data.cluster import spread
from unskew.data.samples import Sample
from unskew.data.stream import chunks, prefetch
from unskew.errors import UnskewError
from unskew.findings import Finding
from unskew.formats.pipeline import Pipeline
from unskew.pixels.batches import Frame
from unskew.pixels.decode import Source
from unskew.pixels.workers import Made, Workers
from unskew.recipe.sizes import Size, SizeLike
from unskew.runtime.cascade import Cascade
from unskew.runtime.fit import LabelsLike, overridden
from unskew.runtime.loading import open_cascade, pipeline_and_models
from unskew.runtime.predictor import Deferred, Input, Picture, Predictor
from unskew.sources import RecipeLike
from unskew.tasks.answers import Answer, Labels, Prediction

_Prepared = tuple[Sample, Picture, Input | Deferred | UnskewError]
_GROUP = 16  # files that a worker process takes at once


@dataclass(frozen=True)
class Result:
    """What came of one sample: predictions, or the `error` that kept it from the model."""

    sample: Sample
    predictions: list[Prediction] = field(default_factory=list)
    answer: Answer | None = None
    size: Size | None = None  # of the decoded image, which boxes refer to
    picture: Picture | None = None
    error: UnskewError | None = None

    def to_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"source": self.sample.name}
        if self.sample.frame is not None:
            fields["frame"] = self.sample.frame
        return fields | {"predictions": [prediction.to_json() for prediction in self.predictions]}


class Model:
    """A model with its preprocessing and post-processing.

    `source` is a model file, a name such as `timm:resnet18.a1_in1k`, a torch module, or a DeepStream config.
    `recipe` is needed if it does not record its own. `model` stands in for the files that a config names: one, or
    a list for the absent ones in order.
    """

    def __init__(
        self,
        source: object,
        recipe: RecipeLike | None = None,
        *,
        model: object = None,
        size: SizeLike | None = None,
        stage: str | None = None,
        network: str | None = None,
        labels: LabelsLike | None = None,
        head: str | None = None,
        threshold: float | None = None,
        device: str = "auto",
        key: str | None = None,
    ) -> None:
        pipeline, models = pipeline_and_models(source, recipe, model, size=size, stage=stage, network=network)
        self.cascade = open_cascade(overridden(pipeline, labels, head, threshold), iter(models), device, key)

    def __getstate__(self) -> dict[str, Cascade]:
        return {"cascade": self.cascade}

    @cached_property
    def _workers(self) -> Workers | None:
        """A model on the CPU leaves no cores over. Secondaries and functions need the pixels in this process."""
        backend = self.predictor.backend
        apart = backend.where.is_gpu and not (self.cascade.secondaries or self.pipeline.function)
        return Workers(self.predictor.preprocess, backend.memory) if apart else None

    @property
    def predictor(self) -> Predictor:
        return self.cascade.predictor

    @property
    def pipeline(self) -> Pipeline:
        return self.predictor.pipeline

    @property
    def labels(self) -> Labels:
        return self.predictor.labels

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What reading the configs and loading the model turned up."""
        return (*(f for one in self.pipeline.cascade for f in one.findings), *self.predictor.backend.findings)

    def primary(self, threshold: float) -> "Model":
        """The same loaded model with another score threshold, and no secondaries."""
        alone = copy.copy(self)
        alone.cascade = Cascade(Predictor(self.predictor.backend, overridden(self.pipeline, threshold=threshold)))
        return alone

    def __call__(self, image: Source | Frame) -> list[Prediction]:
        """Predictions, best first, for a path, bytes, a Pillow image or an HxWx3 RGB uint8 array, on a GPU too."""
        picture = Picture(image)
        prepared = self.predictor.accept(picture)
        return self.cascade.predictions(self.predictor.answer([prepared])[0], picture, prepared.view)

    def stream(self, samples: Iterable[Sample]) -> Iterator[Result]:
        """One result for each sample, in order. Images are decoded on other threads while the model runs."""
        backend = self.predictor.backend
        return spread(self._results, samples, backend.batch_limit, backend.where.is_gpu)

    def _results(self, samples: Iterable[Sample]) -> Iterator[Result]:
        length = self.predictor.backend.batch_limit
        waiting: Iterable[Result] = ()
        for chunk in chunks(self._prepared(samples, length + 2), length):
            results: Iterable[Result] = self._started(chunk)
            if self.predictor.backend.gpu:  # it works on this batch while the one before is read
                results, waiting = waiting, results
            yield from results
        yield from waiting

    def _started(self, chunk: list[_Prepared]) -> Iterator[Result]:
        answers = self.predictor.start([item for _, _, item in chunk if not isinstance(item, UnskewError)])

        def result(sample: Sample, picture: Picture, item: Input | Deferred | UnskewError) -> Result:
            if isinstance(item, UnskewError):
                return Result(sample, error=item)
            answer = next(answers)
            predictions = self.cascade.predictions(answer, picture, item.view)
            return Result(sample, predictions, answer, item.view.plan.source, picture)

        return starmap(result, chunk)

    def _prepared(self, samples: Iterable[Sample], ahead: int) -> Iterator[_Prepared]:
        workers = self._workers
        if not (workers and workers.count):
            return prefetch(self._prepare, samples, ahead)

        def prepare(group: list[Sample]) -> list[_Prepared]:
            files = [sample.image for sample in group if isinstance(sample.image, Path)]
            made = workers.tensors(files) if len(files) == len(group) else [None] * len(group)
            return list(map(self._prepare, group, made))

        groups_ahead = workers.count + ahead // _GROUP
        return chain.from_iterable(prefetch(prepare, chunks(samples, _GROUP), groups_ahead, workers.count))

    def _prepare(self, sample: Sample, made: Made = None) -> _Prepared:
        picture = Picture(sample.image)
        try:
            item = self.predictor.made_elsewhere(*made) if made else self.predictor.accept(picture)
        except UnskewError as error:
            return sample, picture, error.about(sample.name)
        # Two batches of decoded photos can take gigabytes, and only secondaries are sure to need them again.
        return sample, picture if self.cascade.secondaries else Picture(sample.image), item
