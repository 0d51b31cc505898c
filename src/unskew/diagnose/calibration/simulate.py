"""Measure what INT8 costs with these ranges, and with fresh ones from the user's images."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import onnx

from unskew.backends.device import CPU
from unskew.backends.ort import OnnxBackend
from unskew.data.samples import Sample
from unskew.data.stream import with_progress
from unskew.diagnose.calibration.inputs import RECALIBRATE
from unskew.diagnose.request import CheckRequest
from unskew.diagnose.result import CheckFinding
from unskew.diagnose.verdict import Evidence
from unskew.errors import UnskewError
from unskew.formats.calibration import Calibration
from unskew.formats.pipeline import Pipeline
from unskew.graph.layers import find_layers
from unskew.graph.qdq import LEAST_RANGE, insert_qdq
from unskew.measure.activations import Feeds, histograms
from unskew.measure.compare import MetricChange, Side, Tally
from unskew.measure.reference import Reference
from unskew.runtime.predictor import Picture, Predictor

_MOST_FRESH = 128  # images; more hardly move a range
_SHOWN = 5


@dataclass(frozen=True)
class FreshRange:
    tensor: str
    stored: float
    fresh: float  # the range with the least squared error on the images
    peak: float

    @property
    def gap(self) -> float:
        """How many times too large or too small. Anything from the fresh range to the peak is right."""
        return max(self.stored / max(self.peak, LEAST_RANGE), self.fresh / max(self.stored, LEAST_RANGE))

    def __str__(self) -> str:
        return f"{self.tensor}: {self.stored:.4g} stored, {self.fresh:.4g} fresh, peak {self.peak:.4g}"


@dataclass(frozen=True)
class CostFinding(CheckFinding):
    ranges: tuple[FreshRange, ...] = ()
    changed_when_fresh: float | None = None


def simulate(
    request: CheckRequest, calibration: Calibration, fed: Pipeline, model: onnx.ModelProto, in_float: Collection[str]
) -> Evidence | None:
    """The cost is its one finding. None if no layer would be in INT8."""
    stored, name, options = calibration.finite, request.train.require_source().name, request.train.options
    layers = [layer for layer in find_layers(model.graph) if layer.input in stored and layer.name not in in_float]
    if not layers or request.images is None:
        return None
    backend = OnnxBackend(model, name, options.device or CPU)
    reference = Reference.open(backend, fed, request.images, options.threshold)
    tensors = list(dict.fromkeys(layer.input for layer in layers))
    found = histograms(model, backend, tensors, _feeds(reference.predictor, reference.dataset.samples))
    rows = tuple(FreshRange(tensor, stored[tensor], one.range("mse"), one.peak) for tensor, one in found.items())
    graphs = (insert_qdq(model, ranges, in_float) for ranges in (stored, stored | {r.tensor: r.fresh for r in rows}))
    sides = [Side(Predictor(OnnxBackend(graph, name, backend.where), reference.predictor.pipeline)) for graph in graphs]
    comparison = reference.compare(sides, "Simulating INT8")
    plain, total, fresh = comparison.tallies
    finding = _finding(calibration, rows, total, fresh, request.tolerance)
    accuracy = MetricChange.between(plain, total)
    return Evidence(
        [finding], reference.caveats, (), total, accuracy, comparison.unreadable, unjudged=reference.unjudged
    )


def _feeds(predictor: Predictor, samples: Sequence[Sample]) -> Iterator[tuple[str, Feeds]]:
    for sample in with_progress(samples[:: -(-len(samples) // _MOST_FRESH)], "Fresh ranges"):
        with suppress(UnskewError):  # the comparison lists what cannot be read
            yield sample.name, predictor.feeds([predictor.prepare(Picture(sample.image))])


def _finding(
    calibration: Calibration, rows: tuple[FreshRange, ...], total: Tally, fresh: Tally, tolerance: float
) -> CheckFinding:
    better = fresh.share.interval[1] < total.share.interval[0]
    summary = f"INT8 with fresh ranges from these images would change {fresh.share.value:.1%} of decisions"
    worst = sorted(rows, key=lambda row: -row.gap)[:_SHOWN]
    finding = CostFinding(
        "calibration.poor-ranges" if better else "precision.int8-cost",
        f"{summary}, so the stored ranges are to blame." if better else f"{summary}: not clearly fewer.",
        RECALIBRATE if better else "To lower it, let unskew quantize keep the sensitive layers in float.",
        (calibration.origin(""),),
        notes=("The ranges that differ most:", *map(str, worst)),
        boxes=dict(total.changes.kinds) or None,
        ranges=rows,
        changed_when_fresh=fresh.share.value,
    )
    return finding.costing(total.share, tolerance)
