"""timm models: a name, the config.json beside the weights, or the args.yaml of the training script."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from unskew.codes import Kind
from unskew.errors import UnskewError, nearest
from unskew.findings import Origin
from unskew.formats import hub
from unskew.formats.pipeline import Options, Pipeline, same_origin
from unskew.formats.syntax.document import Document
from unskew.formats.syntax.json_text import parse_json
from unskew.formats.syntax.tree import Node
from unskew.formats.syntax.yaml_text import parse_yaml
from unskew.recipe import Cover, Exactly, Fit, Normalize, Pad, Recipe, ShortSide, Size
from unskew.recipe.presets import IMAGENET_MEAN, IMAGENET_STD, PILLOW_FILTERS, TO_UNIT, resize_and_crop, to_channels
from unskew.recipe.sizes import MAX_SIDE, SizeRule
from unskew.tasks.head import Head

_CROP_MODES = {mode: mode for mode in ("center", "squash", "border")}


class _Stage(NamedTuple):
    input_size: Node
    crop_pct: Node


class _RegistryEntry(Document):
    """An entry of the installed timm, written as a config. It has no lines to cite."""

    def origin(self, line: int | None = None) -> Origin:
        return Origin("default", str(self.path))


def recognises(document: Document) -> bool:
    def has(key: str) -> bool:
        return bool(re.search(rf'"{key}"\s*:', document.text))

    return has("pretrained_cfg") or (has("input_size") and has("crop_pct")) or _is_arguments(document)


def read(document: Document, options: Options) -> Pipeline:
    root = _from_arguments(parse_yaml(document)) if _is_arguments(document) else parse_json(document)
    config = root["pretrained_cfg"] or root  # older files are flat
    stages = {"eval": _Stage(config["input_size"], config["crop_pct"])}
    if config["test_input_size"] or config["test_crop_pct"]:
        stages["test"] = _Stage(*(config[f"test_{key}"] or config[key] for key in _Stage._fields))
    stage = options.pick_stage(stages)
    with config.blamed():
        recipes = {name: _recipe(root, config, keys, options) for name, keys in stages.items()}

    names = root["label_names"] or config["label_names"] or config["labels"]
    count = root["num_classes"] or config["num_classes"]
    classes = count.integer(None)
    origins = _origins(root, config, stages[stage])
    if names:
        origins["labels"] = (names.origin(),)
    if count:
        origins["head"] = (count.origin(),)
    return Pipeline(
        recipes[stage],
        Head("other") if classes == 0 else Head("classification", "classifier", classes),
        hub.class_names(names),
        name=str(document.path),
        system="timm",
        role="training",
        origins=origins,
        stage=stage,
        stages=recipes,
    )


def read_name(name: str, options: Options) -> Pipeline:
    """`name` is one of timm's own, such as resnet18.a1_in1k, or owner/model on the Hub, or a folder."""
    return replace(read(_config_of(name), options), model=f"timm:{name}", name=f"timm:{name}")


def _config_of(name: str) -> Document:
    model = re.sub("^(hf[-_]hub|local-dir):", "", name)
    if "/" not in model and model == name:
        # timm's own repositories all end in a tag, and only the registry knows which is the default.
        return (hub.fetch(f"timm/{name}", "config.json") if "." in name else None) or _registry_entry(name)
    document = hub.fetch(model, "config.json")
    if document is None:
        raise UnskewError(hub.not_found(model, "config.json"))
    if not recognises(document):
        raise document.error(f"is not a timm config. For a transformers model, use hf:{model}.")
    return document


def _registry_entry(name: str) -> Document:
    try:
        import timm
    except ImportError as error:
        cause = hub.not_found(f"timm/{name}", "config.json") if "." in name else f"{name!r} has no tag."
        raise UnskewError(
            f"{cause} Give a full name, such as resnet18.a1_in1k, or install timm: pip install 'unskew[torch]'"
        ) from error
    try:
        config = timm.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError as error:
        guess = nearest(name, [*timm.list_pretrained(), *timm.list_models()])
        hint = f"Did you mean {guess!r}?" if guess else "timm.list_pretrained() gives the names."
        raise UnskewError(f"timm has no pretrained model {name!r}. {hint}") from error
    text = json.dumps({"pretrained_cfg": config.to_dict(remove_source=True)})
    return _RegistryEntry(Path(f"timm {timm.__version__}'s entry for {name}"), text.encode())


def _is_arguments(document: Document) -> bool:
    return all(re.search(rf"^{key}\s*:", document.text, re.MULTILINE) for key in ("model", "crop_pct"))


def _from_arguments(arguments: Node) -> Node:
    """The script's arguments laid over its model's config. It validates with a centre crop, whatever the model."""
    if arguments["naflex_loader"].flag(False):
        raise arguments["naflex_loader"].error("NaFlex feeds a sequence of patches, which no recipe makes.")
    if not arguments["model"]:
        raise arguments.error("names no model. Add a line such as `model: resnet18`.")
    with arguments["model"].blamed():
        model = parse_json(_config_of(arguments["model"].text("")))
    keys = ("input_size", "crop_pct", "interpolation", "mean", "std", "num_classes")
    layers = (model["pretrained_cfg"] or model, arguments)
    fields = [layer[key] for layer in layers for key in keys if layer[key] and layer[key].scalar != ""]
    if not arguments["input_size"]:
        built = Node(arguments.document, "model_args", fields=(arguments["in_chans"], arguments["img_size"]))
        fields += [built, Node(arguments.document, "fixed_input_size", scalar="true")]
    return replace(arguments, fields=tuple(fields))


def _recipe(root: Node, config: Node, stage: _Stage, options: Options) -> Recipe:
    channels, size = _input(root, config, stage.input_size)
    size = options.size or size
    with (root["model_args.in_chans"] or stage.input_size).blamed():
        steps = list(to_channels(channels))
    mean = _per_channel(config["mean"], IMAGENET_MEAN, channels)
    std = _per_channel(config["std"], IMAGENET_STD, channels)
    crop_pct = stage.crop_pct.number(0) or 0.875
    if not max(size) / MAX_SIDE <= crop_pct <= min(size):
        raise stage.crop_pct.error(f"a crop_pct of {crop_pct} cannot give a {size} input. It is usually 0.875 to 1.")
    before = Size(*(math.floor(side / crop_pct) for side in size))
    mode = config["crop_mode"].choice(_CROP_MODES, "center")

    interpolation = config["interpolation"].choice(PILLOW_FILTERS, PILLOW_FILTERS["bicubic"])
    steps += resize_and_crop(_rule(mode, before), interpolation, size)
    if mode == "border":
        steps.append(Pad(Exactly(size), fill=tuple(float(round(min(max(255 * value, 0), 255))) for value in mean)))
    elif crop_pct > 1:
        steps.append(Pad(Exactly(size)))
    with config["std"].blamed():
        return Recipe((*steps, TO_UNIT, Normalize(mean, std)))


def _rule(mode: str, size: Size) -> SizeRule:
    if mode == "squash":
        return Exactly(size)
    if mode == "border":
        return Fit(size, arithmetic="divide")
    return ShortSide(size.height) if size.height == size.width else Cover(size, "half_even", "divide")


def _input(root: Node, config: Node, node: Node) -> tuple[int, Size]:
    """The arguments that the model was built with win over the entry of the weights that it started from."""
    shape = [item.integer(0) for item in node.elements()] if node else [3, 224, 224]
    if len(shape) != 3 or min(shape) < 1:
        raise node.error(f"{node.name} must be [channels, height, width], such as [3, 224, 224].")
    built = root["model_args"]
    channels = built["in_chans"].integer(shape[0])
    strict = built["strict_img_size"].flag(True)
    flexible = not strict or any(built[key].flag(False) for key in ("dynamic_img_size", "use_naflex"))
    fixed = config["fixed_input_size"].flag(False)
    if built["img_size"] and fixed and not flexible:
        shape = [item.integer(0) for item in built["img_size"].elements() * 2]
        if len(shape) not in (2, 4) or min(shape) < 1:
            raise built["img_size"].error("img_size must be one side, or [height, width].")
    return channels, Size(*shape[-2:])


def _per_channel(node: Node, default: tuple[float, ...], channels: int) -> tuple[float, ...]:
    values = node.numbers(default)
    if len(values) not in (1, 3):
        raise node.error(f"{node.name} must hold one number or three, not {len(values)}.")
    return values if len(values) <= channels else (sum(values) / len(values),)  # as timm adapts them to grey


def _origins(root: Node, config: Node, stage: _Stage) -> dict[Kind, tuple[Origin, ...]]:
    size, mode = stage.input_size.origin("timm's 3x224x224"), config["crop_mode"].origin("timm's centre crop")
    built = tuple(node.origin() for node in [root["model_args.img_size"]] if node)
    return same_origin(Origin("default", "timm's loader")) | {
        "geometry": (*built, size, stage.crop_pct.origin("timm's crop_pct of 0.875"), mode),
        "filter": (config["interpolation"].origin("timm's bicubic"),),
        "padding": (mode,),
        "channels": ((root["model_args.in_chans"] or stage.input_size).origin("timm's RGB"),),
        "normalization": tuple(config[key].origin(f"timm's ImageNet {key}") for key in ("mean", "std")),
    }
