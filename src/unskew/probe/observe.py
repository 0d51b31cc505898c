"""Question a function with designed images: its memory layout, its tone, and where it puts the picture."""

from dataclasses import replace

import numpy as np

from unskew.errors import UnskewError
from unskew.findings import Finding, Origin
from unskew.probe.calling import Call
from unskew.probe.candidate import ROUNDING, Hypothesis, ImageAndTensor
from unskew.probe.common_bugs import bug, strided
from unskew.probe.layout import LAYOUTS, Arrangement, dtype_of, flat_readings, readings, smoothest
from unskew.probe.locate import Axes, align, from_coordinates
from unskew.probe.normalization_fit import NormalizationFit, fit_tone
from unskew.probe.runner import Raised
from unskew.probe.synthetic_images import LARGE, RAMP_LEVELS, Probe, clouds, flat, ramp, texture
from unskew.recipe.facets import Facet
from unskew.recipe.sizes import Size
from unskew.recipe.steps import Decode, Layout, Output, Recipe
from unskew.recipe.values import Array

_GREYS = (0, 255, 51, 102, 153, 204)
_COLOURS = ((200, 60, 20), (30, 180, 90), (70, 10, 230))


class Observer:
    """Slips that scramble the tensor are noted in `findings` and undone, so that the rest can be measured.

    `spoilt` are the facets that a slip or one of the `problems` leaves beyond any recipe.
    """

    def __init__(self, call: Call, size: Size, where: Origin) -> None:
        self.call, self.size, self.where = call, size, where
        self.findings: list[Finding] = []
        self.spoilt: set[Facet] = set()
        self.problems: list[tuple[Facet, str]] = []
        self.refused: dict[Size, Raised] = {}
        self._transposed, self._flips = False, (1, 1)
        self._wrap: tuple[Array, Array] | None = None

        self.first, smooth = call(texture(size, grey=True)), call(clouds(size)).values
        self.arrangement = self._arrange(smooth if smooth.shape == self.first.values.shape else self.first.values)
        self.slack = 4 * 255 * float(np.finfo(np.promote_types(self.first.values.dtype, np.float16)).eps)
        self.slack = min(max(self.slack if self.first.values.dtype.kind == "f" else 0, 2e-4), 0.2)
        linear = self._linear_tone()
        self.is_linear = linear is not None  # whether values follow levels in one straight line for every image
        self.tone = linear or self._rough_tone()
        self._value_steps = self.tone.steps(self.slack if linear else 0.5)
        self.tone = self.tone.with_recipe(self._value_steps)
        if linear:
            self._straighten()

    @property
    def is_lost(self) -> bool:
        """Whether the picture cannot be found in the tensor at all."""
        return not self.is_linear and "channels" in self.spoilt

    def recipe(self, candidate: Hypothesis, how: Decode) -> Recipe:
        output = Output(self.arrangement.layout, dtype_of(self.first.values))
        return Recipe((*candidate.steps(), *self.tone.colour_steps(), *self._value_steps), how, output)

    def reading(self, values: Array) -> Arrangement:
        """Shaped tensors may change size with the image. They keep the slip that the first one had."""
        mine, first = self.arrangement, self.first.values
        if values.shape == first.shape:
            return mine
        if values.ndim == 1 or values.ndim != first.ndim:
            cause = f"gives the shape {list(values.shape)} instead of {list(first.shape)}"
            raise Raised(cause, self.call.code.runner.file, self.call.code.line)
        size, exchanged = Arrangement.declared(values.shape).size, Arrangement.declared(first.shape).size != mine.size
        if values.size != size.height * size.width * mine.channels:
            raise Raised(f"gives the shape {list(values.shape)}", self.call.code.runner.file)
        return mine._replace(size=Size(*size[::-1]) if exchanged else size)

    def picture(self, image: Probe | bytes) -> Array:
        values = self.call(image).values
        picture = self.reading(values).picture(values).astype(np.float32 if values.itemsize < 8 else np.float64)
        if self._wrap:
            picture = _turned_back(picture, *self._wrap)
        picture = picture.transpose(1, 0, 2) if self._transposed else picture
        return picture[:: self._flips[0], :: self._flips[1]]

    def pair(self, size: Size, locate: bool = True) -> ImageAndTensor:
        probe = texture(size, grey="channels" in self.spoilt, jpeg=size == LARGE and self.call.form.is_file)
        picture = self.picture(probe)
        if self.is_linear:
            return ImageAndTensor(probe.pixels, self.tone.levels(picture), self._axes(size) if locate else None)
        # Values that depend on the whole image, or on a curve, still leave the geometry to be measured.
        found = align(probe.pixels, picture)
        tone = found and fit_tone(*found[1:], [self.tone.order])
        return ImageAndTensor(probe.pixels, (tone or self.tone).levels(picture), found[0] if found and tone else None)

    def try_pair(self, size: Size, locate: bool = False) -> ImageAndTensor | None:
        try:
            return self.pair(size, locate)
        except Raised as error:
            self.refused[size] = error
            return None

    def is_random(self, calls: int) -> bool:
        probe, first = texture(self.size, grey=True), self.first.values
        again = (self.call(probe).values for _ in range(calls))
        return not all(np.array_equal(first, one, equal_nan=True) for one in again)

    def _arrange(self, values: Array) -> Arrangement:
        layouts = [layout for layout in LAYOUTS if _channels_agree(self.first.values, layout)]
        if values.ndim == 1:
            candidates = [one for one in flat_readings(values.size, 3) if one.layout in layouts]
            if not (candidates := candidates or flat_readings(values.size, 1)):
                cause = f"gives {values.size} values, which are no picture. Name the function that makes the input."
                raise UnskewError(cause, self.call.code.runner.file, self.call.code.line)
            return smoothest(values, candidates)
        claimed = Arrangement.declared(values.shape)
        layout = layouts[0] if claimed.channels == 3 and layouts and claimed.layout not in layouts else claimed.layout
        real = smoothest(
            values, [one for one in readings(claimed.size, claimed.channels) if one.layout == layout], claimed
        )
        if real.layout != claimed.layout:
            self.findings.append(bug("function.reshaped", self.where, real=real.layout, claimed=claimed.layout))
        if real.size != claimed.size:
            self.findings.append(bug("function.sides-exchanged", self.where, real=real.size, claimed=claimed.size))
        if self.first.strided and (found := strided(self.call.code.names, self.where)).verdict == "skew":
            self._spoil(found, "layout")
        elif self.first.strided == "array" or (self.first.strided and not found.harmless):
            self.findings.append(found)
        return real

    def _spoil(self, finding: Finding, facet: Facet) -> None:
        self.findings.append(finding)
        self.spoilt.add(facet)

    def _doubt(self, facet: Facet, words: str) -> None:
        self.problems.append((facet, words))
        self.spoilt.add(facet)

    def _rough_tone(self) -> NormalizationFit:
        """The nearest straight line on one image, which still shows the channel order."""
        words = "Its values follow no fixed mean and scale: they depend on the whole image, or lie on a curve."
        probe = texture(self.size)
        if np.array_equal(self.call(probe).values, self.first.values):
            self._spoil(bug("function.constant", self.where), "normalization")
        else:
            self._doubt("normalization", words)
        found = align(probe.pixels, self.picture(probe))
        if found and (tone := fit_tone(*found[1:])) and tone.miss(*found[1:]) < 25:
            return tone
        self.spoilt.add("channels")
        channels = self.arrangement.channels
        return NormalizationFit("RGB" if channels == 3 else "GRAY", np.ones(channels), np.zeros(channels))

    def _linear_tone(self) -> NormalizationFit | None:
        colours = np.array([*((grey,) * 3 for grey in _GREYS), *_COLOURS])
        try:
            pictures = [self.picture(flat(tuple(colour), self.size)) for colour in colours.tolist()]
        except Raised:  # as when it divides by the image's own spread
            return None
        if len({one.shape for one in pictures}) > 1:
            return None
        changing = (pictures[0] != pictures[1]).any(axis=2)
        if not changing.any():
            return None
        places = np.random.default_rng(0).choice(np.flatnonzero(changing), 999)
        samples = np.array([one.reshape(changing.size, -1)[places] for one in pictures], float)
        values = np.median(samples, axis=1)
        unevenness = np.median(np.abs(samples[3] - values[3]).max(axis=1))  # a border may blend with the padding
        values = self._unwrapped(colours[:, 0], values)
        greys = slice(len(_GREYS))
        order = fit_tone(colours, values)
        tone = order and fit_tone(colours[greys], values[greys], [order.order])
        if tone is None or (miss := tone.miss(colours[greys], values[greys])) > ROUNDING:
            return None
        if tone.miss(colours, values) > 2 * ROUNDING:
            words = "It mixes the colours into neither RGB, BGR nor the usual grey."
            if tone.miss(colours[:, ::-1], values) <= 2 * ROUNDING:
                words = f"Its grey weighs red as blue: given {self.call.form.words}, it expects the other order."
            self._doubt("channels", words)
        if unevenness > 0.5 * np.abs(tone.gain).max():
            words = "Its mean differs from place to place: it is an image, or is subtracted along the wrong axis."
            self._doubt("normalization", words)
        if miss > self.slack or self.slack > 0.01:  # 16-bit floats, or levels cut down to whole numbers
            self.slack = max(miss, self.slack)
            return tone.nearest_known(2 * self.slack)
        return tone

    def _unwrapped(self, levels: Array, values: Array) -> Array:
        """A channel that wraps around falls by exactly 256 steps somewhere between black and white."""
        order = np.argsort(levels[: len(_GREYS)])
        rises = np.diff(values[order], axis=0) / np.diff(levels[order])[:, None]
        gain = np.median(rises, axis=0)
        wraps = np.abs(values[1] - values[0] + gain) < 0.3 * np.abs(gain)
        if not wraps.any():
            return values
        limit, turn = values[0] - gain / 2, 256 * gain * wraps
        self._wrap, at = (limit, turn), int(wraps.argmax())
        if abs(values[0, at]) < abs(gain[at]) / 2:  # black is right, and bright levels turn negative: int8
            self._wrap, facts = (
                (limit, -turn),
                {"level": 255, "value": values[1, at], "meant": values[1, at] + turn[at]},
            )
        else:
            facts = {"level": 0, "value": values[0, at], "meant": values[0, at] - turn[at]}
        self._spoil(bug("function.wraps-around", self.where, **facts), "normalization")
        return _turned_back(values, *self._wrap)

    def _coordinates(self, size: Size) -> tuple[Array, Array, Array] | None:
        """Differences of opposite ramps are free of any mean, of padding and of a bias in rounding."""
        both, across, down = (self.picture(ramp(size, *signs))[..., 0] for signs in ((1, 1), (-1, 1), (1, -1)))
        if not both.shape == across.shape == down.shape:
            return None
        rows, columns = ((both - other) / (2 * RAMP_LEVELS * float(self.tone.gain[0])) for other in (across, down))
        return (rows + 0.5) * size.height, (columns + 0.5) * size.width, np.abs(rows) + np.abs(columns) > 1e-3

    def _axes(self, size: Size) -> Axes | None:
        fields = self._coordinates(size)
        return fields and from_coordinates(*fields, noise=0.6 * max(size) / (2 * RAMP_LEVELS))

    def _straighten(self) -> None:
        if self._axes(self.size) or (fields := self._coordinates(self.size)) is None:
            return
        rows, columns, inside = fields
        if inside.sum() < 64:
            return
        with np.errstate(all="ignore"):
            follows = np.corrcoef([rows[inside], columns[inside], *np.nonzero(inside)])[:2, 2:]
        transposed = bool(abs(follows[0, 1]) > abs(follows[0, 0]))
        straight = np.diag(follows[:, ::-1] if transposed else follows)
        flips = (1 if straight[0] > 0 else -1, 1 if straight[1] > 0 else -1)
        if not np.abs(straight).min() > 0.95 or (not transposed and flips == (1, 1)):
            return
        self._transposed, self._flips = transposed, flips
        how = {(1, -1): "mirrored", (-1, 1): "flipped top to bottom", (-1, -1): "upside down"}.get(flips)
        found = bug("function.transposed", self.where) if transposed else bug("function.mirrored", self.where, how=how)
        if transposed and how:
            found = replace(found, summary="The picture is turned on its side.", fix="Leave it as it was in training.")
        self._spoil(found, "geometry")


def _turned_back(values: Array, limit: Array, turn: Array) -> Array:
    return np.asarray(values - turn * (values * np.sign(turn) > limit * np.sign(turn)))


def _channels_agree(values: Array, layout: Layout) -> bool:
    """Whether, in this layout, the values are three channels that rise and fall together, as a grey probe's do."""
    if values.size % 3:
        return False
    channels = values.reshape(3, -1) if layout == "CHW" else values.reshape(-1, 3).T
    with np.errstate(all="ignore"):
        first, second = channels[:2].astype(np.float32)
        rises = np.sign(np.diff([first, second]))
        # Channels that wrap around at different levels part ways there, but one still follows from the other.
        follows = np.abs(np.diff(second[first.argsort()])).sum() < 4 * np.ptp(second)
        return bool(follows or abs(rises[0] @ rises[1]) > 0.9 * np.count_nonzero(rises[0]))
