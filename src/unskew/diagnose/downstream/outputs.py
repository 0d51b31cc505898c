"""DEPLOY is a dump of the model's outputs: hold it against our own run, output by output."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from unskew.diagnose.downstream.readings import Output, Reading, best_reading, pairing
from unskew.diagnose.downstream.reference import UPSTREAM, Reference, Run, open_reference, refuse_only
from unskew.diagnose.downstream.unfilled import blank_images, faults_alone, never_filled, not_numbers, unfilled_finding
from unskew.diagnose.request import Request
from unskew.diagnose.result import CheckFinding, CheckResult, judge
from unskew.errors import UnskewError
from unskew.formats.output_dump import match_outputs, read_outputs
from unskew.measure.compare import Tally
from unskew.recipe.values import Array
from unskew.tasks.distance import ROUNDING, SAME
from unskew.text import count, listed

_AFTER = "the deployment's post-processing and labels: give its predictions as DEPLOY"
_SAME_IMAGES = "Give the model and the images that it was made with, in the same order."


def compare_outputs(request: Request) -> CheckResult:
    refuse_only(request)
    path = Path(request.deploy_name)
    dump = read_outputs(path)
    if request.reference_model is None or request.images is None:
        findings = list(faults_alone(dump, request.train.head.task == "classification"))
        question = "The dump alone cannot show that its values are right. Give --model and --images."
        return request.result(findings, ["the values of the outputs", _AFTER], None, [question])

    reference = open_reference(request, "holds a model's outputs")
    runs = _runs(reference, sum(array.size for array in dump.values()), path)
    try:
        keys = match_outputs(dump, list(runs[0].outputs))
        scores = reference.predictor.head_name == "classifier"
        outputs = [Output(name, _stacked(runs, name), dump[key], scores) for name, key in keys.items()]
        readings = _readings(outputs)
        _check_order(outputs, readings, runs)
    except UnskewError as error:
        raise error.about(path) from None

    absent = [name for name in runs[0].outputs if name not in keys]
    questions = [f"The dump lacks {listed(absent)}. Save every output."] if absent else []
    total = _tally(reference, runs, {one.name: one.shaped(one.dumped) for one in outputs})
    rest = _tally(reference, runs, {name: reading.values for name, reading in readings.items()})
    faults = list(dict.fromkeys(reading.fault for reading in readings.values() if reading.fault))
    findings = [_proven(fault, total if len(faults) == 1 else None, rest, request.tolerance) for fault in faults]
    apart = max(one.distance(readings[one.name].values) for one in outputs)
    if apart > SAME or rest is None or rest.share.changed:
        findings.append(_unexplained(apart, rest, request.tolerance))
    ours = _tally(reference, runs, {})
    return request.result(
        findings,
        [_AFTER, f"other images than the {len(runs)} in the dump"],
        total,
        questions,
        accuracy=reference.accuracy(ours.metrics, total.metrics) if ours and total else None,
    )


def _runs(reference: Reference, values: int, path: Path) -> list[Run]:
    samples, runs = reference.dataset.samples, []
    unreadable: list[UnskewError] = []
    for run in reference.runs(samples, unreadable):
        if run is None:
            raise unreadable[0]  # the images after it could no longer be told by their place
        runs.append(run)
        if min(array.size for array in run.outputs.values()) * len(samples) > 8 * values:
            raise UnskewError(f"is too small for {count(len(samples), 'image')}. {_SAME_IMAGES}", path)
    return runs


def _stacked(runs: Sequence[Run], name: str) -> Array:
    if len({run.outputs[name].shape for run in runs}) > 1:
        raise UnskewError(f"the shape of {name} depends on the image. Dump one image at a time.")
    return np.concatenate([run.outputs[name] for run in runs])


def _readings(outputs: Sequence[Output]) -> dict[str, Reading]:
    """Where a fault leaves no values to undo, ours stand in, so that the other outputs can still be judged."""
    dump = {one.name: one.dumped for one in outputs}
    blank = never_filled(dump, {one.name: one.ours for one in outputs})
    readings = {}
    for one in outputs:
        reading = best_reading(one, {name: array for name, array in dump.items() if name != one.name})
        if reading is None:
            raise UnskewError(
                f"{one.name} has {one.dumped.size} values, where the model gives {one.ours.size} for "
                f"{count(len(one.ours), 'image')}. {_SAME_IMAGES}"
            )
        if one.name in blank and not (one.lost_fractions and reading.fault):
            reading = Reading(one.ours, unfilled_finding(blank, len(outputs)))
        elif reading.fault is None and (
            fault := next(not_numbers({one.name: reading.values}), blank_images(one.name, reading.values, one.ours))
        ):
            reading = Reading(one.ours, fault)
        readings[one.name] = reading
    return readings


def _check_order(outputs: Sequence[Output], readings: Mapping[str, Reading], runs: Sequence[Run]) -> None:
    """A folder listed in another order is far likelier than a deployment that shuffles its answers."""
    output = max(outputs, key=lambda one: one.ours.size)
    values = readings[output.name].values
    order = pairing(values.reshape(len(runs), -1), output.ours.reshape(len(runs), -1))
    if order is not None and 10 * output.distance(values[order]) < output.distance(values) > ROUNDING:
        at = int(np.flatnonzero(order != np.arange(len(runs)))[0])
        raise UnskewError(
            f"has the images in another order: {runs[at].sample.name} is its number {order[at] + 1}, not {at + 1}. "
            "Dump them in sorted order, or repeat --images for each file in the dump's order."
        )


def _tally(reference: Reference, runs: Sequence[Run], values: Mapping[str, Array | None]) -> Tally | None:
    """Our outputs with these in their place. None if the head cannot read them."""
    given = {name: array for name, array in values.items() if array is not None and np.isfinite(array).all()}
    if len(given) < len(values):
        return None
    tally = Tally()
    with suppress(UnskewError), np.errstate(all="ignore"):
        for at, run in enumerate(runs):
            theirs = {name: array[at : at + 1].astype(run.outputs[name].dtype) for name, array in given.items()}
            [answer] = reference.predictor.read(run.outputs | theirs, [run.view])
            tally.add(run.sample, run.answer, answer, reference.threshold)
        return tally
    return None


def _proven(fault: CheckFinding, total: Tally | None, rest: Tally | None, tolerance: float) -> CheckFinding:
    """The values prove the fault, so it stays a skew even where these images are too few to show its cost."""
    if total and rest and not rest.share.changed and judge(total.share, tolerance) == "skew":
        return fault.costing(total.share, tolerance)
    return fault


def _unexplained(apart: float, rest: Tally | None, tolerance: float) -> CheckFinding:
    size = (
        f"The outputs are off by {100 * apart:.2g}% of their spread." if apart < 1 else "The outputs are unlike ours."
    )
    if rest is None:
        return replace(UPSTREAM, notes=(size,))
    if apart < ROUNDING and not rest.share.changed:
        rounding = CheckFinding("precision", f"{size} That is rounding.", "None is needed.", verdict="harmless")
        return rounding.costing(rest.share, tolerance)
    return replace(UPSTREAM, notes=(size,), boxes=dict(rest.kinds) or None).costing(rest.share, tolerance)
