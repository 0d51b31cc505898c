"""The inline form, such as `mean=0.485,0.456,0.406 std=0.229,0.224,0.225`. What it omits stays unstated."""

import re
from fractions import Fraction

from unskew.codes import Kind
from unskew.errors import UnskewError, choose, unknown_choice
from unskew.findings import UNSTATED, Origin
from unskew.formats.pipeline import Options, Pipeline
from unskew.recipe.facets import Facet
from unskew.recipe.filters import FILTERS, FilterName
from unskew.recipe.presets import TO_UNIT, pillow_resize
from unskew.recipe.sizes import Exactly, Fit, ShortSide, Size, parse_size
from unskew.recipe.steps import Anchor, Colour, Crop, Decode, Layout, Normalize, Order, Output, Pad, Recipe, Step

_KEYS: dict[str, Facet] = {
    "mean": "normalization",
    "std": "normalization",
    "scale": "normalization",
    "order": "channels",
    "size": "geometry",
    "resize": "geometry",
    "filter": "filter",
    "pad": "padding",
    "layout": "layout",
    "exif": "decode",
}
_PASTED = re.compile(r"\s*([\w.]+\s*=\s*)?[\w.]*Normalize\(")
_LETTERBOXES: dict[str, Anchor] = {"letterbox": "centre", "letterbox_top_left": "top_left"}
_ORDERS: dict[str, Order] = {"rgb": "RGB", "bgr": "BGR", "gray": "GRAY", "grey": "GRAY"}
_LAYOUTS: dict[str, Layout] = {"chw": "CHW", "nchw": "CHW", "hwc": "HWC", "nhwc": "HWC"}
_FILTERS: dict[str, FilterName] = {name: name for name in FILTERS}


def recognises(text: str) -> bool:
    return bool(re.match(r"\s*[a-zA-Z_]+\s*=", text) or _PASTED.match(text))


def read(text: str, options: Options) -> Pipeline:
    _, *pairs = re.split(r"([a-z_]+)\s*=", _as_keys(text).lower())
    given = {key: value.strip(" \t\r\n,;()[]") for key, value in zip(pairs[::2], pairs[1::2], strict=True)}
    for key in given:
        choose("inline key", key, _KEYS)
        if pairs[::2].count(key) > 1:
            raise UnskewError(f"{key} is given twice.")
    size = options.size or (parse_size(given["size"]) if "size" in given else None)
    order = choose("order", given.get("order", "rgb"), _ORDERS)
    steps = (Colour(order), *_geometry(given, size), *_normalization(given))
    decode = choose("exif", given.get("exif", "ignore"), {"ignore": Decode(), "apply": Decode(exif="apply")})
    recipe = Recipe(steps, decode, Output(choose("layout", given.get("layout", "chw"), _LAYOUTS)))

    origins: dict[Kind, tuple[Origin, ...]] = {}
    for facet in _KEYS.values():
        stated = [f"{key}={value}" for key, value in given.items() if _KEYS[key] == facet]
        origins[facet] = (Origin("file", " ".join(stated), "inline"),) if stated else (UNSTATED,)
    if "resize" not in given:  # a size alone does not say how the picture gets there
        origins["geometry"] = (UNSTATED,)
    elif given["resize"] not in _LETTERBOXES:
        origins["padding"] = origins["geometry"]
    return Pipeline(recipe, system="inline", origins=origins)


def _as_keys(text: str) -> str:
    """A pasted line of Python, such as `normalize = transforms.Normalize([0.5], [0.5])`, in the inline form."""
    if not (pasted := _PASTED.match(text)):
        return text
    arguments = re.sub(r"#.*|inplace\s*=\s*\w+", "", text[pasted.end() :])
    for key in ("mean", "std"):
        if not re.search(rf"{key}\s*=", arguments):
            arguments = re.sub(r"(^\s*|[)\]]\s*,\s*)(?=[(\[])", rf"\1{key}=", arguments, count=1)
    return arguments


def _geometry(given: dict[str, str], size: Size | None) -> tuple[Step, ...]:
    how = given.get("resize", "stretch")
    name = choose("filter", given.get("filter", "pillow_bilinear"), _FILTERS)
    if how.isdecimal():
        return pillow_resize(ShortSide(int(how)), name), Crop(Exactly(size), "centre_even")
    if how in _LETTERBOXES:
        fill = _numbers("pad", given.get("pad", "0"))
        return pillow_resize(Fit(size), name), Pad(Exactly(size), _LETTERBOXES[how], fill)
    if how != "stretch":
        raise UnskewError(unknown_choice("resize", how, ["stretch", *_LETTERBOXES, "a short side such as 256"]))
    return (pillow_resize(Exactly(size), name),)


def _normalization(given: dict[str, str]) -> tuple[Step, ...]:
    if not {"mean", "std", "scale"} & set(given):
        return ()
    if "mean" not in given or ("std" in given) == ("scale" in given):
        raise UnskewError("give mean, and one of std and scale. For none, write mean=0 or scale=1.")
    mean = _numbers("mean", given["mean"])
    fractional = 0 < max(map(abs, mean)) <= 1
    if "scale" in given:
        if fractional:
            raise UnskewError("with scale, the mean is in 0..255 units. For a mean in 0..1 units give std.")
        return (Normalize(mean, scale=_numbers("scale", given["scale"])),)
    std = _numbers("std", given["std"])
    if max(std) <= 1 and max(map(abs, mean)) <= 1:
        return TO_UNIT, Normalize(mean, std)
    if fractional or min(std) < 1:
        raise UnskewError("mean and std must both be in 0..1 units, or both in 0..255 units.")
    return (Normalize(mean, std),)


def _numbers(key: str, text: str) -> tuple[float, ...]:
    try:
        return tuple(float(Fraction(part)) for part in re.split(r"[\s,;]+", text))
    except (ValueError, ArithmeticError) as error:
        raise UnskewError(f"{key} must be numbers separated by commas, not {text!r}.") from error
