"""From the MODEL and RECIPE arguments to a model that runs, and all that goes with it."""

from dataclasses import replace
from pathlib import Path
from typing import cast

from unskew.diagnose.folded import before_folded, normalizes_twice
from unskew.diagnose.model_checks import visible_model
from unskew.errors import UnskewError
from unskew.export.job import ExportJob
from unskew.export.synthetic_images import sample_pixels
from unskew.formats import inline
from unskew.formats.kinds import file_kind
from unskew.formats.model_file import read_graph
from unskew.formats.pipeline import Pipeline
from unskew.graph.inspect import inspect_onnx
from unskew.recipe.compare import differences
from unskew.recipe.facets import COMMON_SIZES, facets_of, fixed_size
from unskew.recipe.sizes import SizeLike
from unskew.recipe.steps import Recipe
from unskew.runtime.fit import LabelsLike, overridden
from unskew.runtime.model import Model
from unskew.runtime.predictor import Predictor
from unskew.runtime.survey import survey
from unskew.sources import RecipeLike, is_code, is_config, is_name, is_present, load, load_carried
from unskew.tasks.head import Head

_UNPROVEN = "{} was taken as training's recipe, so any fault in it is kept. Give the real one with --recipe."


def settle(
    model: object,
    recipe: RecipeLike | None,
    needs_model: bool,
    size: SizeLike | None,
    stage: str | None,
    network: str | None,
    labels: LabelsLike | None,
    head: str | None,
    threshold: float | None,
    key: str | None,
) -> ExportJob:
    named = None
    if _is_recipe(model):
        named = load(cast(RecipeLike, model), size=size, stage=None if recipe else stage, network=network)
        if not is_present(named.model):
            if needs_model or recipe is not None:
                cause = f"names the model {named.model}, which is not there" if named.model else "is not a model"
                raise UnskewError(f"{cause}. Give the model, and the training recipe with --recipe.", named.name)
            return ExportJob(overridden(named, labels, head, threshold))
        model, recipe, stage = named.model, named if recipe is None else recipe, None if recipe is None else stage

    if not is_name(model) and is_present(model) and file_kind(path := Path(str(model))) == "engine":
        read_graph(path)  # refuses it, with the way out, before TensorRT is loaded
    carried = load_carried(model) if visible_model(model) else None
    if carried and carried.training:
        if recipe is not None and recipe is not named:
            _same_training(load(recipe, size=size, stage=stage, network=network), carried)
        recipe = size = stage = None
    opened = Model(
        model, recipe, size=size, stage=stage, network=network, labels=labels, head=head, threshold=threshold, key=key
    )
    pipeline = _less_built_in(replace(opened.pipeline, labels=opened.labels or (named.labels if named else ())), model)
    backend, plain = opened.predictor.backend, _outside_deepstream(pipeline.head)
    if not plain.name and named and named.head.name:
        plain = replace(plain, name=named.head.name)
    probe = Predictor(backend, replace(pipeline, head=plain, muxer=(), secondaries=(), trigger=None, function=None))
    classes = survey(probe, [sample_pixels(pipeline)]).classes
    pipeline = replace(probe.pipeline, head=replace(plain, name=probe.head_name, classes=plain.classes or classes))
    notes = (_UNPROVEN.format(named.name),) if named and recipe is named and named.role == "deployment" else ()
    return ExportJob(pipeline, Predictor(backend, pipeline), model, key, notes)


def _is_recipe(model: object) -> bool:
    if isinstance(model, str) and is_name(model):
        return model.startswith("preset:")
    if isinstance(model, str) and not is_present(model):
        return is_code(model) or inline.recognises(model)
    return isinstance(model, Pipeline | Recipe) or is_config(model)


def _same_training(given: Pipeline, exported: Pipeline) -> None:
    trained = exported.as_trained().recipe
    bound = given.recipe.bind(fixed_size(trained) or COMMON_SIZES[0])
    found = differences(facets_of(replace(bound, output=trained.output)), facets_of(trained), COMMON_SIZES)
    if wrong := [one.facet for one in found if one.degree != "rounding" and one.facet not in given.unstated]:
        raise UnskewError(
            f"was exported for a recipe whose {wrong[0]} is not that of {given.name}. Export from the original model.",
            exported.name,
        )


def _less_built_in(pipeline: Pipeline, model: object) -> Pipeline:
    """Another exporter may have put the normalisation into the graph already."""
    path = visible_model(model)
    inside = inspect_onnx(path).normalization if path else None
    if pipeline.training:
        return pipeline
    if inside and normalizes_twice(pipeline.recipe, inside):
        recipe = before_folded(pipeline.recipe, (inside,))
        return replace(pipeline.with_recipe(recipe), folded=(inside,), training=pipeline.recipe)
    return replace(pipeline, folded=())


def _outside_deepstream(head: Head) -> Head:
    if not head.parser:
        return head
    return replace(head, parser=None, boxes=None, labelled=None, softmax=None, threshold=head.threshold or None)
