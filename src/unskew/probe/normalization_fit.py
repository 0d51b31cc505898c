"""Fit the channel order, and a gain and a bias for each channel, to pixels and the values that they became."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unskew.recipe import presets
from unskew.recipe.facets import Facets, facets_of
from unskew.recipe.steps import Colour, Normalize, Order, Recipe, Step
from unskew.recipe.values import LUMA, Array

_MIXES: dict[Order, Array] = {"RGB": np.eye(3), "BGR": np.eye(3)[::-1], "GRAY": np.array([LUMA] * 3)}
_WELL_KNOWN = (
    (),
    (presets.TO_UNIT,),
    presets.SIGNED_VALUES,
    presets.IMAGENET_VALUES,
    presets.CAFFE_VALUES,
    (presets.TO_UNIT, Normalize(presets.CLIP_MEAN, presets.CLIP_STD)),
)


@dataclass(frozen=True, eq=False)
class NormalizationFit:
    """tensor = level * gain + bias, with one number for each of the tensor's channels."""

    order: Order  # GRAY with three channels is grey repeated
    gain: Array
    bias: Array
    middle: Array | float = 128.0  # the level around which it was measured, and is known best

    def levels(self, picture: Array) -> Array:
        """A tensor's picture in source levels again, as RGB or grey."""
        levels: Array = ((picture - self.bias.astype(np.float32)) / self.gain.astype(np.float32)).astype(
            np.float32, copy=False
        )
        return levels[..., ::-1] if self.order == "BGR" else levels[..., :1] if self.order == "GRAY" else levels

    def miss(self, colours: Array, values: Array) -> float:
        """How many levels the `values` of these source `colours` are off, at most."""
        return float(np.abs((values - self.bias) / self.gain - self.mixed(colours)).max())

    def mixed(self, colours: Array) -> Array:
        return np.asarray(colours @ _MIXES[self.order][: len(self.gain)].T)

    def steps(self, slack: float) -> tuple[Step, ...]:
        """The normalisation, with the shortest numbers that are within `slack` levels of what was measured."""
        mean, spread = -self.bias / self.gain, slack / 255
        forms = []
        for unit in (1, 255):
            means = _shortest(mean / unit, slack / unit)
            stds = _shortest(1 / self.gain / unit, np.abs(spread / self.gain / unit))
            forms.append((*[presets.TO_UNIT] * (unit > 1), Normalize(means, stds)))
        forms.append((Normalize(_shortest(mean, slack), scale=_shortest(self.gain, np.abs(self.gain * spread))),))
        best = min(forms, key=lambda form: sum(map(_digits, (*form[-1].mean, *form[-1].std, *form[-1].scale))))
        return tuple(step for step in best if step != Normalize())

    def with_gain(self, gain: Array) -> "NormalizationFit":
        return replace(self, gain=gain, bias=self.bias + self.middle * (self.gain - gain))

    def with_recipe(self, steps: tuple[Step, ...]) -> "NormalizationFit":
        """With exactly the numbers of these steps."""
        facets = facets_of(Recipe(steps))
        gain, mean = (np.array(numbers[: len(self.gain)]) for numbers in (facets.scale, facets.mean))
        return replace(self, gain=gain, bias=-mean * gain)

    def colour_steps(self) -> tuple[Step, ...]:
        """From the pixels of a candidate, which are RGB or grey, to the tensor's channels."""
        if self.order == "GRAY":
            return (Colour("RGB"),) if len(self.gain) == 3 else ()
        return (Colour("BGR"),) if self.order == "BGR" else ()

    def nearest_known(self, slack: float, *first: Facets, exact_gain: bool = False) -> "NormalizationFit":
        """With the scale and the mean of `first` or of a well-known recipe, where noise hides any difference."""
        known = [*first, *(facets_of(Recipe(steps)) for steps in _WELL_KNOWN)]
        count = len(self.gain)
        gains, means = (
            [np.array(getattr(one, name)[::step][:count]) for one in known for step in (1, -1)]
            for name in ("scale", "mean")
        )
        limit = 1e-4 if exact_gain else slack / 128
        gain = next((one for one in gains if np.abs(one / self.gain - 1).max() <= limit), self.gain)
        mean = -self.with_gain(gain).bias / gain
        mean = next((one for one in means if np.abs(one - mean).max() <= slack), mean.round(1 - int(np.log10(slack))))
        return replace(self, gain=gain, bias=-mean * gain)


def fit_normalization(
    colours: Array, values: Array, orders: Sequence[Order] = ("RGB", "BGR", "GRAY")
) -> NormalizationFit | None:
    """The best fit from source `colours` [n, 3] to `values` [n, channels]. On a tie the earlier order wins."""
    if not np.isfinite(values).all() or not np.ptp(values, axis=0).all():
        return None
    fits = []
    orders = orders if values.shape[1] == 3 else ("GRAY",)
    for order in orders:
        mixed = colours @ _MIXES[order][: values.shape[1]].T
        x, y = mixed - mixed.mean(axis=0), values - values.mean(axis=0)
        gain = (x * y).sum(axis=0) / np.maximum((x * x).sum(axis=0), 1e-9)
        if gain.all():
            error = ((y - x * gain).std(axis=0) / y.std(axis=0)).mean()
            middle = mixed.mean(axis=0)
            fits.append((error, NormalizationFit(order, gain, values.mean(axis=0) - gain * middle, middle)))
    return next(
        (normalization for error, normalization in fits if error <= 1.001 * min(fit[0] for fit in fits) + 1e-9), None
    )


def _shortest(values: Array, slack: Array | float) -> tuple[float, ...]:
    def short(value: float, slack: float) -> float:
        rounded = (float(f"{value:.{digits}g}") for digits in range(1, 18))
        return 0.0 if abs(value) <= slack else next(one for one in rounded if abs(one - value) <= slack)

    slacks = np.broadcast_to(slack, values.shape)
    if np.ptp(values) <= slacks[0]:
        return (short(values.mean(), slacks[0]),)
    return tuple(map(short, values, slacks))


def _digits(value: float) -> int:
    return len(f"{abs(value):.15e}".split("e")[0].replace(".", "").rstrip("0"))
