"""Run a graph that is held in memory, and gather statistics of its inner tensors."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from threading import Lock
from typing import TypeVar

import numpy as np
import onnx

from unskew.backends.base import Backend
from unskew.backends.ort import OnnxBackend
from unskew.data.cluster import spread
from unskew.data.stream import prefetch
from unskew.errors import UnskewError
from unskew.measure.ranges import Histogram
from unskew.pixels.preprocessor import cores
from unskew.recipe.values import Array

T = TypeVar("T")
R = TypeVar("R")

Feeds = dict[str, Array]

_WORKERS = min(cores(), 2)  # each holds all the tensors of one image


def tapped_backend(model: onnx.ModelProto, like: Backend, inner: Iterable[str] = ()) -> OnnxBackend:
    """A back end with the name and the device of `like`. It is for `each`, which runs several images side by side."""
    return OnnxBackend(model, like.name, like.where, inner, cores() // _WORKERS)


def each(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    return prefetch(work, items, _WORKERS, _WORKERS)


def histograms(
    model: onnx.ModelProto, like: Backend, tensors: Sequence[str], feeds: Iterable[tuple[str, Feeds]]
) -> dict[str, Histogram]:
    """One for each of these tensors that holds float32. `feeds` has each image's name and the model's inputs."""
    backend = tapped_backend(model, like, tensors)
    total: dict[str, Histogram] = {}
    for part in spread(partial(_gathered, backend, tensors), feeds, backend.batch_limit, like.where.is_gpu):
        for tensor, histogram in part.items():
            total.setdefault(tensor, Histogram()).merge(histogram)
    return {tensor: total[tensor] for tensor in tensors if tensor in total}


def _gathered(
    backend: Backend, tensors: Sequence[str], feeds: Iterable[tuple[str, Feeds]]
) -> list[dict[str, Histogram]]:
    found: dict[str, Histogram] = {}
    locks = {tensor: Lock() for tensor in tensors}

    def take(feed: tuple[str, Feeds]) -> None:
        arrays = backend.run(feed[1])
        for tensor in tensors:
            if getattr(arrays[tensor], "dtype", None) == np.float32:  # a sequence is a list
                with locks[tensor]:
                    histogram = found.get(tensor) or found.setdefault(tensor, Histogram())
                    histogram.add(arrays[tensor])
                if math.isnan(histogram.peak):
                    cause = f"its tensor {tensor} holds NaN for {feed[0]}, so it has no range."
                    raise UnskewError(
                        f"{cause} Check the recipe, and the weights of the layer that makes it.", backend.name
                    )

    for _ in each(take, feeds):
        pass
    return [found]
