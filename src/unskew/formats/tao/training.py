"""The training fields of a TAO classification spec, in its TF1 and TF2 forms."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from unskew.formats.syntax.document import Document
from unskew.formats.syntax.tree import Node
from unskew.formats.tao.reader import open_spec, recognises
from unskew.formats.tao.spec import Spec, locate


class _Form(NamedTuple):
    """Where one form keeps its fields, and the numbers and flags that are not 0 when absent."""

    model: str
    train: str
    data: str
    augment: str
    norm: str
    evaluate: str
    epochs: str
    optimizer: str
    defaults: Mapping[str, float]


_TF1 = _Form(
    model="model_config",
    train="train_config",
    data="train_config",
    augment="train_config",
    norm="model_config.batch_norm_config",
    evaluate="eval_config",
    epochs="n_epochs",
    optimizer="optimizer",
    defaults={"n_layers": 18},
)
_TF2 = _Form(
    model="model",
    train="train",
    data="dataset",
    augment="dataset.augmentation",
    norm="train.bn_config",
    evaluate="evaluate",
    epochs="num_epochs",
    optimizer="optim_config",
    defaults={"n_layers": 18, "use_batch_norm": 1, "enable_random_crop": 1, "top_k": 3}
    | {"num_epochs": 100, "batch_size_per_gpu": 64, "n_workers": 10, "random_seed": 42, "label_smoothing": 0.01}
    | {"decay": 1e-4, "epsilon": 1e-4, "rho": 0.5, "beta_1": 0.99, "beta_2": 0.99, "momentum": 0.99, "nesterov": 1}
    | {"learning_rate": 0.05, "soft_start": 0.05, "min_lr_ratio": 3e-5, "gamma": 1.5e-5, "step_size": 10}
    | {"annealing_divider": 10, "weight_decay": 1.5e-5},
)
_FORMS = {"classification_tf1": _TF1, "classification_tf2": _TF2}

# Each kind's numbers, with their least and greatest values.
_TINY = 1e-12
_ANY, _SHARE, _BELOW_ONE, _POSITIVE = (0, math.inf), (0, 1), (0, 0.999999), (_TINY, math.inf)
_OPTIMIZERS = {
    "sgd": {"decay": _ANY, "momentum": _SHARE},
    "adam": {"decay": _ANY, "epsilon": _ANY, "beta_1": _BELOW_ONE, "beta_2": _BELOW_ONE},
    "rmsprop": {"decay": _ANY, "epsilon": _ANY, "rho": _SHARE},
}
_SCHEDULES = {
    "cosine": {"learning_rate": _POSITIVE, "soft_start": _SHARE, "min_lr_ratio": _SHARE},
    "step": {"learning_rate": _POSITIVE, "step_size": (1, 100), "gamma": (_TINY, 1)},
    "soft_anneal": {"learning_rate": _POSITIVE, "soft_start": _SHARE, "annealing_divider": (1, math.inf)},
}
_TF2_POINTS = (0.33, 0.66, 0.88)
_WITH_DEPTH = ("resnet", "vgg", "darknet", "cspdarknet")
_SCOPES = ("conv2d", "dense")


class Method(NamedTuple):
    """An optimiser or a schedule, with its numbers under TAO's names."""

    name: str
    numbers: Mapping[str, float]


@dataclass(frozen=True)
class TrainingConfig:
    architecture: str  # as in resnet_18, vgg_16_bn or efficientnet_b0
    pretrained: str
    dropout: float
    frozen_blocks: tuple[int, ...]
    frozen_norms: bool
    norm_momentum: float  # the share of the running statistics that stays
    norm_epsilon: float | None
    folders: tuple[Path | None, ...]  # train, then val
    classes: int | None
    random_crop: bool
    colour: bool
    flip: bool
    mixup: float
    smoothing: float
    epochs: int
    batch: int
    workers: int
    seed: int
    top_k: int
    optimizer: Method
    nesterov: bool
    schedule: Method
    annealing_points: tuple[float, ...]
    penalty: str | None  # l1 or l2
    penalised: tuple[str, ...]  # conv2d, dense
    weight_decay: float
    unused: tuple[str, ...]  # the spec's other fields, each with its line


def read_training(path: Path) -> TrainingConfig:
    document = Document.read(path)
    spec, network = open_spec(document) if recognises(document) else (None, "")
    if spec is None or network not in _FORMS:
        what = f"a TAO {network} spec" if network else "not a TAO spec"
        raise document.error(f"is {what}. train takes the specs of {' and '.join(_FORMS)}.")
    return _Reader(spec, _FORMS[network]).read()


@dataclass
class _Reader:
    spec: Spec
    form: _Form

    def read(self) -> TrainingConfig:
        spec, form, train = self.spec, self.form, self.form.train
        optimizer, in_optimizer = self.method(f"{train}.{form.optimizer}", "optimizer", _OPTIMIZERS)
        schedule, in_schedule = self.method(f"{train}.lr_config", "scheduler", _SCHEDULES)
        points = spec.all(f"{in_schedule}.annealing_points") if schedule.name == "soft_anneal" else []
        kinds = {"L1": "l1", "L2": "l2", "None": None, "": None}
        penalty = spec.get(f"{train}.reg_config.type").choice(kinds, "l2" if form is _TF2 else None)
        random_crop = self.flag(f"{form.augment}.enable_random_crop")
        folders = (spec.get(f"{form.data}.{split}_dataset_path").text("") for split in ("train", "val"))
        return TrainingConfig(
            architecture=self.architecture(),
            pretrained=spec.get(f"{train}.pretrained_model_path").text("") or spec.get(f"{train}.checkpoint").text(""),
            dropout=self.number(f"{form.model}.dropout", *_BELOW_ONE),
            frozen_blocks=tuple(node.integer(0) for node in spec.all(f"{form.model}.freeze_blocks")),
            frozen_norms=self.flag(f"{form.model}.freeze_bn"),
            norm_momentum=self.number(f"{form.norm}.momentum", *_SHARE, default=0.9),
            norm_epsilon=self.number(f"{form.norm}.epsilon", *_ANY, default=0) or None,
            folders=tuple(spec.root.document.path.parent / name if name else None for name in folders),
            classes=(spec.get(f"{form.data}.num_classes") or spec.get(f"{form.model}.num_classes")).integer(None),
            random_crop=random_crop,
            colour=random_crop and not spec.grey and self.flag(f"{form.augment}.enable_color_augmentation"),
            flip=not self.flag(f"{form.augment}.disable_horizontal_flip"),
            mixup=self.number(f"{form.augment}.mixup_alpha", *_ANY),
            smoothing=self.number(f"{train}.label_smoothing", *_SHARE),
            epochs=self.whole(f"{train}.{form.epochs}", 1),
            batch=self.whole(f"{train}.batch_size_per_gpu", 1),
            workers=self.whole(f"{train}.n_workers", 0),
            seed=self.whole(f"{train}.random_seed", 0),
            top_k=self.whole(f"{form.evaluate}.top_k", 0) or 1,
            optimizer=optimizer,
            nesterov=optimizer.name == "sgd" and self.flag(f"{in_optimizer}.nesterov"),
            schedule=schedule,
            annealing_points=tuple(node.number(0.0) for node in points) or (_TF2_POINTS if form is _TF2 else ()),
            penalty=penalty,
            penalised=self.scope() if penalty else (),
            weight_decay=self.number(f"{train}.reg_config.weight_decay", *_SHARE) if penalty else 0,
            unused=tuple(dict.fromkeys(self.unused(spec.root, ""))),  # last, when all else has been asked for
        )

    def architecture(self) -> str:
        model = self.form.model
        node = self.spec.get(f"{model}.backbone") or self.spec.get(f"{model}.arch")
        name = node.text("efficientnet-b0" if self.form is _TF2 else "").strip().lower().replace("-", "_")
        if name in _WITH_DEPTH:
            name += f"_{self.whole(f'{model}.n_layers', 1)}"
        normalised = self.flag(f"{model}.use_batch_norm")
        if name.startswith("vgg"):
            return name + "_bn" * normalised
        if not normalised:  # the others always have it
            del self.spec.asked[f"{model}.use_batch_norm"]
        return name

    def method(self, path: str, key: str, kinds: Mapping[str, Mapping[str, tuple[float, float]]]) -> tuple[Method, str]:
        """TF1 names the kind by a block, and TF2 by the field `key`. Also gives the path of its numbers."""
        if self.form is _TF2:
            name = self.spec.get(f"{path}.{key}").choice({name: name for name in kinds}, next(iter(kinds)))
        elif len(named := [name for name in kinds if self.spec.root[f"{path}.{name}"]]) == 1:
            name, path = named[0], f"{path}.{named[0]}"
        else:
            blocks = ", ".join(f"{name} {{ ... }}" for name in kinds)
            raise self.spec.root[path].error(f"{path} must hold one of these blocks: {blocks}.")
        return Method(name, {key: self.number(f"{path}.{key}", *ends) for key, ends in kinds[name].items()}), path

    def scope(self) -> tuple[str, ...]:
        path = f"{self.form.train}.reg_config.scope"
        node = self.spec.get(path)
        words = [word.strip().lower() for item in node.elements() for word in item.text("").split(",") if word.strip()]
        if wrong := [word for word in words if word not in _SCOPES]:
            raise node.error(f"scope takes Conv2D, Dense or both, not {wrong[0]!r}.")
        return tuple(words) if node or self.form is _TF1 else _SCOPES

    def flag(self, path: str) -> bool:
        return self.spec.get(path).flag(bool(self.default(path)))

    def whole(self, path: str, least: int) -> int:
        self.number(path, least, 2**32 - 1)
        return self.spec.get(path).integer(int(self.default(path)))

    def number(self, path: str, least: float, most: float, default: float | None = None) -> float:
        node = self.spec.get(path)
        value = node.number(self.default(path) if default is None else default)
        if not least <= value <= most:
            span = f"{least:g} or more" if most == math.inf else f"from {least:g} to {most:.10g}"
            raise node.error(f"{path} must be {span}, but is {f'{value:g}' if node else 'missing'}.")
        return value

    def default(self, path: str) -> float:
        return self.form.defaults.get(path.rpartition(".")[2], 0)

    def unused(self, block: Node, prefix: str) -> Iterator[str]:
        """Each field that nothing asked for, or its block if nothing in that was."""
        asked = {locate(self.spec.root, path) for path in self.spec.asked}
        inside = {path.removeprefix(prefix).split(".")[0] for path in asked if path.startswith(prefix)}
        for node in block.fields or ():
            if node.name not in inside:
                yield f"{prefix}{node.name} (line {node.line})"
            elif prefix + node.name not in asked:
                yield from self.unused(node, f"{prefix}{node.name}.")
