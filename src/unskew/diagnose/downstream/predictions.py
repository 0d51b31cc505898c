"""DEPLOY is the deployment's final predictions: measure the changed decisions, and undo one cause after another."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unskew.data.classes import Classes
from unskew.data.predictions import read_predictions
from unskew.diagnose.downstream import naming, selection
from unskew.diagnose.downstream.pairs import Cause, Evidence, Pair
from unskew.diagnose.downstream.places import misplaced
from unskew.diagnose.downstream.reference import UPSTREAM, Reference, Run, open_reference, refuse_only
from unskew.diagnose.request import Request
from unskew.diagnose.result import CheckFinding, CheckResult, judge, unsettled
from unskew.errors import UnskewError
from unskew.measure.changes import GRAZE
from unskew.measure.compare import Tally
from unskew.measure.metrics import Metrics
from unskew.tasks.answers import Boxes, Prediction, Scores
from unskew.text import count

Finder = Callable[[Evidence[Any]], Cause[Any] | None]

# Each finder sees the answers with the causes before it undone.
_OF_BOXES: tuple[Finder, ...] = (
    misplaced, naming.renumbered, selection.score_floor, selection.box_limit, selection.suppression,
)  # fmt: skip
_OF_CLASSES: tuple[Finder, ...] = (naming.softmax_twice, naming.renumbered, naming.unanswered)

_COCO_IDS = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
_UNEXPLAINED = replace(UPSTREAM, summary="No slip in the post-processing that unskew knows explains these changes.")


def compare_predictions(request: Request) -> CheckResult:
    refuse_only(request)
    reference = open_reference(request, "holds predictions")
    path, samples = Path(request.deploy_name), reference.dataset.samples
    if not reference.detects and reference.predictor.head_name != "classifier":
        raise UnskewError("masks and text are compared by the model's outputs. Dump those with numpy.savez.", path)
    deployed = read_predictions(path, samples)
    missing = [] if deployed.coco else [sample.name for sample in samples if sample.name not in deployed.by_sample]
    unreadable: list[UnskewError] = []
    runs = reference.runs([one for one in samples if deployed.coco or one.name in deployed.by_sample], unreadable)
    classes = Classes(next(iter(reference.predictor.labels), ()))
    pairs = [_pair(run, deployed.by_sample.get(run.sample.name, []), classes, path) for run in runs if run]
    if deployed.coco and not reference.detects:
        raise UnskewError("holds boxes, but the model is a classifier. Is it the same model?", path)
    if not pairs:
        raise unreadable[0]

    evidence, ours = _evidence(reference, _by_class(pairs, reference) if deployed.coco else pairs)
    total = evidence.tally()
    finders = (*_OF_BOXES, *[selection.unlisted] * deployed.coco) if reference.detects else _OF_CLASSES
    findings, questions = _explained(evidence, finders, request.tolerance), []
    if missing:
        findings.append(selection.missing_images(missing))
        questions.append(f"The file has no answer for {count(len(missing), 'image')}.")
    if judge(total.share, request.tolerance) == "unknown":
        questions.append(unsettled(total.share, request.tolerance))
    not_compared = [
        f"boxes that score under {evidence.threshold:.2g}" if reference.detects else "all but the best class"
    ]
    not_compared += [f"{count(deployed.strangers, 'image')} of the file's, not in --images"] * bool(deployed.strangers)
    accuracy = reference.accuracy(ours, total.metrics)
    return request.result(findings, not_compared, total, questions, accuracy=accuracy, unreadable=unreadable)


def _explained(evidence: Evidence[Any], finders: Sequence[Finder], tolerance: float) -> list[CheckFinding]:
    causes, rest = [], evidence
    for find in finders:
        if cause := find(rest):
            causes.append(cause)
            rest = rest.undoing([cause])
    left = rest.tally()
    findings = []
    for cause in causes:
        # Alone means with all the others undone, which leaves what nothing explains in it too.
        alone = evidence.undoing(other for other in causes if other is not cause).tally()
        recovery = f"Undoing it takes the changed decisions from {alone.share.value:.1%} to {left.share.value:.1%}."
        findings.append(_costed(cause.finding, alone, tolerance, recovery) if cause.costed else cause.finding)
    if left.share.changed:
        findings.append(_costed(_UNEXPLAINED, left, tolerance, *naming.pattern(rest)))
    return findings


def _costed(finding: CheckFinding, tally: Tally, tolerance: float, *notes: str) -> CheckFinding:
    return replace(finding, notes=notes, boxes=dict(tally.kinds) or None).costing(tally.share, tolerance)


def _pair(run: Run, predictions: Sequence[Prediction], classes: Classes, path: Path) -> Pair[Any]:
    ours, indices = run.answer, [_index(prediction, classes) for prediction in predictions]
    if any((prediction.box is None) == isinstance(ours, Boxes) for prediction in predictions):
        has, kind = ("no box", "detector") if isinstance(ours, Boxes) else ("a box", "classifier")
        raise UnskewError(f"has {has} for {run.sample.name}, but the model is a {kind}. Is it the same model?", path)
    if isinstance(ours, Scores):
        return Pair(run.sample, run.view.plan, ours, _scores(ours, predictions, indices))
    xyxy = np.array([prediction.box for prediction in predictions], np.float64).reshape(-1, 4)
    theirs = Boxes(xyxy, np.array([prediction.score for prediction in predictions]), np.array(indices, np.int64))
    assert isinstance(ours, Boxes)
    return Pair(run.sample, run.view.plan, ours, theirs.best_first())


def _index(prediction: Prediction, classes: Classes) -> int:
    """People act on the label, so where it is one of training's it outranks the number."""
    if not prediction.output and prediction.label != str(prediction.index):
        with suppress(UnskewError):  # two classes share the name
            return prediction.index if (named := classes.index(prediction.label)) is None else named
    return prediction.index


def _scores(ours: Scores, predictions: Sequence[Prediction], indices: Sequence[int]) -> Scores:
    """Two more places than the model has: for a class that is one too high, and for any other or none at all."""
    outputs = tuple(np.append(np.full(len(scores) + 1, -np.inf), np.finfo(float).min) for scores in ours.outputs)
    for rank, (prediction, index) in enumerate(zip(predictions, indices, strict=True)):
        for scores in outputs[prediction.output or 0 :][:1]:
            place = index if 0 <= index < len(scores) else -1
            scores[place] = max(scores[place], prediction.score - rank * 1e-12)  # of rounded scores, the first won
    return Scores(outputs, len(predictions), -np.inf if predictions else np.inf)


def _evidence(reference: Reference, pairs: list[Pair[Any]]) -> tuple[Evidence[Any], Metrics]:
    """The pairs, ready to be compared, and how good our own answers are when cut as the file's are."""
    evidence, ours = Evidence(pairs, reference.threshold, reference.predictor.labels), Metrics()
    if not reference.detects:
        for pair in pairs:
            ours.add(pair.ours, pair.sample)
        return evidence, ours
    floor = min(selection.lowest_score(pairs), reference.threshold)
    for pair in pairs:
        ours.add(pair.ours[pair.ours.scores >= floor], pair.sample)
    # A box that only grazes the file's own floor is not in the file, and must not count as lost.
    return replace(evidence, threshold=max(reference.threshold, floor + GRAZE)), ours


def _by_class(pairs: list[Pair[Boxes]], reference: Reference) -> list[Pair[Boxes]]:
    """Category ids as classes. Without annotations they are class numbers, or COCO's own ids if those fit better."""

    def fit(ids: Sequence[int]) -> int:
        known = ({ids[index] for index in pair.ours.classes.tolist() if index < len(ids)} for pair in pairs)
        return sum(np.isin(pair.theirs.classes, list(ours)).sum() for pair, ours in zip(pairs, known, strict=True))

    ids, coco = reference.dataset.category_ids, len(_COCO_IDS)
    if not ids and reference.classes in (None, coco) and fit(range(coco)) < fit(_COCO_IDS) >= fit(range(1, coco + 1)):
        ids = dict(enumerate(_COCO_IDS))
    if not ids:
        return pairs
    table = {int(category): -1 for pair in pairs for category in pair.theirs.classes}
    table |= {category: index for index, category in ids.items()}
    # A class with no category cannot be in the file.
    return [naming.renumber(table, replace(p, ours=p.ours[np.isin(p.ours.classes, list(ids))])) for p in pairs]
