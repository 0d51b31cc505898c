"""Run a graph that is held in memory, and gather statistics of its inner tensors."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from threading import Lock
from typing import Any, TypeVar

import numpy as np
import onnx

from unskew.backends.base import Backend, blamed, refuse_encrypted
from unskew.data.cluster import spread
from unskew.data.stream import prefetch
from unskew.errors import UnskewError
from unskew.graph.inspect import describe_onnx
from unskew.graph.lower import lower_plugins, plugins_in
from unskew.graph.session import open_session
from unskew.graph.tap import tapped
from unskew.measure.ranges import Histogram
from unskew.pixels.preprocessor import cores
from unskew.recipe.values import Array

T = TypeVar("T")
R = TypeVar("R")

Tensors = dict[str, Array]

_WORKERS = min(cores(), 2)  # each holds all the tensors of one image


class GraphBackend(Backend):
    """Gives the model's outputs, and the inner tensors that are named. Plugins are lowered."""

    def __init__(self, model: onnx.ModelProto, name: str, inner: Iterable[str] = (), threads: int = 0) -> None:
        self.name, self._model, self._inner = name, model, tuple(inner)
        with blamed(name, "ONNX Runtime cannot load it"):
            self.signature = describe_onnx(model).signature
            runnable = tapped(lower_plugins(model) if plugins_in(model) else model, self._inner)
            self._names = [value.name for value in runnable.graph.output]
            self._session = open_session(runnable.SerializeToString(), threads=threads)

    def __reduce__(self) -> tuple[Any, ...]:
        refuse_encrypted(self.name)
        return GraphBackend, (self._model, self.name, self._inner, 1)  # a cluster's worker has one core

    def run(self, feeds: Tensors) -> Tensors:
        with blamed(self.name, "ONNX Runtime cannot run it"):
            return dict(zip(self._names, self._session.run(None, feeds), strict=True))


def tapped_backend(model: onnx.ModelProto, name: str, inner: Iterable[str] = ()) -> GraphBackend:
    """A back end for `each`, which runs several images side by side."""
    return GraphBackend(model, name, inner, cores() // _WORKERS)


def each(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    return prefetch(work, items, _WORKERS, _WORKERS)


def histograms(
    model: onnx.ModelProto, name: str, tensors: Sequence[str], feeds: Iterable[tuple[str, Tensors]]
) -> dict[str, Histogram]:
    """One for each of these tensors that holds float32. `feeds` has each image's name and the model's inputs."""
    backend = tapped_backend(model, name, tensors)
    total: dict[str, Histogram] = {}
    for part in spread(partial(_gathered, backend, tensors), feeds, backend.batch_limit):
        for tensor, histogram in part.items():
            total.setdefault(tensor, Histogram()).merge(histogram)
    return {tensor: total[tensor] for tensor in tensors if tensor in total}


def _gathered(
    backend: Backend, tensors: Sequence[str], feeds: Iterable[tuple[str, Tensors]]
) -> list[dict[str, Histogram]]:
    found: dict[str, Histogram] = {}
    locks = {tensor: Lock() for tensor in tensors}

    def take(feed: tuple[str, Tensors]) -> None:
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
