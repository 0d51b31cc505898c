"""DEPLOY is a second model: feed both the same real tensors, and compare their decisions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from unskew.backends import open_backend
from unskew.backends.base import Backend
from unskew.data.samples import Sample
from unskew.data.stream import with_progress
from unskew.diagnose.costs import measure_costs
from unskew.diagnose.downstream.layers import model_finding
from unskew.diagnose.downstream.reference import open_reference, refuse_only
from unskew.diagnose.folded import on_frames
from unskew.diagnose.recipes import on_paper
from unskew.diagnose.request import Request
from unskew.diagnose.result import CheckFinding, CheckResult
from unskew.diagnose.static_diff import StaticDiff
from unskew.formats.pipeline import Pipeline
from unskew.measure.compare import Side, compare
from unskew.runtime.predictor import Input, NotANumber, Picture, Predictor
from unskew.sources import load_carried
from unskew.tasks.distance import SAME, distance, score_distance
from unskew.tasks.head import Head

_LOOKED_INTO = 4  # images on which raw outputs and layers are compared


def compare_models(request: Request) -> CheckResult:
    refuse_only(request)
    reference = open_reference(request, "is a model that does not record its preprocessing")
    backend = open_backend(request.deploy, request.device, request.key)
    carried = load_carried(request.deploy, size=request.size, stage=request.deploy_stage)
    frame = carried.frame_size if carried else None  # both must see the frames that the second was exported for
    first = Predictor(reference.predictor.backend, on_frames(reference.predictor.pipeline, frame))
    paper = on_paper(request, carried, request.deploy) if carried else None
    findings = _recipe_findings(request, paper, backend) if paper else []
    findings += [CheckFinding.of(finding) for finding in (*first.backend.findings, *backend.findings)]
    samples = reference.dataset.samples
    few = list(islice((s for s, item in reference.inputs(samples) if isinstance(item, Input)), _LOOKED_INTO))

    # The second model with training's recipe shows what the model alone does; with its own recipe, the whole.
    trained = paper.train if paper else request.train.as_trained()
    second = Predictor(backend, replace(trained, role="training", labels=first.labels))
    pipelines = (first.pipeline, replace(paper.deploy if paper else second.pipeline, name=backend.name))
    not_compared = [*(paper.not_compared if paper else ()), "what the deployment does before and after the model"]
    questions = paper.open_questions if paper else []
    models = (request.reference_model, request.deploy)
    try:
        apart = _apart(first, second, few)
        head = _head(first, carried, same_outputs=apart < np.inf)
        own = [second.pipeline, *([paper.deploy] if paper else [])]
        sides = [first, *(Predictor(backend, replace(pipeline, head=head)) for pipeline in dict.fromkeys(own))]
        with np.errstate(all="ignore"):  # infinite scores are a finding below
            comparison = compare(list(map(Side, sides)), with_progress(samples, "Measuring"), reference.threshold)
    except NotANumber as error:
        if error.file != backend.name:
            raise
        finding, _ = model_finding(models, (first, second), _pictures(few), np.inf, request.key)
        findings.append(replace(finding, notes=("Its outputs hold NaN.", *finding.notes)))
        return request.result(findings, not_compared, None, questions, pipelines=pipelines)

    ours, alone, total = comparison.tallies[0], comparison.tallies[1], comparison.tallies[-1]
    if not ours.share.images:
        raise comparison.unreadable[0]
    if apart > SAME or alone.share.changed:
        worst = [example.sample for example in alone.examples[:2]]
        finding, overflows = model_finding(models, (first, second), _pictures([*worst, *few]), apart, request.key)
        finding = replace(finding, boxes=dict(alone.kinds) or None, accuracy=alone.metrics.headline())
        costed = finding.costing(alone.share, request.tolerance)
        # A CPU runs float16 layers in float32, and so hides what the overflow would cost on a GPU.
        findings.append(finding if overflows and costed.verdict != "skew" else costed)
    return request.result(
        findings,
        not_compared,
        total,
        questions,
        pipelines=pipelines,
        accuracy=reference.accuracy(ours.metrics, total.metrics),
        unreadable=comparison.unreadable,
    )


def _pictures(samples: Sequence[Sample]) -> list[Picture]:
    return [Picture(sample.image) for sample in samples[:_LOOKED_INTO]]


def _recipe_findings(request: Request, paper: StaticDiff, backend: Backend) -> list[CheckFinding]:
    """How the recipe that the second model carries differs, with each cost measured on that model."""
    if request.images is None or all(finding.note for finding in paper.findings):
        return list(paper.findings)
    options = (request.annotations, request.only, request.threshold, request.tolerance)
    return measure_costs(paper, backend, request.images, *options).findings


def _apart(first: Predictor, second: Predictor, samples: Sequence[Sample]) -> float:
    """How far the raw outputs are from each other, or infinity if they have other shapes."""
    measure = score_distance if first.pipeline.head.name == "classifier" else distance
    distances = []
    for picture in _pictures(samples):
        ours, theirs = (list(one.outputs([one.prepare(picture)]).values()) for one in (first, second))
        if [array.squeeze().shape for array in ours] != [array.squeeze().shape for array in theirs]:
            return np.inf
        distances += [measure(b.reshape(1, -1), a.reshape(1, -1)) for a, b in zip(ours, theirs, strict=True) if a.size]
    return max(distances, default=0.0)


def _head(first: Predictor, carried: Pipeline | None, same_outputs: bool) -> Head:
    """Training's thresholds, on outputs that an export may have decoded or rearranged."""
    head = first.pipeline.head
    name = (carried and carried.head.name) or (head.name if same_outputs or head.name == "classifier" else None)
    return replace(head, name=name, softmax=None)
