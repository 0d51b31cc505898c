"""Settle what a pipeline leaves to its model, and what the user overrides."""

import os
from dataclasses import replace
from pathlib import Path

from unskew.errors import UnskewError, choose
from unskew.findings import Origin
from unskew.formats.labels import read_labels
from unskew.formats.pipeline import Pipeline
from unskew.graph.signature import Signature
from unskew.recipe.facets import facets_of, fixed_size
from unskew.recipe.steps import Dtype, Output, Recipe, channel_count
from unskew.tasks.head import HEAD_NAMES

LabelsLike = str | os.PathLike[str] | list[str] | tuple[str, ...]

_INPUT_DTYPES: dict[str, Dtype] = {"uint8": "uint8", "float16": "float16", "float64": "float64"}


def fitted(pipeline: Pipeline, signature: Signature) -> Pipeline:
    """With the model's input size if that was open, its number type, and its layout.

    A deployment keeps the layout that it states: if that is wrong, the model really gets scrambled values.
    """
    recipe = pipeline.recipe.bind(signature.size) if signature.size else pipeline.recipe
    keeps_layout = pipeline.role == "deployment" and "layout" not in pipeline.unstated
    layout = recipe.output.layout if keeps_layout else signature.layout or recipe.output.layout
    dtype = _INPUT_DTYPES.get(signature.image.dtype, "float32")
    return replace(pipeline, recipe=replace(recipe, output=Output(layout, dtype)))


def misfit(recipe: Recipe, signature: Signature) -> str | None:
    """Why the model cannot take this recipe's tensors at all."""
    takes = f"the model takes {signature.image}"
    if recipe.is_open:
        return f"{takes}, and the recipe states no size either. Give --size HxW."
    size, channels = fixed_size(recipe), channel_count(recipe.order)
    if signature.size and size and size != signature.size:
        return f"{takes}, but the recipe gives {size}. If the model is the right one, give --size {signature.size}."
    if signature.channels not in (None, channels):
        return f"{takes}, but the recipe gives {recipe.order}."
    if signature.image.dtype == "uint8" and facets_of(recipe).value_range != (0, 255):
        return f"{takes} as uint8, so it normalises inside, but the recipe normalises too."
    return None


def overridden(
    pipeline: Pipeline, labels: LabelsLike | None = None, head: str | None = None, threshold: float | None = None
) -> Pipeline:
    spec = pipeline.head
    if labels is not None:
        names = (tuple(labels),) if isinstance(labels, list | tuple) else read_labels(Path(labels))
        origin = Origin("file", file="--labels" if isinstance(labels, list | tuple) else str(labels))
        pipeline, spec = replace(pipeline.with_origin("labels", origin), labels=names), replace(spec, labelled=None)
    if head is not None:
        spec = replace(spec, name=choose("head", head.lower(), {name: name for name in HEAD_NAMES}))
    if threshold is not None:
        if not 0 <= threshold <= 1:
            raise UnskewError(f"a threshold is a score from 0 to 1, not {threshold}.")
        spec = spec.with_thresholds(lambda _: threshold)
    return replace(pipeline, head=spec)


def completed(pipeline: Pipeline, other: Pipeline | None) -> Pipeline:
    """With the labels and the head of `other` where it states none."""
    if other is None:
        return pipeline
    head = pipeline.head if pipeline.head.name or pipeline.head.parser else other.head
    return replace(pipeline, labels=pipeline.labels or other.labels, head=head)
