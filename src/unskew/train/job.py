"""Settle everything about a run before its first step: recipe, images, network, and what has no effect."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from unskew.backends.base import blamed
from unskew.errors import UnskewError, unknown_choice
from unskew.files import refuse_overwriting
from unskew.formats import recipe_file
from unskew.formats.deepstream.writer import MODEL
from unskew.formats.pipeline import Pipeline
from unskew.formats.tao.training import TrainingConfig, read_training
from unskew.read_recipe import RecipeLike
from unskew.recipe import Exactly, Recipe, Resize
from unskew.recipe.describe import describe
from unskew.recipe.facets import Facets, facets_of, fixed_size
from unskew.recipe.hybrid import level_gap
from unskew.runtime.resolve import load
from unskew.text import listed
from unskew.train.architectures import ARCHITECTURES
from unskew.train.checkpoint import Checkpoint, Record
from unskew.train.images import ClassFolders, find_images
from unskew.train.network import blank_batch, build, freeze, set_epsilon
from unskew.train.pretrained import TIMM, Start, pretrained

CHECKPOINT = "checkpoint.safetensors"


@dataclass(frozen=True)
class TrainRequest:
    """The arguments of `train_model` that decide what is trained."""

    spec: Path
    folder: Path
    data: Path | None
    pretrained: str | None
    recipe: RecipeLike | None
    epochs: int | None
    amp: bool
    resume: bool
    force: bool


@dataclass(frozen=True)
class TrainJob:
    training: TrainingConfig
    pipeline: Pipeline  # validation's, and the exported model's
    facets: Facets  # of training's pictures, where it takes no random crop
    images: ClassFolders
    network: Any
    record: Record
    resumed: Checkpoint | None
    checkpoint: Path
    model: Path
    amp: bool
    notes: tuple[str, ...]


def prepare(request: TrainRequest) -> TrainJob:
    training, stated = read_training(request.spec), load(request.spec)
    notes = [f"{finding.summary} {finding.fix}" for finding in stated.findings]
    if training.unused:
        notes.append(f"These fields have no effect: {', '.join(training.unused)}.")
    if request.epochs is not None:
        if request.epochs < 1:
            raise UnskewError(f"--epochs must be 1 or more, not {request.epochs}.")
        training = replace(training, epochs=request.epochs)

    recipe = stated.recipe
    facets = facets_of(recipe)
    if request.recipe is None:
        facets = replace(facets, moves=(Resize(Exactly(fixed_size(recipe)), facets.resizes[-1].filter),))
    else:
        facets = _deployed(recipe, load(request.recipe), notes)
        recipe = facets.recipe()
        if training.random_crop:
            notes.append("With --recipe, enable_random_crop and enable_color_augmentation have no effect.")
        training = replace(training, random_crop=False, colour=False)

    images = find_images([request.data / "train", request.data / "val"] if request.data else training.folders)
    if training.classes not in (None, len(images.labels)):
        raise UnskewError(f"num_classes is {training.classes}, for {len(images.labels)} class folders.", request.spec)
    pipeline = Pipeline(recipe, replace(stated.head, classes=len(images.labels)), (images.labels,))

    source = request.pretrained or _weights_in_spec(training.pretrained, request.spec, notes)
    checkpoint = request.folder / CHECKPOINT
    resumed = Checkpoint.read(checkpoint) if request.resume and checkpoint.exists() else None
    if resumed:
        _check_resumable(resumed, pipeline, training)
        start = Start(resumed.network(training.dropout), resumed.record.architecture, resumed.record.epsilon)
    else:
        if checkpoint.exists() and not request.force:
            raise UnskewError("holds a run. Give --resume to go on with it, or --force to replace it.", request.folder)
        refuse_overwriting(request.folder, [CHECKPOINT, MODEL], request.force, [source])
        torch.manual_seed(training.seed)
        start = pretrained(source, pipeline, training.dropout) if source else _untrained(training, pipeline, request)
    notes += _architecture_notes(training.architecture, start.architecture)
    had_weights = resumed.record.pretrained if resumed else source is not None
    if not had_weights and (training.frozen_blocks or training.frozen_norms):
        notes.append("freeze_blocks and freeze_bn have no effect without pretrained weights.")
        training = replace(training, frozen_blocks=(), frozen_norms=False)

    epsilon = training.norm_epsilon or start.epsilon
    set_epsilon(start.network, epsilon)
    with blamed(str(request.spec), f"{start.architecture} cannot take this input"), torch.no_grad():
        start.network.eval()(blank_batch(recipe))
        if training.frozen_blocks:
            freeze(start.network, start.architecture, training.frozen_blocks)
    record = Record(
        architecture=start.architecture,
        epsilon=epsilon,
        pretrained=had_weights,
        recipe=recipe_file.dumps(pipeline),
        optimizer=training.optimizer.name,
        epochs=resumed.record.epochs if resumed else (),
        validation=resumed.record.validation if resumed else None,
    )
    paths = checkpoint, request.folder / MODEL
    return TrainJob(
        training, pipeline, facets, images, start.network, record, resumed, *paths, request.amp, tuple(notes)
    )


def _deployed(recipe: Recipe, deployment: Pipeline, notes: list[str]) -> Facets:
    """The spec's channels and normalisation, on the deployment's geometry, filter and padding."""
    size = fixed_size(recipe)
    assert size
    bound = deployment.recipe.bind(size)
    if "geometry" in deployment.unstated or fixed_size(bound) is None:
        raise UnskewError("does not bring every image to one size, so training cannot follow it.", deployment.name)
    own, other = facets_of(recipe), facets_of(bound)
    notes.append(f"Training and validation follow {deployment.name}: {describe(other, 'geometry')}.")
    if other.order != own.order or level_gap(own, other) > 1:
        values = f"{describe(own, 'channels')}, {describe(own, 'normalization')}"
        notes.append(f"The values stay the spec's, which {deployment.name} does not match: {values}.")
    return replace(own, moves=other.moves, float_resize=other.float_resize)


def _weights_in_spec(name: str, spec: Path, notes: list[str]) -> str | None:
    if name.startswith(TIMM):
        return name
    if name.endswith(Path(CHECKPOINT).suffix):
        return str(spec.parent / name)
    if name:
        notes.append(
            f"TAO's weights in {name} cannot be read, so the network starts untrained. "
            "Give --pretrained timm:NAME for ImageNet weights."
        )
    return None


def _untrained(training: TrainingConfig, pipeline: Pipeline, request: TrainRequest) -> Start:
    if training.architecture not in ARCHITECTURES:
        cause = unknown_choice("architecture", training.architecture, ARCHITECTURES)
        raise UnskewError(f"{cause} Or give --pretrained timm:NAME.", request.spec)
    name, channels = ARCHITECTURES[training.architecture].timm, blank_batch(pipeline.recipe).shape[1]
    return Start(build(name, channels, len(pipeline.labels[0]), training.dropout), name)


def _architecture_notes(asked: str, built: str) -> list[str]:
    row = ARCHITECTURES.get(asked)
    if row is None or row.timm != built:
        return [f"The network is the {built} of the weights that it starts from, not the spec's {asked}."]
    return [f"timm has no {asked}, so {built} stands in for it."] if row.stand_in else []


def _check_resumable(checkpoint: Checkpoint, pipeline: Pipeline, training: TrainingConfig) -> None:
    record, own = checkpoint.record, checkpoint.pipeline
    same = {
        "preprocessing": own.recipe == pipeline.recipe,
        "classes": own.labels == pipeline.labels,
        "optimizer": record.optimizer == training.optimizer.name,
    }
    if changed := [name for name, agrees in same.items() if not agrees]:
        raise UnskewError(
            f"cannot be resumed, because the {listed(changed)} changed. "
            "To start a new run from it, give it as --pretrained with another -o.",
            checkpoint.path,
        )
