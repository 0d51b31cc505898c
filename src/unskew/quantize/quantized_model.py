"""A model that has been made, and not yet measured or written."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import onnx

from unskew.errors import UnskewError
from unskew.measure.activations import histograms
from unskew.measure.ranges import Histogram
from unskew.quantize.float_model import FloatModel
from unskew.quantize.images import ImageSample
from unskew.quantize.result import LayerReport

_BARS = 48


class QuantizedModel(NamedTuple):
    model: onnx.ModelProto
    in_float: Collection[str]  # nodes, by their outputs
    layers: tuple[LayerReport, ...]
    cache: "Cache | None" = None


class Cache(NamedTuple):
    ranges: Mapping[str, float]
    in_float: Collection[str]
    simulated: Callable[[], onnx.ModelProto]


def observe(
    float_model: FloatModel, images: ImageSample, files: Sequence[Path], tensors: Iterable[str]
) -> dict[str, Histogram]:
    """Histograms of these tensors. The outputs are watched too, so that a NaN anywhere stops the work."""
    watched = list(dict.fromkeys([*tensors, *(value.name for value in float_model.model.graph.output)]))
    found = histograms(float_model.model, float_model.backend, watched, images.feeds(files, "Calibrating"))
    for tensor in (name for layer in float_model.layers for name in (layer.input, layer.output)):
        if tensor in found and found[tensor].peak == float("inf"):
            raise UnskewError(f"its tensor {tensor} overflows even FP32. Check the recipe.", float_model.backend.name)
    return found


def float_reports(float_model: FloatModel, found: Mapping[str, Histogram]) -> dict[str, LayerReport]:
    """By each layer's output, as they stand before any is quantised."""
    work = float_model.work
    return {
        layer.output: LayerReport(
            layer.name, layer.op, work[layer.output], "fp32", seen.peak, histogram=tuple(seen.coarse(_BARS).tolist())
        )
        for layer in float_model.layers
        for seen in [found[layer.input]]
    }
