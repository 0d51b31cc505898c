"""Measure what each difference costs alone, and what all cost together."""

from dataclasses import replace

from unskew.backends.base import Backend
from unskew.data.annotations import ImageSet
from unskew.diagnose.label_checks import translation
from unskew.diagnose.request import CheckRequest
from unskew.diagnose.result import CheckFinding, judge
from unskew.diagnose.static_diff import StaticDiff
from unskew.diagnose.verdict import Evidence
from unskew.formats.pipeline import Pipeline
from unskew.measure.compare import MetricChange, Side, Tally
from unskew.measure.reference import Reference
from unskew.probe.failures import function_faults
from unskew.recipe.facets import FACETS, Facet, facets_of
from unskew.recipe.hybrid import take
from unskew.runtime.fit import fitted, misfit
from unskew.runtime.predictor import Predictor


def measure_costs(request: CheckRequest, diff: StaticDiff, images: ImageSet, backend: Backend) -> Evidence:
    reference = Reference.open(backend, diff.train, images, request.train.options.threshold, diff.deploy)
    aligned, trained = reference.alignment, replace(diff.train, head=reference.alignment.train)
    compares_heads = "head" in request.only
    findings = [
        *diff.findings,
        *([_head_finding(diff, *aligned.difference)] if aligned.difference and compares_heads else []),
    ]
    reordered = any(finding.code == "labels.order" for finding in findings)
    translate = translation(diff.train, diff.deploy) if reordered else None

    def side(pipeline: Pipeline, keep_layout: bool = False, translated: bool = False) -> Side | None:
        """None if the model cannot take its tensors."""
        if misfit(fitted(pipeline, backend.signature, keep_layout).recipe, backend.signature):
            return None
        labelled = replace(pipeline, labels=pipeline.labels or reference.predictor.labels)
        return Side(Predictor(backend, labelled, keep_layout), translate if translated else None)

    def side_with_only(finding: CheckFinding) -> Side | None:
        if finding.kind in FACETS and finding.train is not None:
            return side(_hybrid(trained, diff, finding.kind), keep_layout=finding.kind == "layout")
        if finding.code == "head.post-processing":
            return side(replace(trained, head=aligned.deploy))
        return side(trained, translated=True) if finding.code == "labels.order" else None

    alone = {at: one for at, finding in enumerate(findings) if (one := side_with_only(finding))}
    own_layout = diff.deploy.role == "deployment" or diff.deploy.function or any(f.kind == "layout" for f in findings)
    whole = side(replace(diff.deploy, head=aligned.deploy if compares_heads else aligned.train), bool(own_layout), True)
    comparison = reference.compare([*alone.values(), *([whole] if whole else [])], "Measuring")

    first, total = comparison.tallies[0], comparison.tallies[-1] if whole else None
    for at, tally in zip(alone, comparison.tallies[1:], strict=False):
        finding = findings[at]
        if finding.kind in FACETS and not tally.other_tensors and not finding.harmless:
            finding = replace(finding, notes=(*finding.notes, "It affects none of these images, but would others."))
        findings[at] = finding.measured(tally, request.tolerance)
    findings = [finding for finding in findings if not (finding.kind == "head" and finding.changed == 0)]
    settled = total is not None and diff.settled_by_running
    if total and settled:
        findings = _with_unexplained(findings, total, request.tolerance)
    faults, unreadable = function_faults(comparison.unreadable)
    return Evidence(
        [*findings, *map(CheckFinding.of, faults)],
        [*diff.not_compared, *aligned.not_compared, "the deployed engine's precision: both sides ran one model"],
        () if settled else diff.questions,
        total,
        MetricChange.between(first, total),
        unreadable,
        first.share.images,
        replace(diff.train, labels=diff.train.labels or reference.dataset.labels),
        diff.deploy,
    )


def _head_finding(diff: StaticDiff, train: str, deploy: str) -> CheckFinding:
    """It is dropped again if it changes nothing."""
    return CheckFinding(
        "head.post-processing",
        "The deployment's post-processing keeps other boxes.",
        "Use training's score threshold, overlap and box limit.",
        diff.deploy.origins.get("head", ()),
        train=train,
        deploy=deploy,
        train_origins=diff.train.origins.get("head", ()),
    )


def _with_unexplained(findings: list[CheckFinding], total: Tally, tolerance: float) -> list[CheckFinding]:
    """What no recipe expresses cannot be measured alone, but the total, which calls the function, covers it."""
    real = [finding for finding in findings if not finding.harmless]

    def settled(finding: CheckFinding) -> CheckFinding:
        if finding.kind not in FACETS or finding.changed is not None or finding.verdict != "unknown":
            return finding
        if real == [finding]:
            return finding.costing(total.share, tolerance)
        return replace(finding, verdict="harmless") if judge(total.share, tolerance) == "harmless" else finding

    return list(map(settled, findings))


def _hybrid(reference: Pipeline, diff: StaticDiff, facet: Facet) -> Pipeline:
    """Training, with one facet from the deployment."""
    train, deploy = facets_of(reference.recipe), facets_of(diff.deploy.recipe)
    hybrid = take(train, deploy, facet)
    same_geometry = not any(finding.kind == "geometry" and not finding.harmless for finding in diff.findings)
    if facet == "filter" and same_geometry and len(train.resizes) != len(deploy.resizes):
        hybrid = take(replace(hybrid, moves=deploy.moves), train, "padding")  # resampling twice is the filter's cost
    return reference.with_recipe(hybrid.recipe()).with_deepstream(muxer=())
