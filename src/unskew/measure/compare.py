"""Run two or more sides on one stream of images, and tally where they disagree with the first."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from unskew.data.cluster import spread
from unskew.data.samples import Sample
from unskew.data.stream import chunks, prefetch
from unskew.errors import UnskewError
from unskew.measure.changes import change
from unskew.measure.metrics import Metrics
from unskew.runtime.predictor import Input, Picture, Predictor
from unskew.tasks.answers import Answer, Scores
from unskew.tasks.share import Share

_EXAMPLES = 6


class Side(NamedTuple):
    predictor: Predictor
    translate: Callable[[Answer], Answer] | None = None  # into the first side's class indices


class Example(NamedTuple):
    changed: int
    sample: Sample
    before: Answer
    after: Answer

    def rank(self) -> tuple[int, float]:
        """The most changed first. A classifier changes one decision, so there the fall of its best score counts."""
        fall = 0.0
        if isinstance(self.before, Scores) and isinstance(self.after, Scores):
            best, before, after = self.before.best[0], self.before.outputs[0], self.after.outputs[0]
            fall = float(before[best] - after[best : best + 1].sum())
        return -self.changed, -fall


@dataclass
class Tally:
    """One side against the first."""

    share: Share = field(default_factory=Share)
    kinds: Counter[str] = field(default_factory=Counter)
    other_tensors: int = 0  # images whose tensor differs by more than float rounding
    metrics: Metrics = field(default_factory=Metrics)
    examples: list[Example] = field(default_factory=list)  # the images that changed most

    def add(self, sample: Sample, before: Answer, after: Answer, threshold: float) -> None:
        found = change(before, after, threshold)
        examples = [Example(found.changed, sample, before, after)] if found.changed else []
        self.merge(Tally(Share.of_image(found.changed, found.decisions), found.kinds, examples=examples))
        self.metrics.add(after, sample)

    def merge(self, other: "Tally") -> None:
        self.share += other.share
        self.kinds += other.kinds
        self.other_tensors += other.other_tensors
        self.metrics.merge(other.metrics)
        self.examples = sorted(self.examples + other.examples, key=Example.rank)[:_EXAMPLES]


@dataclass
class Comparison:
    tallies: list[Tally]  # one for each side, the first included
    unreadable: list[UnskewError] = field(default_factory=list)

    def merge(self, other: "Comparison") -> None:
        for mine, theirs in zip(self.tallies, other.tallies, strict=True):
            mine.merge(theirs)
        self.unreadable += other.unreadable


Prepared = tuple[Sample, list[Input]] | UnskewError


def compare(sides: Sequence[Side], samples: Iterable[Sample], threshold: float) -> Comparison:
    """Each image is decoded once. One that any side cannot read is left out for all, and listed."""
    total = Comparison([Tally() for _ in sides])
    backend = sides[0].predictor.backend
    gpu = any(side.predictor.backend.where.is_gpu for side in sides)
    for part in spread(partial(_by_batch, sides, threshold), samples, backend.batch_limit, gpu):
        total.merge(part)
    return total


def _by_batch(sides: Sequence[Side], threshold: float, samples: Iterable[Sample]) -> Iterator[Comparison]:
    length = sides[0].predictor.backend.batch_limit
    for chunk in chunks(prefetch(partial(_prepare, sides), samples, length), length):
        yield _compare_chunk(sides, chunk, threshold)


def _prepare(sides: Sequence[Side], sample: Sample) -> Prepared:
    picture = Picture(sample.image)
    try:
        return sample, [side.predictor.prepare(picture) for side in sides]
    except UnskewError as error:
        return error.about(sample.name)


def _compare_chunk(sides: Sequence[Side], chunk: Sequence[Prepared], threshold: float) -> Comparison:
    ready = [item for item in chunk if not isinstance(item, UnskewError)]
    first = [row[0] for _, row in ready]
    reference = sides[0].predictor.answer(first)
    tallies = []
    for index, side in enumerate(sides):
        own = [row[index] for _, row in ready]
        same = list(map(_same_tensor, first, own))
        # The first side's answer serves again wherever the same model gets the same tensor.
        alike = _alike(side.predictor, sides[0].predictor)
        fresh = [at for at, item in enumerate(own) if not (alike and same[at] and _same_view(first[at], item))]
        new = dict(zip(fresh, side.predictor.answer([own[at] for at in fresh]), strict=True))
        tally = Tally(other_tensors=same.count(False))
        for at, (sample, _) in enumerate(ready):
            answer = new.get(at, reference[at])
            tally.add(sample, reference[at], side.translate(answer) if side.translate else answer, threshold)
        tallies.append(tally)
    return Comparison(tallies, [item for item in chunk if isinstance(item, UnskewError)])


def _alike(a: Predictor, b: Predictor) -> bool:
    return a.backend is b.backend and a.pipeline.head == b.pipeline.head


def _same_view(a: Input, b: Input) -> bool:
    return (a.view.frame, a.view.plan.axes) == (b.view.frame, b.view.plan.axes)


def _same_tensor(a: Input, b: Input) -> bool:
    if a is b or a.tensor.shape != b.tensor.shape:
        return a is b
    return bool(np.abs(a.tensor - b.tensor.astype(np.float32)).max() <= 1e-5 * np.abs(a.tensor).max())
