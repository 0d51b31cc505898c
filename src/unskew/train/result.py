"""What `train` and `prune` give, as plain values."""

from dataclasses import dataclass
from pathlib import Path

from unskew.tasks.classification.accuracy import Accuracy


@dataclass(frozen=True)
class Epoch:
    number: int  # from 1
    images: int  # trained on, by all processes together
    seconds: float  # of training, without validation
    learning_rate: float  # at its last step
    loss: float  # cross-entropy, with mixup and smoothing and without the regulariser
    val_loss: float
    val_top1: float


@dataclass(frozen=True)
class TrainResult:
    model: Path
    checkpoint: Path
    architecture: str  # timm's name
    labels: tuple[str, ...]
    resumed_after: int  # how many epochs an earlier run had done
    epochs: tuple[Epoch, ...]
    validation: Accuracy  # of the last epoch
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Cost:
    parameters: int
    multiply_adds: int  # for one image


@dataclass(frozen=True)
class PrunedLayer:
    name: str
    before: int  # filters
    after: int


@dataclass(frozen=True)
class PruneResult:
    checkpoint: Path
    before: Cost
    after: Cost
    ratio: float  # parameters after / before, as TAO reports it
    layers: tuple[PrunedLayer, ...]  # those that lost filters
