"""How much harm each layer does in INT8, when it is the only one.

Harm is measured on the last layers' outputs, before any softmax, decoding or NMS. That is smooth and the same for
every kind of head, so a few images rank the layers, where counting changed decisions would take thousands.
"""

from collections.abc import Sequence

import numpy as np

from unskew.backends.base import Backend
from unskew.backends.ort import OnnxBackend
from unskew.data.stream import with_progress
from unskew.graph.layers import leading_to
from unskew.measure.activations import Feeds, each, tapped_backend
from unskew.quantize.float_model import FloatModel
from unskew.quantize.scheme import Scheme

_RUNS = 1200  # of a model with up to a billion multiply-adds
_FEWEST_PROBES, _MOST_PROBES = 3, 24


def probes_for(float_model: FloatModel) -> int:
    """How many images to try each layer on. It is set by the work and not by a clock, so that results repeat."""
    runs = _RUNS / max(1, sum(float_model.multiply_adds.values()) / 1e9)
    return min(_MOST_PROBES, max(_FEWEST_PROBES, int(runs / len(float_model.layers))))


def sensitivities(scheme: Scheme, like: Backend, feeds: Sequence[Feeds]) -> dict[str, float]:
    """By each layer's output: the power of the error as a share of the signal's. Those of layers roughly add up."""
    outputs = [layer.output for layer in scheme.layers]
    inner = leading_to(scheme.model.graph, (layer.input for layer in scheme.layers))
    last = [output for output in outputs if output not in inner]
    original = OnnxBackend(scheme.model, like.name, like.where, last)
    expected = [original.run(feed) for feed in feeds]

    def harm(output: str) -> float:
        backend = tapped_backend(scheme.quantised({*outputs} - {output}), like, last)
        return float(np.mean([_error(one, backend.run(feed), last) for feed, one in zip(feeds, expected, strict=True)]))

    return dict(zip(outputs, with_progress(each(harm, outputs), "Ranking layers", len(outputs)), strict=True))


def _error(expected: Feeds, found: Feeds, names: Sequence[str]) -> float:
    shares = []
    for name in names:
        a, b = expected[name], found[name]
        # A second stage may have been handed another number of boxes.
        shares.append(np.square(a - b).mean() / (a.var() or 1) if a.shape == b.shape and a.size else a.shape != b.shape)
    return float(np.nan_to_num(np.mean(shares), nan=1, posinf=1))
