"""What a processor's `size`, `crop_size` and `pad_size` mean."""

from dataclasses import replace
from typing import NamedTuple

from unskew.errors import UnskewError
from unskew.formats.huggingface.settings import Settings
from unskew.formats.syntax.tree import Node
from unskew.recipe import Exactly, Fit, ShortSide, Size
from unskew.recipe.presets import before_crop
from unskew.recipe.sizes import MAX_SIDE, SizeRule

_CONVNEXT_STRETCHES_FROM = 384
_YOLOS_PATCH = 16
_FORMS = "height and width; shortest_edge, with or without longest_edge; or max_height and max_width"


class ProcessorGeometry(NamedTuple):
    resize: SizeRule | None
    crops: tuple[Size, ...]
    pad: Size | None


def read_geometry(settings: Settings, size: Size | None) -> ProcessorGeometry:
    """`size`, if given, replaces the size of the tensor."""
    crops = (_box(settings, "crop_size"),) if settings.on("do_center_crop") else ()
    pad = _box(settings, "pad_size") if settings.on("do_pad") and settings["pad_size"] else None
    if not settings.on("do_resize"):
        geometry = ProcessorGeometry(None, crops, pad)
    elif settings.row.sizing == "convnext":
        if size is None or size.height == size.width:
            return _convnext(settings, size.height) if size else _convnext(settings, _shortest(settings), crops)
        raise UnskewError(f"{settings.name} makes only squares, not {size}.")
    else:
        geometry = ProcessorGeometry(_resize(settings), crops, pad)
    return _resized(geometry, size) if size else geometry


def _convnext(settings: Settings, side: int, crops: tuple[Size, ...] = ()) -> ProcessorGeometry:
    if side >= _CONVNEXT_STRETCHES_FROM:
        return ProcessorGeometry(Exactly(Size(side, side)), crops, None)
    return ProcessorGeometry(ShortSide(_with_margin(settings, side)), (Size(side, side), *crops), None)


def _resize(settings: Settings) -> SizeRule:
    if settings.on("use_square_size"):
        return Exactly(Size(224, 224))  # CLIP takes the side from its class, not from the file
    rule, sizing = _stated_size(settings), settings.row.sizing
    if sizing == "poolformer":
        if not isinstance(rule, Exactly):
            return ShortSide(_with_margin(settings, _shortest(settings)))
        height, width = (_with_margin(settings, side) for side in rule.box)
        return ShortSide(height) if rule.box.height == rule.box.width else Exactly(Size(height, width))
    if sizing == "levit" and isinstance(rule, ShortSide):
        return ShortSide(int(256 / 224 * rule.length))
    if sizing == "yolos" and isinstance(rule, ShortSide):
        return replace(rule, multiple=_YOLOS_PATCH)
    return rule


def _resized(geometry: ProcessorGeometry, size: Size) -> ProcessorGeometry:
    """A crop keeps its margin, a pad its letterbox, and anything else becomes a stretch."""
    resize, crops, pad = geometry
    if size == (pad or (crops and crops[-1])):
        return geometry
    if not crops:
        return ProcessorGeometry(Fit(size, "floor"), (), size) if pad else ProcessorGeometry(Exactly(size), (), None)
    if isinstance(resize, ShortSide):
        resize = before_crop(size, resize.length, min(crops[0]))
    elif isinstance(resize, Exactly | Fit):
        box = Size(*(new * side // old for new, side, old in zip(size, resize.box, crops[0], strict=True)))
        resize = replace(resize, size=box)
    return ProcessorGeometry(resize, (size,), None)


def _with_margin(settings: Settings, side: int) -> int:
    node = settings["crop_pct"]
    fraction = node.number(1.0)
    if not side / MAX_SIDE <= fraction <= side:
        raise node.error(f"a crop_pct of {fraction} cannot give a side of {side}. It is usually 0.875 to 1.")
    return int(side / fraction)


def _stated_size(settings: Settings) -> SizeRule:
    # An old max_size counts only beside a size that the file states.
    longest = settings["max_size"].integer(None) if settings.stated("size") else settings.row.defaults.get("max_size")
    return _rule(settings["size"], settings.on("default_to_square"), longest if isinstance(longest, int) else None)


def _shortest(settings: Settings) -> int:
    rule = _stated_size(settings)
    if not isinstance(rule, ShortSide):
        raise settings["size"].error(f'{settings.name} needs a size such as {{"shortest_edge": 224}}.')
    return rule.length


def _box(settings: Settings, key: str) -> Size:
    node = settings[key]
    rule = _rule(node, square=True) if node else None
    if not isinstance(rule, Exactly):
        raise (node or settings.config).error(f'{key} must be given, as in {{"height": 224, "width": 224}}.')
    return rule.box


def _rule(node: Node, square: bool, longest: int | None = None) -> SizeRule:
    with node.blamed():
        if node.scalar is not None:
            side = node.integer(0)
            return Exactly(Size(side, side)) if square else _short_side(side, longest)
        if node.items is not None and len(node.items) == 2:
            return Exactly(Size(*(item.integer(0) for item in node.items)))
        sides = {child.name: child.integer(0) for child in node.fields or () if child}
        if sides.keys() == {"height", "width"}:
            return Exactly(Size(**sides))
        if sides.keys() == {"max_height", "max_width"}:
            return Fit(Size(sides["max_height"], sides["max_width"]), "floor")
        if sides.keys() - {"longest_edge"} == {"shortest_edge"}:
            return _short_side(sides["shortest_edge"], sides.get("longest_edge"))
    raise node.error(f"{node.name} must be one number, or hold {_FORMS}.")


def _short_side(length: int, longest: int | None) -> ShortSide:
    return ShortSide(length) if longest is None else ShortSide(length, longest, "transformers")
