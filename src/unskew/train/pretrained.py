"""Start from weights that were trained for other classes, or with another normalisation."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from unskew.backends.base import blamed
from unskew.backends.published import load_named
from unskew.formats.pipeline import Pipeline
from unskew.recipe.facets import Facets, facets_of
from unskew.recipe.values import LUMA
from unskew.runtime.resolve import load
from unskew.train.checkpoint import Checkpoint
from unskew.train.network import adopt, blank_batch, build, layers_of

TIMM = "timm:"


class Start(NamedTuple):
    network: Any
    architecture: str
    epsilon: float | None = None


def pretrained(source: str, pipeline: Pipeline, dropout: float) -> Start:
    """The network of `timm:NAME` or a checkpoint, made to take this pipeline's tensors and give its classes."""
    classes = len(pipeline.labels[0])
    if source.startswith(TIMM):
        with blamed(source, "cannot be loaded"):
            published, own = load_named(source), load(source)
            architecture = published.pretrained_cfg["architecture"]
            start = Start(build(architecture, blank_batch(own.recipe).shape[1], classes, dropout), architecture)
            head = start.network.get_classifier()
            name = next(name for name, layer in start.network.named_modules() if layer is head)
            adopt(start.network, published.state_dict() | head.state_dict(prefix=f"{name}."))
    else:
        checkpoint = Checkpoint.read(Path(source))
        own, record = checkpoint.pipeline, checkpoint.record
        start = Start(checkpoint.network(dropout), record.architecture, record.epsilon)
        if own.labels != pipeline.labels:
            head = start.network.get_classifier()
            adopt(head, nn.Linear(head.in_features, classes).state_dict())
    old, new = facets_of(own.recipe), facets_of(pipeline.recipe)
    if (old.order, old.mean, old.scale) != (new.order, new.mean, new.scale):
        with torch.no_grad():
            _adapt_first_layer(start.network, old, new)
    return start


def _adapt_first_layer(network: Any, old: Facets, new: Facets) -> None:
    """Give the same features from `new` tensors as from `old` ones, except where the layer pads with zeros."""
    first, second = list(layers_of(network, (nn.Conv2d, nn.BatchNorm2d)).values())[:2]
    old_mean, old_scale, mean, scale, luma = (
        torch.tensor(numbers).view(1, 3, 1, 1) for numbers in (old.mean, old.scale, new.mean, new.scale, LUMA)
    )
    by_colour = {"RGB": first.weight, "BGR": first.weight.flip(1), "GRAY": first.weight * luma}[old.order]
    depth = old.levels / new.levels
    gain = old_scale * depth / scale  # old value = new value * gain + offset
    shift = (by_colour * (mean * depth - old_mean) * old_scale).sum((1, 2, 3))
    weight = by_colour * gain
    weight = {"RGB": weight, "BGR": weight.flip(1), "GRAY": weight.sum(1, keepdim=True)}[new.order]

    if isinstance(second, nn.BatchNorm2d):
        # Before a batch norm, weights 58 times smaller learn 58 squared times faster, and would be wiped out.
        # So they keep their size, and the norm's statistics take the change of scale.
        size = gain.mean()
        bias = 0 if first.bias is None else first.bias
        second.running_mean.copy_((second.running_mean - shift - bias) / size + bias)
        second.running_var.copy_(((second.running_var + second.eps) / size**2 - second.eps).clamp(min=0))
        weight = weight / size
    else:
        first.bias.add_(shift)
    first.weight, first.in_channels = nn.Parameter(weight.contiguous()), weight.shape[1]
