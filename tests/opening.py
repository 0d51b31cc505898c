"""Open a model as the commands do."""

from unskew.runtime.options import ModelOptions
from unskew.runtime.resolve import NO_RECIPE, resolve


def resolved(model, **options):
    return resolve(model, NO_RECIPE, ModelOptions.parse(options))


def open_backend(model, device=None, key=None):
    return resolved(model, device=device, key=key).backend()


def read_model(path, key=None):
    return resolved(path, key=key).require_source().graph()
