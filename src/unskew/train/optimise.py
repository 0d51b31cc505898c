"""TAO's optimisers, regularisers and schedules, in torch's terms."""

import math
from typing import Any

import torch
from torch import nn

from unskew.formats.tao.training import TrainingConfig
from unskew.train.network import is_depthwise, layers_of

_KERAS_EPSILON = 1e-7  # for a spec with none, where 0 would divide by zero
_WARM_START = 3e-4


def penalised_weights(network: Any, training: TrainingConfig) -> list[Any]:
    """Kernels only. To Keras a depthwise convolution is no Conv2D."""
    by_scope = {
        "conv2d": [layer for layer in layers_of(network, nn.Conv2d).values() if not is_depthwise(layer)],
        "dense": list(layers_of(network, nn.Linear).values()),
    }
    layers = (layer for scope, found in by_scope.items() if scope in training.penalised for layer in found)
    return [layer.weight for layer in layers if layer.weight.requires_grad]


def make_optimizer(network: Any, training: TrainingConfig) -> Any:
    """It applies an L2 penalty itself: the gradient of d * sum(w * w) is torch's weight decay of 2 d."""
    decayed = penalised_weights(network, training) if training.penalty == "l2" else []
    among = set(decayed)
    others = [parameter for parameter in network.parameters() if parameter.requires_grad and parameter not in among]
    groups = [{"params": others}, {"params": decayed, "weight_decay": 2 * training.weight_decay}]
    name, numbers = training.optimizer
    if name == "sgd":
        momentum = numbers["momentum"]
        return torch.optim.SGD(groups, 0.0, momentum, nesterov=training.nesterov and momentum > 0)
    epsilon = numbers["epsilon"] or _KERAS_EPSILON
    if name == "adam":
        return torch.optim.Adam(groups, 0.0, (float(numbers["beta_1"]), float(numbers["beta_2"])), epsilon)
    return torch.optim.RMSprop(groups, 0.0, numbers["rho"], epsilon)


def learning_rate(training: TrainingConfig, step: int, steps: int, processes: int) -> float:
    name, numbers = training.schedule
    peak, progress, warm = numbers["learning_rate"] * processes, step / steps, numbers.get("soft_start", 0)
    floor = peak * numbers["min_lr_ratio"] if name == "cosine" else _WARM_START
    if progress < warm:
        rate = floor + (peak - floor) * progress / warm
    elif name == "cosine":
        rate = floor + (peak - floor) * (1 + math.cos(math.pi * (progress - warm))) / 2
    elif name == "step":
        rate = peak * numbers["gamma"] ** (step / max(1, steps * numbers["step_size"] // 100))
    else:
        rate = peak / numbers["annealing_divider"] ** sum(progress >= point for point in training.annealing_points)
    return rate / (1 + training.optimizer.numbers["decay"] * step)
