"""DEPLOY is the deployment's final predictions: count the changed decisions, and undo one cause after another."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from unskew.arguments import File
from unskew.data.classes import Classes
from unskew.data.samples import Sample
from unskew.diagnose.deployments.base import UPSTREAM, Deployment
from unskew.diagnose.request import CheckRequest
from unskew.diagnose.result import CheckFinding, judge
from unskew.diagnose.verdict import Evidence, unsettled
from unskew.errors import UnskewError
from unskew.findings import Finding
from unskew.measure.compare import MetricChange, Tally
from unskew.measure.reference import Reference
from unskew.measure.variety import Thumbnail
from unskew.tasks.base import Changes
from unskew.tasks.causes import Pair, Pairs, PredictionChecks, missing_images
from unskew.tasks.detection.boxes import Boxes
from unskew.tasks.detection.matching import SCORE_MARGIN
from unskew.tasks.predictions import Prediction
from unskew.text import count

_PREDICTIONS = re.compile(
    rb'\A\W*\{[^\n]*?"predictions"\s*:|\A\W*\[\s*(\]\s*\Z|\{.*?"(predictions|image_id)"\s*:)', re.DOTALL
)
_COCO_IDS = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
_UNEXPLAINED = replace(UPSTREAM, summary="No fault in the post-processing that unskew knows explains these changes.")


class PredictionFile(Deployment):
    @classmethod
    def claims(cls, request: CheckRequest) -> bool:
        file = request.deploy
        if not (isinstance(file, File) and file.kind == "other"):
            return False
        return file.suffix == ".jsonl" or bool(_PREDICTIONS.match(file.start))

    def examine(self) -> Evidence:
        from unskew.data.predictions import read_predictions  # loads pydantic

        self.request.refuse_only()
        reference, tolerance = self.request.reference("holds predictions"), self.request.tolerance
        checks = reference.task.prediction_checks()
        if checks is None:
            cause = f"cannot be compared for the head {reference.predictor.head.name}"
            raise UnskewError(f"{cause}. Dump the model's outputs with numpy.savez, and give those.", self.path)
        samples = {sample.name: sample for sample in reference.dataset.samples}
        deployed = read_predictions(self.path, reference.dataset.samples)
        if deployed.coco and not reference.task.gives_boxes:
            raise UnskewError("holds boxes, but the model is a classifier. Is it the same model?", self.path)
        missing = [] if deployed.coco else [name for name in samples if name not in deployed.by_sample]
        wanted = [one for name, one in samples.items() if deployed.coco or name in deployed.by_sample]
        pairs, thumbnails, unreadable = self._pairs(reference, checks, wanted, deployed.by_sample)
        if deployed.coco:
            pairs, checks = _as_coco_results(pairs, checks, reference)

        # A result just under the file's own lowest score is not in the file, and must not count as lost.
        scores = (one.score for pair in pairs for one in deployed.by_sample.get(pair.name, ()))
        floor = min([reference.threshold, *scores])
        paired = Pairs(
            reference.task, pairs, max(reference.threshold, floor + SCORE_MARGIN), reference.predictor.labels
        )
        trained, total = Tally(paired.task, paired.threshold), Tally(paired.task, paired.threshold)
        for pair in pairs:
            total.add(samples[pair.name], thumbnails[pair.name], [pair.clipped])
            if trained.metric:
                trained.metric.add(pair.train.above(floor), samples[pair.name].truth)

        findings, questions = _explained(paired, checks, tolerance), []
        if missing:
            findings.append(CheckFinding.of(missing_images(missing)))
            questions.append(f"The file has no answer for {count(len(missing), 'image')}.")
        if judge(total.share, tolerance) == "unknown":
            questions.append(unsettled(total.share, tolerance))
        not_compared = [checks.ignored.format(threshold=paired.threshold)]
        if deployed.strangers:
            not_compared.append(f"{count(deployed.strangers, 'image')} of the file's, not in --images")
        accuracy = MetricChange.between(trained, total)
        questions += [*total.weaknesses, *(accuracy.weaknesses if accuracy else ())]
        return Evidence(
            findings, not_compared, questions, total, accuracy, unreadable, unjudged=reference.unjudged, observed=True
        )

    def _pairs(
        self,
        reference: Reference,
        checks: PredictionChecks[Any],
        samples: Sequence[Sample],
        deployed: Mapping[str, Sequence[Prediction]],
    ) -> tuple[list[Pair[Any]], dict[str, Thumbnail], list[UnskewError]]:
        classes, boxes = Classes(next(iter(reference.predictor.labels), ())), reference.task.gives_boxes
        pairs, thumbnails, unreadable = [], {}, []
        for run in reference.runs(samples):
            if isinstance(run, UnskewError):
                unreadable.append(run)
                continue
            name = run.sample.name
            thumbnails[name] = run.thumbnail
            predictions = [replace(one, index=_index(one, classes)) for one in deployed.get(name, ())]
            if any((one.box is None) == boxes for one in predictions):
                has, kind = ("no box", "detector") if boxes else ("a box", "classifier")
                raise UnskewError(f"has {has} for {name}, but the model is a {kind}. Is it the same model?", self.path)
            pairs.append(Pair(name, run.view.plan, run.answer, checks.read(run.answer, predictions)))
        if not pairs:
            raise unreadable[0]
        return pairs, thumbnails, unreadable


def _explained(paired: Pairs[Any], checks: PredictionChecks[Any], tolerance: float) -> list[CheckFinding]:
    causes, rest = [], paired
    for find in checks.finders:
        if cause := find(rest):
            causes.append(cause)
            rest = rest.undoing([cause])

    def costed(finding: Finding, changes: Changes[Any], *notes: str) -> CheckFinding:
        found = replace(CheckFinding.of(finding), notes=notes, boxes=dict(changes.kinds) or None)
        return found.costing(changes.share, tolerance)

    left, findings = rest.changes(), []
    for cause in causes:
        # With all the other causes undone, the changes that nothing explains are still counted too.
        alone = paired.undoing(other for other in causes if other is not cause).changes()
        recovery = f"Undoing it takes the changed decisions from {alone.share.value:.1%} to {left.share.value:.1%}."
        findings.append(costed(cause.finding, alone, recovery) if cause.costed else CheckFinding.of(cause.finding))
    if left.share.changed:
        findings.append(costed(_UNEXPLAINED, left, *checks.hints(rest)))
    return findings


def _index(prediction: Prediction, classes: Classes) -> int:
    """People act on the label, so where it is one of training's it outranks the number."""
    if not prediction.output and prediction.label != str(prediction.index):
        with suppress(UnskewError):  # two classes share the name
            return prediction.index if (named := classes.index(prediction.label)) is None else named
    return prediction.index


def _as_coco_results(
    pairs: list[Pair[Boxes]], checks: PredictionChecks[Boxes], reference: Reference
) -> tuple[list[Pair[Boxes]], PredictionChecks[Boxes]]:
    """Category ids become classes. Without annotations they are class numbers, or COCO's ids if those fit better."""
    from unskew.tasks.detection.box_filtering import unlisted  # loads Numba
    from unskew.tasks.detection.faults import renumber_boxes

    def fit(ids: Sequence[int]) -> int:
        known = ({ids[index] for index in pair.train.classes.tolist() if index < len(ids)} for pair in pairs)
        return sum(np.isin(pair.deploy.classes, list(own)).sum() for pair, own in zip(pairs, known, strict=True))

    ids, coco = reference.dataset.category_ids, len(_COCO_IDS)
    if not ids and reference.classes in (None, coco) and fit(range(coco)) < fit(_COCO_IDS) >= fit(range(1, coco + 1)):
        ids = dict(enumerate(_COCO_IDS))
    if ids:
        table = {int(category): -1 for pair in pairs for category in pair.deploy.classes}
        table |= {category: index for index, category in ids.items()}
        # A class with no category cannot be in the file.
        pairs = [
            replace(
                one, train=one.train[np.isin(one.train.classes, list(ids))], deploy=renumber_boxes(table, one.deploy)
            )
            for one in pairs
        ]
    return pairs, replace(checks, finders=(*checks.finders, unlisted))
