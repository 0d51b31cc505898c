"""Any MODEL as an ONNX model in memory, and back to a file that records its pipeline."""

import os
from dataclasses import replace
from pathlib import Path

import onnx

from unskew.backends import open_backend
from unskew.backends.base import Backend, blamed
from unskew.errors import UnskewError
from unskew.formats import recipe_file
from unskew.formats.files import METADATA_KEY
from unskew.formats.kinds import file_kind
from unskew.formats.model_file import read_model
from unskew.formats.pipeline import Pipeline
from unskew.graph.lower import lower_plugins, plugins_in
from unskew.recipe.facets import COMMON_SIZES, fixed_size
from unskew.recipe.plan import make_plan
from unskew.recipe.sizes import Size
from unskew.recipe.steps import Recipe, Step
from unskew.sources import is_name

DROPPED_BY_TENSORRT_11 = ("BatchedNMS_TRT", "BatchedNMSDynamic_TRT", "NMS_TRT", "NMSDynamic_TRT", "BatchTilePlugin_TRT")


def to_onnx(
    model: object, recipe: Recipe, key: str | None = None, backend: Backend | None = None, frame: Size | None = None
) -> onnx.ModelProto:
    """An ONNX file, an .etlt, a .pt2 program, a `timm:`, `hf:` or `torchvision:` name, or a live module.

    PyTorch models are exported in evaluation mode, for any batch length and the tensors that `recipe` makes, of a
    `frame` if given. Give the `backend` if one is open already.
    """
    if isinstance(model, str | os.PathLike) and not is_name(model) and file_kind(Path(model)) != "pt2":
        return read_model(Path(model), key)
    backend = backend or open_backend(model)
    from unskew.export.pytorch import export_module  # only now is torch known to be installed

    shape = make_plan(recipe, frame or COMMON_SIZES[0]).shape
    free = () if frame or fixed_size(recipe) else (2, 3) if recipe.output.layout == "CHW" else (1, 2)
    with blamed(backend.name, "PyTorch cannot export it to ONNX"):
        return export_module(backend, shape, free)


def stamp(model: onnx.ModelProto, pipeline: Pipeline) -> None:
    """Record the recipe, head and labels in the metadata, in place of any that were there."""
    others = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, others | {METADATA_KEY: recipe_file.dumps(pipeline)})


def save(model: onnx.ModelProto, pipeline: Pipeline, path: Path) -> None:
    """Stamp the model, hold it to the ONNX checker, and write it as one file."""
    stamp(model, pipeline)
    if model.ByteSize() > onnx.checker.MAXIMUM_PROTOBUF:
        raise UnskewError("is larger than 2 GB, the limit for one ONNX file.", pipeline.model)
    with blamed(pipeline.model or "the model", "its export does not pass the ONNX checker"):
        onnx.checker.check_model(lower_plugins(model) if plugins_in(model) else model)
    path.write_bytes(model.SerializeToString())


def plugin_notes(model: onnx.ModelProto) -> tuple[str, ...]:
    dropped = [name for name in plugins_in(model) if name in DROPPED_BY_TENSORRT_11]
    return tuple(f"TensorRT 11 has no {name}. For that version, export with --replace-plugins." for name in dropped)


def with_folded(pipeline: Pipeline, recipe: Recipe, steps: tuple[Step, ...]) -> Pipeline:
    """The record of a model that now takes `recipe`, having been put behind `steps`."""
    return replace(
        pipeline.with_recipe(recipe), folded=(*steps, *pipeline.folded), training=pipeline.as_trained().recipe
    )
