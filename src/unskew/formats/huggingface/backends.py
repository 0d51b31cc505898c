"""The recipe that each backend makes of a processor's settings. They round differently."""

import numpy as np

from unskew.formats.huggingface.geometry import ProcessorGeometry
from unskew.formats.huggingface.settings import Settings
from unskew.recipe import Cast, Colour, Cover, Crop, Decode, Exactly, Normalize, Pad, Recipe, Resize
from unskew.recipe.filters import FilterName
from unskew.recipe.presets import PILLOW_FILTERS, pillow_resize
from unskew.recipe.sizes import ShortSide, Size, SizeRule
from unskew.recipe.steps import Step

_RESAMPLE = {str(code): name for code, name in enumerate(PILLOW_FILTERS.values())}
_ON_TENSORS: dict[FilterName, FilterName] = {
    "pillow_nearest": "torch_nearest_exact",
    "pillow_lanczos": "torch_lanczos_antialias",
    "pillow_bilinear": "torch_bilinear_antialias",
    "pillow_bicubic": "torch_bicubic_antialias",
}


def backend_recipes(settings: Settings, geometry: ProcessorGeometry, grey: tuple[Step, ...]) -> dict[str, Recipe]:
    """A recipe for each backend that can do these settings."""
    resample = settings["resample"].choice(_RESAMPLE, PILLOW_FILTERS["bilinear"])
    backends = [] if settings.row.rescales_first else ["pil"]
    if resample in _ON_TENSORS:
        backends.append("torchvision")
    if not backends:
        raise settings["resample"].error(f"{settings.name} resizes tensors, which takes a resample from 0 to 3.")
    return {backend: _recipe(settings, geometry, grey, resample, pil=backend == "pil") for backend in backends}


def _recipe(
    settings: Settings, geometry: ProcessorGeometry, grey: tuple[Step, ...], resample: FilterName, pil: bool
) -> Recipe:
    before = geometry.resize
    moves: list[Step] = []
    if before:
        moves.append(pillow_resize(before, resample) if pil else Resize(before, _ON_TENSORS[resample]))
    for size in geometry.crops:
        moves.append(Crop(Exactly(size)))
        if not _covers(before, size):
            moves.append(Pad(Exactly(size), "centre_ceil" if pil else "centre"))
        before = Exactly(size)

    rescale, normalize = _values(settings, pil)
    steps = list(grey)
    steps += [*rescale, *moves] if settings.row.rescales_first else [*moves, *rescale]
    steps += normalize
    if settings.on("do_flip_channel_order") and not grey:
        steps.append(Colour("BGR"))
    if geometry.pad:
        steps.append(Pad(Exactly(geometry.pad), "top_left"))
    with (settings.stated("image_mean") or settings.config).blamed():
        return Recipe(tuple(steps), Decode(alpha="white" if settings.on("do_convert_rgb") else "drop"))


def _covers(rule: SizeRule | None, size: Size) -> bool:
    """Whether every picture that the rule makes is large enough for a crop to `size`."""
    if isinstance(rule, ShortSide):
        return rule.longest is None and rule.length >= max(size)
    if not isinstance(rule, Exactly | Cover):
        return False
    return rule.box.height >= size.height and rule.box.width >= size.width


def _values(settings: Settings, pil: bool) -> tuple[list[Step], list[Step]]:
    """The steps that rescale, and those that normalise."""
    rescale: list[Step] = []
    normalize: list[Step] = []
    factor = settings["rescale_factor"].number(1.0)
    mean, std = settings["image_mean"].numbers((0.0,)), settings["image_std"].numbers((1.0,))
    if settings.on("do_rescale"):
        with settings["rescale_factor"].blamed():
            scale = Normalize(scale=(factor,))
        rescale = [Cast("float64"), scale, Cast("float32")] if pil else [scale]
        if settings.on("rescale_offset"):
            rescale.append(Normalize(mean=(1.0,)))
    folds = rescale and not (pil or settings.on("rescale_offset") or settings.row.rescales_first)
    with settings["image_std"].blamed():
        if settings.on("do_normalize") and folds:
            rescale, normalize = [], [Normalize(_folded(mean, factor), _folded(std, factor))]
        elif settings.on("do_normalize"):
            normalize.append(Normalize(mean, std))
        if settings.on("include_top"):
            normalize.append(Normalize(std=std))
    return rescale, normalize


def _folded(values: tuple[float, ...], factor: float) -> tuple[float, ...]:
    """The torchvision backend moves the mean and std to pixel units, in single precision."""
    with np.errstate(all="ignore"):  # the recipe refuses what overflows
        return tuple((np.array(values, np.float32) * np.float32(1 / factor)).tolist())
