"""`preset:NAME`: a well-known recipe."""

from pathlib import Path

from unskew.errors import choose
from unskew.findings import Origin
from unskew.formats.files import carried_by
from unskew.formats.pipeline import Options, Pipeline, same_origin
from unskew.graph.inspect import inspect_onnx
from unskew.recipe.facets import fixed_size
from unskew.recipe.presets import PRESETS
from unskew.recipe.sizes import Size


def read_name(name: str, options: Options) -> Pipeline:
    """A preset has its usual size unless the user or the model has another."""
    preset = choose("preset", name.lower(), PRESETS)
    size = options.size or (_trained_size(options.model) if options.model else None)
    origins = same_origin(Origin("default", f"the {name} preset"))
    return Pipeline(preset(size), system="preset", role="training", origins=origins)


def _trained_size(model: Path) -> Size | None:
    """An exported model may take whole frames, and resize them for itself."""
    record = carried_by(model, Options())
    return fixed_size(record.training) if record and record.training else inspect_onnx(model).signature.size
