"""Make the Q/DQ model and the cache.

A cache goes with the user's own weights, so it has neither equalisation nor bias correction. It gets its own choice of
float layers, and later its own measurement.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from unskew.graph.layers import body, find_layers
from unskew.graph.qdq import LEAST_RANGE
from unskew.measure.ranges import Histogram
from unskew.quantize.agreement import AgreementMeter
from unskew.quantize.channels import Channels, channel_statistics
from unskew.quantize.equalise import choose_factors
from unskew.quantize.float_model import FloatModel
from unskew.quantize.images import ImageSample, Split
from unskew.quantize.quantized_model import Cache, QuantizedModel, float_reports, observe
from unskew.quantize.scheme import Scheme
from unskew.quantize.search import AIMS, BOX_AIMS, choose_float
from unskew.quantize.sensitivity import probes_for, sensitivities

_TUNING_IMAGES, _TUNING_DECISIONS = 96, 288


def ranges_only(float_model: FloatModel, images: ImageSample, parts: Split, method: str) -> QuantizedModel:
    found = _histograms(float_model, images, parts.calibration)
    plain = _plain(float_model, found, method)
    return _quantized(float_model, found, plain, [], {}, _cache(float_model, plain, []))


def tuned(
    float_model: FloatModel, images: ImageSample, parts: Split, method: str, tolerance: float, with_cache: bool
) -> QuantizedModel:
    """Layers are judged on images that the ranges have not seen, or clipping would never show."""
    found, channels = (
        _histograms(float_model, images, parts.calibration),
        _channels(float_model, images, parts.calibration),
    )
    plain = _plain(float_model, found, method)
    refined = _refined(plain, channels, list(channels))
    probes = [feed for _, feed in images.feeds(parts.tuning[: probes_for(float_model)], "Reading")]
    plain_harm, harm = (sensitivities(scheme, float_model.backend, probes) for scheme in (plain, refined))
    worthwhile = _worthwhile(refined, plain_harm, harm)
    harm |= {
        one.output: plain_harm[one.output] for one in float_model.layers if one.input in {*refined.factors} - worthwhile
    }

    # How near its decisions are to changing differs much from image to image, so a few are joined by more.
    meter = AgreementMeter(
        images, [*parts.tuning, *parts.calibration][:_TUNING_IMAGES], _TUNING_DECISIONS, "Choosing layers"
    )
    aims = BOX_AIMS if images.predictor.task.gives_boxes else AIMS

    def choose(scheme: Scheme, harm: Mapping[str, float]) -> list[str]:
        return choose_float(
            harm, float_model.work, tolerance, lambda some: meter.count(scheme.quantised(some)).expected, aims
        )

    in_float = choose(_refined(plain, channels, worthwhile), harm)
    cache_in_float = choose(plain, plain_harm) if with_cache else []

    # The tuning images have done their job, and can now improve the ranges.
    for tensor, more in _histograms(float_model, images, parts.tuning).items():
        found[tensor].merge(more)
    channels = {
        tensor: channels[tensor] + more for tensor, more in _channels(float_model, images, parts.tuning).items()
    }
    plain = _plain(float_model, found, method)
    final = _refined(plain, channels, worthwhile)
    return _quantized(float_model, found, final, in_float, harm, _cache(float_model, plain, cache_in_float))


def _histograms(float_model: FloatModel, images: ImageSample, files: Sequence[Path]) -> dict[str, Histogram]:
    return observe(float_model, images, files, body(float_model.model.graph, float_model.layers))


def _channels(float_model: FloatModel, images: ImageSample, files: Sequence[Path]) -> dict[str, Channels]:
    return channel_statistics(
        float_model.model, float_model.backend, float_model.layers, images.feeds(files, "Measuring channels")
    )


def _plain(float_model: FloatModel, found: Mapping[str, Histogram], method: str) -> Scheme:
    """An attention mask may hold infinity. With no range, it stays in float."""
    ranges = {name: max(one.range(method), LEAST_RANGE) for name, one in found.items() if math.isfinite(one.peak)}
    return Scheme(float_model.model, float_model.layers, ranges)


def _refined(plain: Scheme, channels: Mapping[str, Channels], tensors: Collection[str]) -> Scheme:
    """With bias correction, and these tensors equalised. The image keeps its range, by which a recipe is audited."""
    inputs = {value.name for value in plain.model.graph.input}
    factors = choose_factors(plain.layers, {name: channels[name] for name in tensors if name not in inputs})
    peaks = {name: float(channels[name].peak.max()) for name in factors}
    return replace(plain, ranges={**plain.ranges, **peaks}, channels=channels, factors=factors)


def _worthwhile(refined: Scheme, before: Mapping[str, float], after: Mapping[str, float]) -> set[str]:
    """The tensors whose equalising saves more harm than a usual layer does. It may cost a Mul at run time."""
    saved: defaultdict[str, float] = defaultdict(float)
    for layer in refined.layers:
        saved[layer.input] += before[layer.output] - after[layer.output]
    usual = statistics.median(after.values())
    return {tensor for tensor in refined.factors if saved[tensor] > usual}


def _cache(float_model: FloatModel, plain: Scheme, in_float: Sequence[str]) -> Cache:
    """Box decoding and NMS get no ranges, and so TensorRT leaves them in float."""
    graph = float_model.original.graph
    ranges = {name: plain.ranges[name] for name in body(graph, find_layers(graph)) if name in plain.ranges}
    return Cache(ranges, in_float, partial(plain.quantised, in_float))


def _quantized(
    float_model: FloatModel,
    found: Mapping[str, Histogram],
    scheme: Scheme,
    in_float: Sequence[str],
    harm: Mapping[str, float],
    cache: Cache,
) -> QuantizedModel:
    reports = float_reports(float_model, found)
    for layer in float_model.layers:
        report = replace(reports[layer.output], error=math.sqrt(harm[layer.output]) if harm else None)
        if layer.output not in in_float:
            equalised = layer.input in scheme.factors
            report = replace(report, precision="int8", range=scheme.ranges[layer.input], equalised=equalised)
        reports[layer.output] = report
    return QuantizedModel(scheme.quantised(in_float), in_float, tuple(reports.values()), cache)
