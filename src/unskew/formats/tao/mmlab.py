"""The test pipeline of TAO 5's PyTorch classifier: a list of MMClassification or MMPreTrain transforms."""

from dataclasses import replace

from unskew.errors import unknown_choice
from unskew.findings import Origin
from unskew.formats.syntax.tree import Node
from unskew.formats.tao.inputs import size_of, whole_numbers
from unskew.formats.tao.spec import InputShape, Parts, Spec
from unskew.recipe import Crop, Exactly, Fit, Resize, ShortSide, Size
from unskew.recipe.filters import FilterName

_PIPELINE = "dataset.data.test.pipeline"
_DEFAULT_SIZE = Size(224, 224)
_NO_GEOMETRY = ("LoadImageFromFile", "PackInputs", "ImageToTensor", "ToTensor", "Collect")
_FILTERS: dict[str, dict[str, FilterName]] = {
    "cv2": {
        "nearest": "opencv_nearest",
        "bilinear": "opencv_linear",
        "bicubic": "opencv_cubic",
        "area": "opencv_area",
        "lanczos": "opencv_lanczos",
    },
    "pillow": {
        "nearest": "pillow_nearest",
        "bilinear": "pillow_bilinear",
        "bicubic": "pillow_bicubic",
        "box": "pillow_box",
        "hamming": "pillow_hamming",
        "lanczos": "pillow_lanczos",
    },
}


def read_input(spec: Spec) -> InputShape:
    """The size that the last transform with a fixed size leaves."""
    rules = (move.to for move in reversed(_moves(spec)))
    return InputShape(next((rule.box for rule in rules if isinstance(rule, Exactly)), None))


def geometry(spec: Spec) -> Parts:
    spec.guess("what the OpenMMLab transforms do, which is taken from their defaults", "geometry", "filter")
    for move in _moves(spec):
        if spec.given_size in (None, spec.input.size):
            yield move
        elif move.to == Exactly(spec.input.size):
            yield replace(move, to=Exactly(spec.size))
        else:
            raise spec.root.error(f"--size does not say how to change the resize before the crop. Edit {_PIPELINE}.")


def _moves(spec: Spec) -> list[Resize | Crop]:
    entries = spec.all(_PIPELINE, "geometry", "filter")
    # TAO 5 began on MMClassification, which says `size`, height first. MMPreTrain says `scale`, width first.
    early = any(entry["size"] for entry in (*entries, *spec.root.all("dataset.data.train.pipeline")))
    if entries:
        return [_move(entry, early) for entry in entries if entry["type"].text("") not in _NO_GEOMETRY]
    spec.note(Origin("default", "TAO's test pipeline"), "geometry")
    resize = Resize(ShortSide(256) if early else Exactly(_DEFAULT_SIZE), "opencv_linear")
    return [resize, Crop(Exactly(_DEFAULT_SIZE), "centre_even")]


def _move(entry: Node, early: bool) -> Resize | Crop:
    kind = entry["type"].text("")
    with entry.blamed():
        if kind == "CenterCrop":
            size = _width_first(entry["crop_size"], entry)
            return Crop(Exactly(Size(*size[::-1]) if early else size), "centre_even")
        if kind not in ("Resize", "ResizeEdge"):
            raise entry.error(unknown_choice("test transform", kind, ("Resize", "ResizeEdge", "CenterCrop")))
        filters = entry["backend"].choice(_FILTERS, _FILTERS["cv2"])
        return Resize(_rule(entry, kind), entry["interpolation"].choice(filters, filters["bilinear"]))


def _rule(entry: Node, kind: str) -> Exactly | Fit | ShortSide:
    if entry["size"]:
        sides = whole_numbers(entry["size"], "[height, width]", 1, 2)
        return ShortSide(sides[0]) if sides[-1] == -1 else Exactly(size_of(entry["size"]))
    size = _width_first(entry["scale"], entry)
    if kind == "ResizeEdge":
        rules: dict[str, Fit | ShortSide] = {"short": ShortSide(size.height), "long": Fit(size, "floor", "exact")}
        return entry["edge"].choice(rules, rules["short"])
    if entry["keep_ratio"].flag(False):
        return ShortSide(min(size), max(size), rounding="half_up", arithmetic="multiply")
    return Exactly(size)


def _width_first(node: Node, entry: Node) -> Size:
    if not node:
        raise entry.error(f"this transform needs a {node.name}.")
    width, height = size_of(node)
    return Size(height, width)
