"""What a target is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from unskew.formats.pipeline import Pipeline
from unskew.recipe.sizes import Size
from unskew.runtime.predictor import Predictor

if TYPE_CHECKING:
    from unskew.data.files import Paths


@dataclass(frozen=True)
class ExportJob:
    """`pipeline.recipe` is what the given model takes. With a model, it is bound and its head is named."""

    pipeline: Pipeline
    original: Predictor | None = None  # None if only a recipe was given
    model: object = None  # the MODEL argument
    key: str | None = None
    notes: tuple[str, ...] = ()
    images: "Paths | None" = None
    frame_size: Size | None = None
    exact: bool = False
    secondary: bool = False
    fold: frozenset[str] = frozenset()
    replace_plugins: bool = False


class Written(NamedTuple):
    """Names are relative to the folder. The proof reads `deploy` back as a RECIPE."""

    deploy: str
    model: str | None = None  # None if the original is deployed as it is
    notes: tuple[str, ...] = ()  # what the user has to know or do
    untested: bool = False  # whether `deploy` stands for code that could not be run here
    scaled: bool = False  # whether it leaves a resize to DeepStream's closed scaler


class ExportTarget(NamedTuple):
    write: Callable[[ExportJob, Path], Written]  # into an empty folder, which becomes the output only if all goes well
    files: tuple[str, ...]  # so that a clash is refused before any work
    options: tuple[str, ...] = ()  # the fields of `Job`, from `frame_size` on, that it heeds
    needs_model: bool = True
