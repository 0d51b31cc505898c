"""The metadata that Ultralytics writes into an exported model. It names the task, which implies the recipe."""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from unskew.codes import Kind
from unskew.errors import UnskewError, unknown_choice
from unskew.findings import Origin
from unskew.formats.pipeline import Options, Pipeline, same_origin
from unskew.formats.syntax.document import MAX_BYTES
from unskew.recipe import Exactly, Fit, Multiple, Pad, Recipe, Resize, ShortSide, Size
from unskew.recipe.presets import OPENCV_DECODE, PRESETS, TO_UNIT, YOLO_GREY, resize_and_crop, to_channels
from unskew.recipe.sizes import SizeRule
from unskew.recipe.steps import Step
from unskew.tasks.head import Head, TaskName

T = TypeVar("T")

_TASKS: dict[str, TaskName] = {
    "detect": "detection",
    "segment": "instance_segmentation",
    "pose": "other",
    "obb": "other",
    "classify": "classification",
}
_RECT_CAVEAT = "the canvas of rectangular validation, which depends on the other images of a batch (read as one image)"
_GREY_CAVEAT = "OpenCV's decoding straight to grey (read as decoding to colour, then converting)"


class _Metadata:
    """Values are Python's `str()` of an object in an ONNX file, and JSON in an engine."""

    def __init__(self, path: Path, texts: Mapping[str, str]) -> None:
        self.path, self.texts = path, texts

    def word(self, key: str) -> str:
        return self.texts.get(key, "").strip().strip("\"'")

    def get(self, key: str, kind: type[T] | tuple[type[Any], ...], default: T) -> T:
        if key not in self.texts:
            return default
        text = self.texts[key].strip()
        for parse in (json.loads, ast.literal_eval) if len(text) <= MAX_BYTES else ():
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                value: T = parse(text)
                if isinstance(value, kind):
                    return value
        raise self.error(key)

    def error(self, key: str) -> UnskewError:
        text = self.texts.get(key, "")[:60]
        return UnskewError(f"cannot read {key} from its metadata: {text!r}. Export the model again.", self.path)

    def origins(self, *keys: str) -> tuple[Origin, ...]:
        found = {key: self.texts[key][:80] for key in keys if key in self.texts}
        return tuple(Origin("file", f"metadata {key} = {text}", str(self.path)) for key, text in found.items())


def recognises_metadata(metadata: dict[str, str]) -> bool:
    return {"task", "imgsz", "names"} <= metadata.keys()


def read_metadata(path: Path, metadata: dict[str, str], options: Options) -> Pipeline:
    values = _Metadata(path, metadata)
    task = values.word("task")
    if task not in _TASKS:
        raise UnskewError(unknown_choice("Ultralytics task", task, _TASKS), path)
    # Older exports have no `head`, and name the network only in their description.
    rtdetr = "rtdetr" in (values.word("head") or values.word("description").split(" model")[0]).lower()
    try:
        grey = to_channels(values.get("channels", int, 3), "opencv")
        moves = _stages(task, rtdetr, options.size or _size(values), values.get("stride", int, 32))
    except UnskewError as error:
        raise UnskewError(error.cause, path) from error
    stages = {name: Recipe((*grey, *steps), OPENCV_DECODE) for name, steps in moves.items()}
    stage = options.pick_stage(stages)
    labels = _labels(values)
    origins: dict[Kind, tuple[Origin, ...]] = same_origin(Origin("default", f"Ultralytics' {task} task"))
    origins["geometry"] += values.origins("imgsz", "stride")
    origins["channels"] += values.origins("channels")
    origins |= {"labels": values.origins("names"), "head": values.origins("task", "head", "end2end", "args")}
    return Pipeline(
        stages[stage],
        replace(_head(values, task, rtdetr, stage), classes=len(labels)),
        (labels,),
        model=str(path),
        name=str(path),
        system=f"Ultralytics {'RT-DETR' if rtdetr else task}",
        role="training",
        origins=origins,
        stage=stage,
        stages=stages,
        caveats=(_RECT_CAVEAT,) * (stage == "val_rect") + (_GREY_CAVEAT,) * len(grey),
    )


def _size(values: _Metadata) -> Size:
    stated: Any = values.get("imgsz", (int, list, tuple), None)
    sides = [stated] * 2 if isinstance(stated, int) else stated
    if not sides or len(sides) != 2 or not all(type(side) is int and side > 0 for side in sides):
        raise values.error("imgsz")
    return Size(*sides)


def _stages(task: str, rtdetr: bool, size: Size, stride: int) -> dict[str, tuple[Step, ...]]:
    """export and val are what the exported file is fed; predict and val_rect what the .pt model is."""
    if task == "classify":
        to = ShortSide(size.height) if size.height == size.width else Exactly(size)
        return dict.fromkeys(("export", "predict", "val"), (*resize_and_crop(to, "pillow_bilinear", size), TO_UNIT))
    size = Multiple(stride)(size)
    if rtdetr:
        return dict.fromkeys(("export", "predict", "val"), (_resize(Exactly(size)), TO_UNIT))
    loaded = _resize(Fit(Size(max(size), max(size)), "ceil"))
    shrunk = () if size.height == size.width else (_resize(Fit(size, enlarge=False)),)
    return {
        "export": PRESETS["ultralytics"](size).steps,
        "predict": (_resize(Fit(size)), _pad(Multiple(stride)), TO_UNIT),
        "val": (loaded, *shrunk, _pad(Exactly(size)), TO_UNIT),
        "val_rect": (loaded, _pad(Multiple(stride, extra=stride // 2)), TO_UNIT),
    }


def _resize(to: SizeRule) -> Resize:
    return Resize(to, "opencv_linear")


def _pad(to: SizeRule) -> Pad:
    return Pad(to, "centre", YOLO_GREY)


def _labels(values: _Metadata) -> tuple[str, ...]:
    names: Any = values.get("names", (dict, list), None)
    by_index = {str(key): name for key, name in (names.items() if isinstance(names, dict) else enumerate(names or ()))}
    indices = [str(index) for index in range(len(by_index))]
    if not indices or by_index.keys() != set(indices):
        raise values.error("names")
    return tuple(str(by_index[index]) for index in indices)


def _head(values: _Metadata, task: str, rtdetr: bool, stage: str) -> Head:
    if task == "classify":
        return Head("classification", "classifier", softmax=False)  # the graph ends in one
    arguments: dict[str, object] = values.get("args", dict, {})
    end2end = values.get("end2end", bool, None)
    name: str | None = None
    if rtdetr:
        name = "rtdetr_rows" if values.word("head") else None  # older exports have a score for each class
    elif task == "detect" and (end2end or arguments.get("nms") is True):
        name = "nms_free"
    elif task == "detect" and end2end is False:
        name = "yolov8"
    low = 0.01 if task == "obb" else 0.001
    threshold = low if stage.startswith("val") else 0.25
    return Head(_TASKS[task], name, threshold=threshold, iou=None if rtdetr or end2end else 0.7, top_k=300)
