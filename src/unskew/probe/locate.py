"""Where the source lands in a tensor: exactly from ramps, or by aligning the tensor with any picture."""

from itertools import product

import numpy as np
from PIL import Image

from unskew.recipe.plan import Axis
from unskew.recipe.sizes import Size
from unskew.recipe.values import Array

Axes = tuple[Axis, Axis]

_SAMPLES = 48
_LARGEST_SIDE = 1024
_ZOOMS = (1.0, 1.07, 1.14, 1.25, 1.4, 1.6, 1.85, 2.2)
_LEAST_CORRELATION = 0.9


def from_coordinates(rows: Array, columns: Array, inside: Array, noise: float) -> Axes | None:
    """From the source row and column that each tensor pixel shows. `inside` is false in the padding.

    None if the picture is turned or warped by more than `noise` source pixels.
    """
    spans = [np.flatnonzero(inside.any(axis=other)) for other in (1, 0)]
    if min(map(len, spans)) < 4:
        return None
    window = tuple(slice(span[0], span[-1] + 1) for span in spans)
    fields = _middle(rows[window].T), _middle(columns[window])
    if not all(_tilt(field) <= noise for field in fields):
        return None
    down, across = (_line(field.mean(axis=0), int(span[0])) for field, span in zip(fields, spans, strict=True))
    return (down, across) if down and across else None


def _middle(field: Array) -> Array:
    """Without the edges, where a resize after padding blends the two."""
    return field[len(field) // 6 : len(field) - len(field) // 6]


def _tilt(field: Array) -> float:
    """How far the two halves of a field disagree, where all its rows should be the same."""
    half = len(field) // 2
    return float(np.median(np.abs(field[:half].mean(axis=0) - field[half:].mean(axis=0))))


def _line(sources: Array, start: int) -> Axis | None:
    """The straight line through most points: mirrored or repeated borders lie off it."""
    count = len(sources)
    at, gap = start + 0.5 + np.arange(count), max(2, count // 6)
    firsts = np.linspace(0, count - gap - 1, 12).astype(int)
    slopes = (sources[firsts + gap] - sources[firsts]) / gap
    lines = sources[firsts, None] + slopes[:, None] * (at - at[firsts, None])
    near = (np.abs(lines - sources) < 1.5 + 0.5 * slopes[:, None]) & (slopes[:, None] > 0.01)
    on = np.flatnonzero(near[near.sum(axis=1).argmax()])
    if len(on) < max(4, count // 5):
        return None
    edge = int(min(len(on) // 8, 3 + 3 / np.median(slopes[slopes > 0.01])))
    on = on[edge : len(on) - edge]
    slope, intercept = np.polyfit(at[on], sources[on], 1)
    return Axis(1 / slope, -intercept / slope, start, start + count) if slope > 0 else None


def align(image: Array, picture: Array) -> tuple[Axes, Array, Array] | None:
    """Where `image` lies in a tensor's `picture`, and the blurred colours and values at points that they share."""
    if not np.isfinite(picture).all() or not np.ptp(picture) or not np.ptp(image):
        return None
    aligner = _Aligner(image, picture)
    starts = sorted(aligner.starts(), key=lambda axes: -aligner.correlation(axes, 6))
    # On a small tensor the steps can diverge, so the starts stay in the running.
    best = max([*map(aligner.refined, starts[:4]), *starts[:4]], key=lambda axes: aligner.correlation(axes, 1.5))
    if aligner.correlation(best, 2) < _LEAST_CORRELATION:
        return None
    colours, values = (one.reshape(-1, one.shape[-1]) for one in aligner.sampled(best, 3, colour=True)[:2])
    return best, colours, values


class _Aligner:
    def __init__(self, image: Array, picture: Array) -> None:
        self.source, self.size = Size(*image.shape[:2]), Size(*picture.shape[:2])
        shrink = max(1.0, max(self.source) / _LARGEST_SIDE)
        reduced = tuple(max(1, round(side / shrink)) for side in self.source)
        small = Image.fromarray(np.ascontiguousarray(image)).resize((reduced[1], reduced[0]), Image.Resampling.BILINEAR)
        self.colour = np.asarray(small, np.float32), picture.astype(np.float32)
        self.grey = [(one / np.maximum(one.std(axis=(0, 1)), 1e-20)).mean(axis=2, keepdims=True) for one in self.colour]
        # Rows and columns of one colour at the edges are padding, or else show nothing of the geometry.
        varied = [np.flatnonzero(np.ptp(picture, axis=other).any(axis=1)) for other in (1, 0)]
        self.content = [
            (one[0], one[-1] + 1) if len(one) else (0, side) for one, side in zip(varied, self.size, strict=True)
        ]

    def starts(self) -> list[Axes]:
        """The usual geometries, on the whole tensor and on its content: stretched, fitted, cropped or unscaled."""
        found = set()
        for spans in {tuple(self.content), tuple((0, side) for side in self.size)}:
            ratios = [(stop - start) / side for (start, stop), side in zip(spans, self.source, strict=True)]
            shapes = [ratios, [max(ratios)] * 2]
            scalings: list[list[float]] = [
                [min(ratios)] * 2,
                [1, 1],
                *([one * zoom for one in shape] for shape, zoom in product(shapes, _ZOOMS)),
            ]
            for scales, share in product(scalings, (0.5, 0)):
                offsets = [a + share * (b - a - k * n) for (a, b), k, n in zip(spans, scales, self.source, strict=True)]
                found.add((self._axis(0, scales[0], offsets[0]), self._axis(1, scales[1], offsets[1])))
        return sorted(found)

    def refined(self, axes: Axes) -> Axes:
        """Gauss-Newton steps on the two scales and offsets, from coarse to fine."""
        for blur in (8, 8, 6, 4, 4, 2, 2, 1.5, 1.5):
            seen, wanted, points = self.sampled(axes, blur)
            columns = [seen, np.ones_like(seen)]
            for index, at in enumerate(np.meshgrid(*points, indexing="ij")):
                nudged = [one._replace(offset=one.offset + 0.1 * (i == index)) for i, one in enumerate(axes)]
                slope = (self.sampled((nudged[0], nudged[1]), blur)[0] - seen) / 0.1
                columns += [slope, slope * (at[..., None] / self.size[index] - 0.5)]
            gain, _, *steps = np.linalg.lstsq(np.stack(columns, -1).reshape(-1, 6), wanted.ravel(), rcond=None)[0]
            if abs(gain) < 1e-6:
                break
            moved = []
            for index, (shift, stretch) in enumerate(np.clip(np.reshape(steps, (2, 2)) / gain, -12, 12)):
                growth = np.clip(stretch / self.size[index], -0.2, 0.2)
                offset = axes[index].offset * (1 + growth) + shift - growth * self.size[index] / 2
                moved.append(self._axis(index, axes[index].scale * (1 + growth), offset))
            axes = moved[0], moved[1]
        return axes

    def correlation(self, axes: Axes, blur: float) -> float:
        """Less if the image leaves part of the tensor's content unaccounted for."""
        seen, wanted = (one.ravel() - one.mean() for one in self.sampled(axes, blur)[:2])
        covered = np.prod(
            [max(0, one.stop - one.start) / (b - a) for one, (a, b) in zip(axes, self.content, strict=True)]
        )
        return float(
            abs(seen @ wanted) / (np.linalg.norm(seen) * np.linalg.norm(wanted) + 1e-20) * min(1, covered + 0.15)
        )

    def sampled(self, axes: Axes, blur: float, colour: bool = False) -> tuple[Array, Array, list[Array]]:
        """Both pictures, equally blurred, on a grid of tensor coordinates. `blur` is in pixels of a 224 side."""
        image, picture = self.colour if colour else self.grey
        points = []
        for index, axis in enumerate(axes):
            length = max(axis.stop - axis.start, 1)
            sigma = max(min(blur * max(length, 160) / 224, length / 14), 0.9, 0.7 * axis.scale)
            margin = min(3 * sigma, length / 3)
            points.append(at := np.linspace(axis.start + margin, axis.stop - margin, _SAMPLES))
            step = axis.scale * self.source[index] / image.shape[index]
            image = _blurred(image, index, (at - axis.offset) / step, sigma / step)
            picture = _blurred(picture, index, at, sigma)
        return image, picture, points

    def _axis(self, index: int, scale: float, offset: float) -> Axis:
        start, stop = self.content[index]
        return Axis(scale, offset, max(start, offset), min(stop, offset + scale * self.source[index]))


def _blurred(picture: Array, axis: int, at: Array, sigma: float) -> Array:
    distance = (np.arange(picture.shape[axis]) + 0.5 - at[:, None]) / sigma
    weights = np.exp(-0.5 * np.minimum(distance**2, 60)).astype(np.float32)
    return np.moveaxis(np.tensordot(weights / weights.sum(axis=1, keepdims=True), picture, (1, axis)), 0, axis)
