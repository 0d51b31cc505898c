"""The layout of `quantize`."""

import math
from collections.abc import Iterator, Sequence

from unskew.formats.calibration import PRECISIONS
from unskew.formats.deepstream.writer import MODEL
from unskew.quantize.result import CACHE, LayerReport, Outcome, QuantizeResult
from unskew.report.blocks import (
    Banner,
    Bar,
    Block,
    Bullets,
    Chart,
    Fields,
    Meter,
    PageOnly,
    Sparkline,
    Table,
    share_tick,
)
from unskew.text import count, interval_words, listed, percent

_TONES = {"met": "harmless", "missed": "skew", "unknown": "unknown", "unmeasured": "unknown"}


def quantize_layout(result: QuantizeResult) -> Iterator[Block]:
    yield Banner(result.verdict.capitalize(), _TONES[result.verdict], _reason(result), Fields(_facts(result)))
    bars = [
        Bar(name, 1 - one.agreement, percent(1 - one.agreement), (1 - high, 1 - low), _TONES[one.verdict])
        for name, one in ((MODEL, result), (CACHE, result.cache))
        if one and one.agreement is not None and one.interval
        for low, high in [one.interval]
    ]
    if bars:
        yield Chart(
            bars, share_tick, result.tolerance, "tolerance", title="Decisions that change on the held-out images"
        )
    yield PageOnly(lambda _: [_layers(result.layers)])
    yield Bullets("Notes", _notes(result))


def _reason(result: QuantizeResult) -> str:
    limit = f"the tolerance of {100 * result.tolerance:.3g}%"
    if result.verdict == "unmeasured":
        return "Nothing was measured, so the model may have lost its accuracy. Run without --fast to find out."
    if result.agreement is None:
        return "Neither model finds anything in the held-out images. Give images that the model is meant for."
    if result.verdict == "unknown":
        return result.notes[0]
    changes = f"{MODEL} changes {percent(1 - result.agreement)} of the float model's decisions"
    if result.verdict == "met":
        return f"{changes}, within {limit}."
    ways = "Give more images, or use --precision fp16" if result.precision == "int8" else "Keep the model in FP32"
    return f"{changes}, which misses {limit}. {ways}, or accept that with --tolerance."


def _facts(result: QuantizeResult) -> list[tuple[str, str]]:
    images = result.images
    parts = {"to calibrate": images.calibration, "to choose layers": images.tuning, "held out": images.held_out}
    views = f", each also in {count(images.views - 1, 'shifted view')}" if images.views > 1 else ""
    return [
        (MODEL, _outcome(result, result.precision)),
        (CACHE, _outcome(result.cache, "int8") if result.cache else ""),
        ("images", ", ".join(f"{number} {use}" for use, number in parts.items() if number) + views),
        ("wrote", f"{listed(result.files)} in {result.folder}"),
    ]


def _notes(result: QuantizeResult) -> list[str]:
    found = []
    if result.verdict == "met" and result.interval and 1 - result.interval[0] > result.tolerance:
        found.append("The interval reaches past the tolerance. More images would narrow it.")
    if result.cache and result.cache.verdict == "missed":
        found.append(f"The cache misses the tolerance. Deploy {MODEL}, which TensorRT 8 and later take with no cache.")
    if result.cache and result.cache.in_float:
        found.append(f"The cache goes with the float model, and needs the line in {PRECISIONS} in nvinfer's config.")
    if result.agreement is not None:
        freedom = " With a cache, TensorRT may round more tensors than were rounded here." if result.cache else ""
        where = "the CPU" if result.device == "cpu" else result.device
        found.append(f"Figures are from ONNX Runtime on {where}.{freedom} To confirm them, check the engine.")
    return [*found, *result.notes]


def _outcome(outcome: Outcome, precision: str) -> str:
    lines = []
    if outcome.agreement is not None and outcome.interval:
        among = count(outcome.decisions, "decision")
        lines.append(f"agrees on {percent(outcome.agreement)} of {among} ({interval_words(outcome.interval)})")
    if precision == "int8":
        lines.append(f"{percent(outcome.int8_share)} of multiply-adds in INT8")
    kept = f": {listed(outcome.in_float, most=4)}" if outcome.in_float else ""
    return "\n".join([*lines, f"{count(len(outcome.in_float), 'layer')} kept in FP32{kept}"])


def _layers(layers: Sequence[LayerReport]) -> Table:
    ranked = layers[0].error is not None

    def row(one: LayerReport) -> list[object]:
        precision = one.precision.upper() + (", equalised" if one.equalised else "")
        magnitudes = [f"{one.range:.4g}" if one.range else "", f"{one.peak:.4g}", _histogram(one)]
        return [one.name, precision, percent(one.work), *[Meter(one.error)] * ranked, *magnitudes]

    error = "The error is that of the last layers' outputs with this layer alone in INT8, as a share of their spread. "
    histogram = "The histogram counts the magnitudes of the layer's input up to its peak, on a log scale."
    return Table(
        f"Layers of {MODEL}" + ", most sensitive first" * ranked,
        ["layer", "precision", "multiply-adds", *["error"] * ranked, "range", "peak", "histogram"],
        list(map(row, sorted(layers, key=lambda layer: -(layer.error or 0)))),
        names=2,
        aside=f"{error * ranked}{histogram} A red line is the INT8 range.",
    )


def _histogram(layer: LayerReport) -> Sparkline:
    """Heights are logarithms, or the tail would not show."""
    heights = [math.log1p(count) for count in layer.histogram]
    top, bars = max(heights) or 1, len(heights)
    steps = (f"{(at + side) / bars:.3f},{1 - height / top:.2f}" for at, height in enumerate(heights) for side in (0, 1))
    mark = min(layer.range / layer.peak, 1) if layer.range and layer.peak else None
    return Sparkline(" ".join(["0,1", *steps, "1,1"]), mark)
