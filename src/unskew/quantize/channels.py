"""Statistics of each channel of the layers' inputs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from unskew.backends.base import Backend
from unskew.graph.layers import Layer
from unskew.measure.activations import Feeds, each, tapped_backend
from unskew.recipe.values import Array


@dataclass(frozen=True)
class Channels:
    """Each array has a value for each channel. Every image counts the same, whatever its size."""

    axis: int
    rank: int
    images: int
    peak: Array
    sums: Array  # over the images, of each one's peak, mean and mean square

    @classmethod
    def of(cls, values: Array, axis: int) -> "Channels":
        rows = np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
        peak = np.maximum(rows.max(axis=1, initial=0), -rows.min(axis=1, initial=0))
        moments = np.array([np.einsum("cp->c", rows), np.einsum("cp,cp->c", rows, rows)], float)
        return cls(axis, values.ndim, 1, peak, np.vstack([peak, moments / max(1, rows.shape[1])]))

    def __add__(self, other: "Channels") -> "Channels":
        peak = np.maximum(self.peak, other.peak)
        return Channels(self.axis, self.rank, self.images + other.images, peak, self.sums + other.sums)

    @property
    def usual_peak(self) -> Array:
        return np.asarray(self.sums[0] / self.images)

    @property
    def mean(self) -> Array:
        return np.asarray(self.sums[1] / self.images)

    @property
    def variance(self) -> Array:
        return np.asarray(np.maximum(self.sums[2] / self.images - self.mean**2, 0))


def channel_statistics(
    model: onnx.ModelProto, like: Backend, layers: Sequence[Layer], feeds: Iterable[tuple[str, Feeds]]
) -> dict[str, Channels]:
    """For each input whose readers all agree on where its channels are."""
    axes = {layer.input: layer.channel_axis for layer in layers}
    odd = {layer.input for layer in layers if layer.channel_axis in (None, *({1, -1} - {axes[layer.input]}))}
    wanted = {tensor: axis for tensor, axis in axes.items() if axis and tensor not in odd}
    backend = tapped_backend(model, like, wanted)

    def of_image(feed: tuple[str, Feeds]) -> dict[str, Channels]:
        arrays = backend.run(feed[1])
        return {tensor: Channels.of(arrays[tensor], axis) for tensor, axis in wanted.items()}

    total: dict[str, Channels] = {}
    for found in each(of_image, feeds):
        total = {tensor: total[tensor] + one if total else one for tensor, one in found.items()}
    return total


def by_channel(layer: Layer, weights: Array) -> Array:
    """Weights as [groups, outputs of a group, inputs of a group, taps]."""
    if layer.op == "ConvTranspose":
        return weights.reshape(layer.groups, -1, weights.shape[1], weights[0, 0].size).swapaxes(1, 2)
    outputs_first = np.moveaxis(weights, layer.axis, 0)
    return outputs_first.reshape(layer.groups, -1, outputs_first.shape[1], outputs_first[0, 0].size)


def through(grouped: Array, inputs: Array) -> Array:
    """Each output channel's sum, for one value in each input channel."""
    return np.asarray(np.einsum("goit,gi->go", grouped, inputs.reshape(len(grouped), -1)).ravel())
