"""From a MODEL argument, a recipe and stand-ins to a cascade of loaded models."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from unskew.backends import open_backend
from unskew.errors import UnskewError
from unskew.formats.model_file import runnable_kind
from unskew.formats.pipeline import Pipeline
from unskew.recipe.sizes import SizeLike
from unskew.runtime.cascade import Cascade
from unskew.runtime.fit import completed
from unskew.runtime.predictor import Predictor
from unskew.sources import RecipeLike, is_config, is_present, load, load_carried


def pipeline_and_models(
    source: object,
    recipe: RecipeLike | None,
    model: object,
    *,
    size: SizeLike | None,
    stage: str | None,
    network: str | None,
) -> tuple[Pipeline, list[object]]:
    """For the arguments of `Model`: the pipeline, and a model for each of its cascade."""
    read = partial(load, size=size, stage=stage, network=network)
    stand_ins = list(model) if isinstance(model, list | tuple) else [] if model is None else [model]
    if isinstance(source, str | os.PathLike) and is_config(source):
        if recipe is not None:
            raise UnskewError("is not a model file. A config is a recipe already; drop --recipe.", source)
        pipeline = read(source)
        models = _assigned(pipeline, stand_ins, primary_first=False)
        if models[0] != pipeline.model:  # only reading it showed which model the stand-in is for
            pipeline = read(source, model=models[0])
        return completed(pipeline, load_carried(models[0])), models
    if stand_ins:
        raise UnskewError("--model stands in for a file that a DeepStream config names; this is not one.", source)
    if recipe is None:
        pipeline = _own_pipeline(source, size, stage)
    else:
        pipeline = completed(read(recipe, model=source), load_carried(source))
    return pipeline, _assigned(pipeline, [source], primary_first=True)


def _own_pipeline(model: object, size: SizeLike | None, stage: str | None) -> Pipeline:
    if pipeline := load_carried(model, size=size, stage=stage):
        return pipeline
    if isinstance(model, str | os.PathLike):
        runnable_kind(Path(model))  # no recipe would help a pickle
    raise UnskewError(
        "does not record its preprocessing. Give it with --recipe, such as --recipe preset:imagenet.",
        model if isinstance(model, str | os.PathLike) else "the module",
    )


def _assigned(pipeline: Pipeline, stand_ins: list[object], primary_first: bool) -> list[object]:
    """A model for each pipeline of the cascade. Stand-ins go to those whose own is absent, or else to the primary."""
    cascade = pipeline.cascade
    places = [at for at, one in enumerate(cascade) if not is_present(one.model)]
    if 0 not in places and (primary_first or len(stand_ins) > len(places)):
        places.insert(0, 0)
    if len(stand_ins) > len(places):
        raise UnskewError(f"{len(stand_ins)} models were given, for {len(places)} that it lacks.", pipeline.name)
    if lacking := places[len(stand_ins) :]:
        one = cascade[lacking[0]]
        cause = f"names the model {one.model}, which is not there" if one.model else "names no model"
        raise UnskewError(f"{cause}. Give one with --model, once for each that is absent.", one.name)
    given = dict(zip(places, stand_ins, strict=True))
    return [given.get(at, one.model) for at, one in enumerate(cascade)]


def open_cascade(pipeline: Pipeline, models: Iterator[object], device: str, key: str | None) -> Cascade:
    predictor = Predictor(open_backend(next(models), device, key or pipeline.key), pipeline)
    return Cascade(predictor, tuple(open_cascade(secondary, models, device, key) for secondary in pipeline.secondaries))
