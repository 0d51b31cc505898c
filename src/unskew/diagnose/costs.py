"""Measure what each difference costs alone, and what all cost together."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from unskew.backends.base import Backend
from unskew.data.annotations import load_dataset
from unskew.data.files import Paths, find_files
from unskew.data.stream import with_progress
from unskew.diagnose.label_checks import translation
from unskew.diagnose.postprocessing import Heads, agree_heads
from unskew.diagnose.result import Accuracy, CheckFinding, judge
from unskew.diagnose.static_diff import StaticDiff
from unskew.errors import UnskewError
from unskew.findings import Kind
from unskew.formats.pipeline import Labels, Pipeline
from unskew.measure.compare import Comparison, Side, Tally, compare
from unskew.recipe.facets import FACETS, Facet, facets_of
from unskew.recipe.hybrid import take
from unskew.runtime.fit import fitted, misfit
from unskew.runtime.predictor import Predictor
from unskew.runtime.survey import survey


@dataclass(frozen=True)
class Costs:
    findings: list[CheckFinding]
    total: Tally | None  # None if the model cannot take the deployment's tensors
    accuracy: Accuracy | None
    not_compared: list[str]
    comparison: Comparison
    labels: Labels  # the data set's, where neither side has any


def measure_costs(
    paper: StaticDiff,
    backend: Backend,
    images: Paths,
    annotations: Path | None,
    only: Collection[Kind],
    threshold: float | None,
    tolerance: float,
) -> Costs:
    heads = agree_heads(paper.train, paper.deploy, backend, threshold, low=annotations is not None)
    reference = replace(paper.train, head=heads.train, role="training")
    findings = [*paper.findings, *([heads.finding] if heads.finding and "head" in only else [])]
    relabel = next((f for f in findings if f.kind == "labels" and f.train_origins and f.lines and f.train), None)
    translate = (
        translation(paper.train, paper.deploy) if relabel and paper.train.labels and paper.deploy.labels else None
    )

    def side(pipeline: Pipeline, translated: bool = False) -> Side | None:
        if misfit(fitted(pipeline, backend.signature).recipe, backend.signature):
            return None
        return Side(Predictor(backend, pipeline), translate if translated else None)

    alone: dict[int, Side | None] = {}
    for at, finding in enumerate(findings):
        if finding.kind in FACETS and finding.train is not None:
            alone[at] = side(_hybrid(reference, paper, finding.kind))
        elif finding is heads.finding:
            alone[at] = side(replace(reference, head=heads.deploy))
        elif finding is relabel and translate:
            alone[at] = side(reference, translated=True)
    keeps_layout = paper.deploy.function or any(finding.kind == "layout" for finding in findings)
    deploy = replace(paper.deploy, role="deployment") if keeps_layout else paper.deploy
    whole = side(replace(deploy, head=heads.deploy if "head" in only else heads.train), translated=True)
    runnable = {at: one for at, one in alone.items() if one}
    predictor = Predictor(backend, reference)
    classes = survey(predictor, find_files(images)).classes
    dataset = load_dataset(images, annotations, reference.labels or paper.deploy.labels or backend.labels, classes)
    sides = [Side(predictor), *runnable.values(), *([whole] if whole else [])]

    comparison = compare(sides, with_progress(dataset.samples, "Measuring"), heads.threshold)
    first = comparison.tallies[0]
    if not first.share.images:
        raise comparison.unreadable[0] if comparison.unreadable else UnskewError("no image could be read.")
    for at, tally in zip(runnable, comparison.tallies[1:], strict=False):
        costed = findings[at].costing(tally.share, tolerance)
        if costed.kind in FACETS and not tally.other_tensors and not findings[at].harmless:
            costed = replace(costed, notes=(*costed.notes, "It affects none of these images, but would others."))
        findings[at] = replace(costed, boxes=dict(tally.kinds) or None, accuracy=tally.metrics.headline())
    findings = [f for f in findings if not (f.kind == "head" and f.changed == 0)]
    total = comparison.tallies[-1] if whole else None
    if total and paper.settled_by_running:
        findings = _with_unexplained(findings, total, tolerance)
    return Costs(findings, total, _accuracy(heads, first, total), heads.not_compared, comparison, dataset.labels)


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


def _hybrid(reference: Pipeline, paper: StaticDiff, facet: Facet) -> Pipeline:
    """Training, with one facet from the deployment."""
    mine, theirs = facets_of(reference.recipe), facets_of(paper.deploy.recipe)
    hybrid = take(mine, theirs, facet)
    same_geometry = not any(finding.kind == "geometry" and not finding.harmless for finding in paper.findings)
    if facet == "filter" and same_geometry and len(mine.resizes) != len(theirs.resizes):
        hybrid = take(replace(hybrid, moves=theirs.moves), mine, "padding")  # resampling twice is the filter's cost
    return replace(
        reference.with_recipe(hybrid.recipe()), muxer=(), role="deployment" if facet == "layout" else "training"
    )


def _accuracy(heads: Heads, train: Tally, deploy: Tally | None) -> Accuracy | None:
    before = train.metrics.headline()
    if before is None:
        return None
    return Accuracy("map" if heads.detects else "top1", before, deploy.metrics.headline() if deploy else None)
