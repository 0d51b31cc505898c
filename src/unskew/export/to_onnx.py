"""`--to onnx`: one file that carries its recipe, head and labels."""

from dataclasses import replace
from pathlib import Path

from unskew.export.job import ExportJob, ExportTarget, Written
from unskew.export.model import plugin_notes, save, with_folded
from unskew.formats.deepstream.writer import MODEL
from unskew.graph.fold import fold
from unskew.graph.splice import extensible
from unskew.recipe.facets import facets_of
from unskew.recipe.steps import Colour, Move, Normalize, Output, Recipe, Step

FOLDABLE = ("normalization", "channels")


def _write(job: ExportJob, folder: Path) -> Written:
    model, pipeline = job.graph(), job.pipeline
    outside, inside = _split(pipeline.recipe, job.fold)
    if inside:
        model = extensible(model)
        fold(model, inside, outside.order, (outside.output.layout, outside.output.layout), None)
        pipeline = with_folded(pipeline, outside, inside)
    save(model, job.recorded(pipeline), folder / MODEL)
    return Written(MODEL, MODEL, plugin_notes(model))


def _split(recipe: Recipe, parts: frozenset[str]) -> tuple[Recipe, tuple[Step, ...]]:
    """The input that the model will take, and the steps that it will do for itself."""
    facets, outside = facets_of(recipe), recipe.steps
    inside: tuple[Step, ...] = ()
    if "normalization" in parts and (any(facets.mean) or set(facets.scale) != {1}):
        first = next(at for at, step in enumerate(outside) if isinstance(step, Normalize))
        if any(isinstance(step, Move) for step in outside[first:]):
            outside = facets.recipe().steps
        outside = tuple(step for step in outside if not isinstance(step, Normalize))
        inside = (Normalize(facets.in_order(facets.mean), scale=facets.in_order(facets.scale)),)
    if "channels" in parts and facets.order == "BGR":
        outside, inside = (*outside, Colour("RGB")), (Colour("BGR"), *inside)
    return replace(recipe, steps=outside, output=Output(recipe.output.layout)), inside


ONNX = ExportTarget(_write, (MODEL,), ("fold", "replace_plugins"))
