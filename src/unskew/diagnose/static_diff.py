"""Compare two pipelines on paper: every difference, with both values, their origins and the fix."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from unskew.diagnose.folded import Exported, before_folded, normalizes_twice
from unskew.diagnose.label_checks import class_findings, labels_comparable
from unskew.diagnose.model_checks import model_traps
from unskew.diagnose.result import CheckFinding
from unskew.errors import UnskewError
from unskew.findings import KINDS, Finding, Kind, Origin, Severity
from unskew.formats.pipeline import Advice, Pipeline
from unskew.graph.inspect import inspect_onnx
from unskew.recipe.compare import Degree, Difference, differences
from unskew.recipe.describe import describe
from unskew.recipe.facets import COMMON_SIZES, FACETS, Facet, Facets, facets_of, fixed_size
from unskew.recipe.hybrid import take
from unskew.recipe.sizes import Size
from unskew.recipe.steps import Decode, Step
from unskew.recipe.values import Array
from unskew.text import listed

if TYPE_CHECKING:
    from unskew.pixels.decode import Source

_SEVERITY: dict[Degree, Severity] = {"rounding": "harmless", "maybe": "unknown", "slight": "skew", "real": "skew"}
_STAND_IN_SIZE = Size(224, 224)


@dataclass(frozen=True)
class StaticDiff:
    """Both recipes are bound and complete: a facet that is unstated or not asked for is the same on both sides."""

    train: Pipeline
    deploy: Pipeline
    findings: list[CheckFinding]
    not_compared: list[str]
    open_questions: list[str]
    settled_by_running: bool = False  # the open questions are all about functions, which a measurement calls


def compare_pipelines(
    train: Pipeline,
    deploy: Pipeline,
    model: Path | None,
    sizes: Sequence[Size] = COMMON_SIZES,
    also: Sequence[Size] = (),
    only: Collection[Kind] = KINDS,
) -> StaticDiff:
    """Judge on images of `sizes`. A geometry that is right for those but wrong for the sizes `also` gets a note."""
    exported = Exported.find(train, deploy, model)
    train = exported.trained(train) if exported else train.as_trained()
    deploy = deploy if exported else deploy.as_trained()
    own = [*_own_findings(train, None), *_own_findings(deploy, model), *_wrong_way_round(train, deploy)]
    train, deploy, assumed = _bound(train, deploy, model)
    folded = exported.record.folded if exported else _folded(train, deploy, model)
    if folded:
        train = train.with_recipe(before_folded(train.recipe, folded))
    if not set(FACETS) <= set(only):  # a function cannot be called for some facets alone
        train, deploy = train.with_recipe(train.recipe), deploy.with_recipe(deploy.recipe)
    skipped = [facet for facet in FACETS if facet not in only or facet in (*train.unstated, *deploy.unstated)]
    mine, theirs = facets_of(train.recipe), facets_of(deploy.recipe)
    mine, theirs = _completed(train, mine, exported.followed(theirs) if exported else theirs, skipped)
    outside = exported.misuses(train, mine, theirs, sizes, skipped) if exported else []
    if exported and exported.record.frame_size:
        sizes, also = [exported.record.frame_size], ()

    found = differences(mine, theirs, sizes)
    if also and not any(one.facet == "geometry" and one.degree == "real" for one in found):
        for other in differences(mine, theirs, also):
            if other.facet == "geometry" and other.degree == "real":
                summary = f"The geometry is right for these images, but not for other sizes. {other.summary}"
                found = [
                    *(one for one in found if one.facet != "geometry"),
                    Difference("geometry", "rounding", summary),
                ]
    findings = [_finding(one, train, deploy, mine, theirs, own, bool(folded)) for one in found]
    explained = {one.facet for one in found if one.degree in ("real", "slight")}
    findings = [*map(exported.advised, findings), *outside] if exported else findings
    findings += [CheckFinding.of(f) for f in own if _stands_alone(f, skipped, explained)]
    findings = _with_class_findings(findings, train, deploy)
    findings = [finding for finding in findings if finding.kind in only]

    questions, gaps = _unstated(train, deploy, only)
    not_compared = [*gaps, *assumed, *_rest(train, deploy, only)]
    callable_sides = all(side.function or not _needed(side, only) for side in (train, deploy))
    if exported:
        not_compared += exported.caveats
        train, deploy = exported.feeding(train, deploy)
        mine, theirs = _completed(train, facets_of(train.recipe), facets_of(deploy.recipe), skipped)
    if skipped:
        train, deploy = _rebuilt(train, mine), _rebuilt(deploy, theirs)
    return StaticDiff(train, deploy, findings, list(dict.fromkeys(not_compared)), questions, callable_sides)


def _stands_alone(finding: Finding, skipped: Collection[Kind], explained: Collection[Kind]) -> bool:
    """Whether a side's own finding is shown for itself, and not only as the note to a difference."""
    if finding.kind not in FACETS or (finding.kind in skipped and not finding.harmless):
        return True
    return finding.standing and finding.kind not in explained


def _own_findings(pipeline: Pipeline, model: Path | None) -> list[Finding]:
    found = [*pipeline.findings, *(model_traps(pipeline, model) if model else ())]
    return found + [f for one in pipeline.cascade[1:] for f in one.findings if not f.harmless and f.kind not in FACETS]


def _with_class_findings(findings: list[CheckFinding], train: Pipeline, deploy: Pipeline) -> list[CheckFinding]:
    """Where the class count agrees with training's, it is the label file that is wrong, and not that count."""
    classes = list(class_findings(train, deploy))
    if any(line.startswith("network-type") for finding in findings for line in finding.lines):
        findings = [f for f in findings if f.kind != "labels"]  # the label file was judged for the wrong kind of model
    if train.head.classes == deploy.head.classes and any(finding.lines for finding in classes):
        findings = [f for f in findings if not any(line.startswith("num-detected-classes") for line in f.lines)]
    return [*findings, *classes]


def _wrong_way_round(train: Pipeline, deploy: Pipeline) -> list[Finding]:
    if train.role != "deployment":
        return []
    swapped = deploy.role == "training"
    fix = "Give the training recipe first." if swapped else "Give the training config as TRAIN."
    cause = "the two are the wrong way round" if swapped else "agreeing with it does not prove agreeing with training"
    return [Finding("config", f"TRAIN, {train.name}, is a deployment config: {cause}.", fix, verdict="harmless")]


def _bound(train: Pipeline, deploy: Pipeline, model: Path | None) -> tuple[Pipeline, Pipeline, list[str]]:
    """Open sizes come from the model, else from the other side. Training's layout is the model's to settle."""
    signature = inspect_onnx(model).signature if model else None
    size = signature and signature.size
    assumed = []
    if size is None and (open_sides := [side for side in (train, deploy) if side.recipe.is_open]):
        size = fixed_size(train.recipe) or fixed_size(deploy.recipe)
        if size is None and len(open_sides) == 1 and "geometry" not in open_sides[0].unstated:
            raise UnskewError("states no input size. Give it with --size HxW, or give --model.", open_sides[0].name)
        size = size or _STAND_IN_SIZE
        names = listed(dict.fromkeys(side.name for side in open_sides))
        assumed = [f"the input size, which {names} leaves to the model (taken as {size})"]
    if size:
        train, deploy = (replace(side, recipe=side.recipe.bind(size)) for side in (train, deploy))
    if signature and signature.layout:
        output = replace(train.recipe.output, layout=signature.layout)
        train = replace(train, recipe=replace(train.recipe, output=output))
        train = train.with_origin("layout", Origin("file", str(signature.image), str(model)))
    return train, deploy, assumed


def _folded(train: Pipeline, deploy: Pipeline, model: Path | None) -> tuple[Step, ...]:
    """The part of training's recipe that the export moved into the model."""
    if model is None:
        return train.folded if deploy.role == "deployment" else ()
    inside = inspect_onnx(model).normalization
    return (inside,) if inside and normalizes_twice(train.recipe, inside) else ()


def _completed(train: Pipeline, mine: Facets, theirs: Facets, skipped: Sequence[Facet]) -> tuple[Facets, Facets]:
    for facet in skipped:
        if facet in train.unstated:
            mine = take(mine, theirs, facet)
        else:
            theirs = take(theirs, mine, facet)
    return mine, theirs


def _rebuilt(pipeline: Pipeline, facets: Facets) -> Pipeline:
    origins = {kind: found for kind, found in pipeline.origins.items() if kind not in pipeline.unstated}
    if pipeline.function and "decode" in pipeline.unstated:
        pipeline = replace(pipeline, function=partial(_after_decoding, pipeline.function, facets.decode))
    if facets == facets_of(pipeline.recipe):
        return replace(pipeline, origins=origins)
    same_moves = facets.moves == facets_of(pipeline.recipe).moves
    return replace(pipeline, recipe=facets.recipe(), origins=origins, muxer=pipeline.muxer if same_moves else ())


def _after_decoding(function: "Callable[[Source], Array]", how: Decode, image: "Source") -> Array:
    """A function that takes pixels gets those of the other side's loader."""
    from unskew.pixels.decode import decode

    return function(decode(image, how))


def _finding(
    difference: Difference,
    train: Pipeline,
    deploy: Pipeline,
    mine: Facets,
    theirs: Facets,
    own: Sequence[Finding],
    folded: bool,
) -> CheckFinding:
    facet, rounding = difference.facet, difference.degree == "rounding"
    advice = (deploy.advise and deploy.advise(facet, mine)) or Advice(f"Do as training does: {describe(mine, facet)}.")
    if rounding:
        advice = Advice("None is needed.")
    wanted, origins = describe(mine, facet), deploy.origins.get(facet, ())
    return CheckFinding(
        facet,
        difference.summary,
        advice.fix,
        origins,
        tuple(line for line in advice.lines if line not in {origin.text for origin in origins}),
        _SEVERITY[difference.degree],
        train=f"{wanted}, as the model does the rest itself" if folded and facet == "normalization" else wanted,
        deploy=describe(theirs, facet),
        train_origins=train.origins.get(facet, ()),
        notes=tuple(dict.fromkeys(f.summary for f in own if f.kind == facet and not rounding)),
        slight=difference.degree == "slight",
        needs_export=not advice.exact,
    )


def _unstated(train: Pipeline, deploy: Pipeline, only: Collection[Kind]) -> tuple[list[str], list[str]]:
    """What bars an all-clear, and what was not compared for want of a value."""
    questions, gaps = [], []
    for side, whose in ((train, "training"), (deploy, "deployment's")):
        if missing := [facet for facet in side.unstated if facet in only]:
            gaps.append(f"{listed(missing)}: unstated in {side.name}")
        if needed := _needed(side, only):
            are = "is" if len(needed) == 1 else "are"
            state = "unexplained. Give --model and --images" if side.function else "unstated. State more"
            questions.append(f"The {whose} {listed(needed)} {are} {state}, or narrow with --only.")
    blind: set[Kind] = {*train.unstated, *deploy.unstated, "precision"}
    if not questions and set(only) <= (blind if labels_comparable(train, deploy) else blind | {"labels"}):
        questions.append(f"The two sides do not both state their {listed(only)}, so nothing was compared.")
    return questions, gaps


def _needed(side: Pipeline, only: Collection[Kind]) -> list[Facet]:
    """DeepStream decodes video, not files, and a wrong layout would not fit the model."""
    return [facet for facet in side.unstated if facet in only and facet not in ("decode", "layout")]


def _rest(train: Pipeline, deploy: Pipeline, only: Collection[Kind]) -> list[str]:
    rest = [*train.caveats, *deploy.caveats]
    if not labels_comparable(train, deploy):
        why = "they share no name" if train.labels and deploy.labels else "not both sides have them"
        rest.append(f"labels: {why}")
    if deploy.secondaries:
        rest.append(f"the secondary models: check {listed(one.name for one in deploy.cascade[1:])} in turn")
    if len(only) < len(KINDS):
        rest.append(f"anything but {listed(only)} (--only)")
    return rest
