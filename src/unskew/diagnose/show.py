"""`show`: a pipeline in words, with where each value came from."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from unskew.diagnose.folded import describe_folded
from unskew.diagnose.model_checks import model_traps, visible_model
from unskew.findings import Finding, Origin
from unskew.formats.etlt import describe_etlt
from unskew.formats.kinds import file_kind
from unskew.formats.pipeline import Pipeline
from unskew.recipe.compare import differences
from unskew.recipe.describe import describe, describe_view
from unskew.recipe.facets import COMMON_SIZES, FACETS, Facets, facets_of, fixed_size
from unskew.recipe.plan import make_plan
from unskew.recipe.sizes import Size
from unskew.recipe.steps import Recipe
from unskew.tasks.answers import Labels
from unskew.tasks.head import Head
from unskew.tasks.words import describe_head
from unskew.text import count, listed

if TYPE_CHECKING:
    from unskew.pixels.decode import Source


@dataclass(frozen=True)
class Fact:
    name: str
    value: str
    origins: tuple[Origin, ...] = ()


@dataclass(frozen=True)
class ShowResult:
    """`mean` and `scale` are in the tensor's channel order: tensor = (pixel - mean) * scale. None is unstated."""

    name: str
    system: str
    stage: str | None
    size: Size | None
    channels: str | None
    mean: tuple[float, ...] | None
    scale: tuple[float, ...] | None
    facts: tuple[Fact, ...]
    other_stages: dict[str, tuple[Fact, ...]]  # where each differs from this one
    recipe: Recipe
    head: Head
    labels: Labels
    findings: tuple[Finding, ...]
    not_known: tuple[str, ...]
    secondaries: tuple["ShowResult", ...]


def show(pipeline: Pipeline, image: "Source | None" = None, *, model: object = None) -> ShowResult:
    """With an `image`, also what becomes of it. `model` stands in for the one that the pipeline names."""
    facets, graph = facets_of(pipeline.recipe), visible_model(model, pipeline.model)
    normalized = "normalization" not in pipeline.unstated
    findings = (*pipeline.findings, *(model_traps(pipeline, graph) if graph else ()))
    return ShowResult(
        pipeline.name,
        pipeline.system,
        pipeline.stage,
        fixed_size(pipeline.recipe),
        None if "channels" in pipeline.unstated else facets.order,
        facets.in_order(facets.mean) if normalized else None,
        facets.in_order(facets.scale) if normalized else None,
        (*_facts(pipeline, facets), *([] if image is None else [_fate(pipeline, image)])),
        {name: _changes(pipeline.recipe, other) for name, other in pipeline.stages.items() if name != pipeline.stage},
        pipeline.recipe,
        pipeline.head,
        pipeline.labels,
        tuple(sorted(findings, key=lambda finding: finding.harmless)),
        pipeline.caveats,
        tuple(map(show, pipeline.secondaries)),
    )


def _facts(pipeline: Pipeline, facets: Facets) -> tuple[Fact, ...]:
    facts = [
        Fact(facet, "unstated")
        if facet in pipeline.unstated
        else Fact(facet, describe(facets, facet), pipeline.origins.get(facet, ()))
        for facet in FACETS
        if facet != "padding" or facets.fill is not None
    ]
    if head := describe_head(pipeline.head):
        facts.append(Fact("head", head, pipeline.origins.get("head", ())))
    if pipeline.labels:
        lists = (f"{count(len(names), 'label')}: {listed(names, most=8)}" for names in pipeline.labels)
        facts.append(Fact("labels", "; ".join(lists), pipeline.origins.get("labels", ())))
    if inside := describe_folded(pipeline):
        frames = [f"for {pipeline.frame_size} frames only"] if pipeline.frame_size else []
        facts.append(Fact("in the model", "\n".join([*inside, *frames])))
    if pipeline.model and pipeline.model != pipeline.name:
        facts.append(Fact("model", describe_etlt(Path(pipeline.model)) if _is_etlt(pipeline.model) else pipeline.model))
    return tuple(facts)


def _is_etlt(model: str) -> bool:
    return Path(model).is_file() and file_kind(Path(model)) == "etlt"


def _fate(pipeline: Pipeline, image: "Source") -> Fact:
    from unskew.pixels.decode import decode

    size, tensor = Size(*decode(image, pipeline.recipe.decode).shape[:2]), pipeline(image)
    values = f"{list(tensor.shape)}, from {tensor.min():.4g} to {tensor.max():.4g}"
    view = (
        "" if "geometry" in pipeline.unstated else f" the model sees {describe_view(make_plan(pipeline.recipe, size))};"
    )
    return Fact("this image", f"is {size};{view} the tensor is {values}")


def _changes(recipe: Recipe, other: Recipe) -> tuple[Fact, ...]:
    size = fixed_size(recipe) or fixed_size(other) or COMMON_SIZES[0]
    mine, theirs = facets_of(recipe.bind(size)), facets_of(other.bind(size))
    found = (one.facet for one in differences(mine, theirs, COMMON_SIZES) if one.degree != "rounding")
    return tuple(Fact(facet, describe(facets_of(other), facet)) for facet in found)
