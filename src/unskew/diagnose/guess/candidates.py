"""What `guess` chooses from. A recipe is one way to set the values and one way to set the geometry."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from unskew.formats.pipeline import Pipeline
from unskew.recipe import presets
from unskew.recipe.describe import describe
from unskew.recipe.facets import Facets, facets_of
from unskew.recipe.filters import FilterName
from unskew.recipe.hybrid import take
from unskew.recipe.sizes import Exactly, Fit, Size
from unskew.recipe.steps import Anchor, Colour, Order, Pad, Recipe, Resize, Step

Choices = dict[str, Facets]  # by name, the likeliest first

# Near twins, such as CLIP's values beside ImageNet's, are left out: behaviour cannot tell them apart.
NORMALIZATIONS: Choices = {
    name: facets_of(Recipe(steps))
    for name, steps in {
        "ImageNet mean and std": presets.IMAGENET_VALUES,
        "0 to 1": (presets.TO_UNIT,),
        "-1 to 1": presets.SIGNED_VALUES,
        "Caffe mean": presets.CAFFE_VALUES,
        "0 to 255": (),
    }.items()
}


def _crop(short_side: int, crop: int, size: Size, name: FilterName) -> tuple[Step, ...]:
    return presets.resize_and_crop(presets.before_crop(size, short_side, crop), name, size)


def _letterbox(anchor: Anchor, fill: tuple[float, ...], size: Size, name: FilterName) -> tuple[Step, ...]:
    return Resize(Fit(size), name), Pad(Exactly(size), anchor, fill)


GEOMETRIES: dict[str, Callable[[Size, FilterName], tuple[Step, ...]]] = {
    "centre crop of 87.5%": partial(_crop, 256, 224),
    "centre crop": partial(_crop, 1, 1),
    "stretch": lambda size, name: (presets.pillow_resize(Exactly(size), name),),
    "centred grey letterbox": partial(_letterbox, "centre", presets.YOLO_GREY),
    "top-left grey letterbox": partial(_letterbox, "top_left", presets.YOLO_GREY),
    "top-left black letterbox": partial(_letterbox, "top_left", (0.0,)),
}


def value_choices(known: Pipeline, channels: int | None) -> Choices:
    """Each channel order with each normalisation, as far as `known` leaves them open."""
    stated = facets_of(known.recipe)
    orders: tuple[Order, ...] = (stated.order,)
    if "channels" in known.unstated:
        orders = ("GRAY",) if channels == 1 else ("RGB", "BGR")
    choices = {}
    for order in orders:
        base = replace(stated, order=order, grey=stated.grey or (Colour("GRAY") if order == "GRAY" else None))
        if "normalization" in known.unstated:
            for name, row in NORMALIZATIONS.items():
                choices[f"{order}, {name}"] = replace(base, mean=row.mean, scale=row.scale)
        else:  # stated numbers keep their places in the tensor
            step = 1 if order == stated.order else -1
            choices[f"{order}, the stated values"] = replace(base, mean=base.mean[::step], scale=base.scale[::step])
    return choices


def geometry_choices(known: Pipeline, size: Size, may_crop: bool) -> Choices:
    """The filter is not searched for. Unless stated, it is the usual one for this kind of model."""
    stated = facets_of(known.recipe.bind(size))
    # A crop makes objects larger and so flatters a detector, but none is meant to miss the edges of a picture.
    names = [name for name in GEOMETRIES if may_crop or "crop" not in name]
    choices: Choices = {}
    for name in names:
        row = facets_of(Recipe(GEOMETRIES[name](size, "pillow_bilinear" if may_crop else "opencv_linear")))
        facets = stated
        for facet in ("geometry", "filter", "padding"):
            if facet in known.unstated:
                facets = take(facets, row, facet)
        if "geometry" not in known.unstated:
            name = "the stated geometry" + (f", padded with {describe(facets, 'padding')}" if facets.fill else "")
        if facets not in choices.values():
            choices[name] = facets
    return choices


def combined(values: Facets, geometry: Facets) -> Recipe:
    return replace(values, moves=geometry.moves, float_resize=geometry.float_resize).recipe()
