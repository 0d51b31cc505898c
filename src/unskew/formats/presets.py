"""`preset:NAME`: a well-known recipe."""

from unskew.errors import choose
from unskew.findings import Origin
from unskew.formats.pipeline import Options, Pipeline, same_origin
from unskew.recipe.presets import PRESETS


def read_name(name: str, options: Options) -> Pipeline:
    """A preset has its usual size unless the user or the model has another."""
    preset = choose("preset", name.lower(), PRESETS)
    size = options.size or (options.model.trained_size if options.model else None)
    origins = same_origin(Origin("default", f"the {name} preset"))
    return Pipeline(preset(size), system="preset", role="training", origins=origins)
