"""torchvision's weights, which carry their own transform."""

from types import ModuleType
from typing import Any

from unskew.errors import UnskewError, nearest, require, unknown_choice
from unskew.findings import Origin
from unskew.formats.pipeline import Options, Pipeline, same_origin
from unskew.recipe import Exactly, Normalize, Recipe, ShortSide, Size
from unskew.recipe.presets import PILLOW_FILTERS, TO_UNIT, before_crop, pillow_resize, resize_and_crop
from unskew.recipe.steps import Step
from unskew.tasks.head import Head

_HEADS = {
    "ImageClassification": Head("classification", "classifier"),
    "SemanticSegmentation": Head("segmentation", "segmentation"),
    "ObjectDetection": Head("detection"),
}
_INSIDE_DETECTORS = "the resize and normalisation that torchvision's detectors do inside the model"


def read_name(name: str, options: Options) -> Pipeline:
    """`name` is ResNet50_Weights.IMAGENET1K_V2, ResNet50_Weights.DEFAULT, or resnet50 for its default weights."""
    weights = find_weights(require("torchvision.models", "torch", f"torchvision:{name}"), name)
    transform = weights.transforms()
    kind = type(transform).__name__
    if kind not in _HEADS:
        raise UnskewError(f"{weights} is for {kind}. unskew reads only models that take one image.")
    recipe = Recipe(_steps(kind, transform, options.size))
    labels = tuple(weights.meta.get("categories") or ())
    listed = (Origin("default", f"{weights}.meta"),)
    stages = {"eval": recipe}
    return Pipeline(
        recipe,
        Head(_HEADS[kind].task, _HEADS[kind].name, len(labels) or None),
        (labels,) if labels else (),
        name=f"torchvision:{name}",
        system="torchvision",
        role="training",
        origins=same_origin(Origin("default", f"{weights}.transforms()")) | {"labels": listed, "head": listed},
        stage=options.pick_stage(stages),
        stages=stages,
        caveats=(_INSIDE_DETECTORS,) if kind == "ObjectDetection" else (),
    )


def find_weights(models: ModuleType, name: str) -> Any:
    builders = {builder: models.get_model_weights(builder) for builder in models.list_models()}
    families = builders | {family.__name__: family for family in builders.values()}
    model, _, tag = name.partition(".")
    family = {key.lower(): value for key, value in families.items()}.get(model.lower())
    if family is None:
        guess = nearest(model, families)
        hint = f"Did you mean {guess!r}?" if guess else "Name them as in resnet50 or ResNet50_Weights.IMAGENET1K_V2."
        raise UnskewError(f"torchvision has no weights {model!r}. {hint}")
    if not family.__members__:
        raise UnskewError(f"torchvision has no pretrained weights for {model}.")
    tag = tag.upper() or "DEFAULT"
    if tag not in family.__members__:
        raise UnskewError(unknown_choice(f"member of {family.__name__}", tag, family.__members__))
    return family[tag]


def _steps(kind: str, transform: Any, size: Size | None) -> tuple[Step, ...]:
    if kind == "ObjectDetection":
        if size:
            raise UnskewError("torchvision's detectors take an image at its own size. Leave out --size.")
        return (TO_UNIT,)
    interpolation = PILLOW_FILTERS[transform.interpolation.value]
    values = (TO_UNIT, Normalize(tuple(transform.mean), tuple(transform.std)))
    (short_side,) = transform.resize_size
    if kind == "SemanticSegmentation":
        return (pillow_resize(Exactly(size) if size else ShortSide(short_side), interpolation), *values)
    (crop,) = transform.crop_size
    size = size or Size(crop, crop)
    return (*resize_and_crop(before_crop(size, short_side, crop), interpolation, size), *values)
