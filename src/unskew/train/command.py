"""`unskew.train_model`: from a TAO classification spec to a model that carries its recipe."""

import os
import sys
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from unskew.arguments import parse_argument
from unskew.backends.live_module import LiveModule
from unskew.errors import UnskewError, require
from unskew.files import atomic
from unskew.read_recipe import RecipeLike
from unskew.train.result import TrainResult

if TYPE_CHECKING:
    from unskew.train.checkpoint import Checkpoint, Record
    from unskew.train.distributed import ProcessGroup
    from unskew.train.job import TrainJob

Tell = Callable[[str], None]


def _to_stderr(line: str) -> None:
    print(line, file=sys.stderr)


def require_extra(purpose: str) -> None:
    for library in ("torch", "timm", "safetensors", "onnxscript", "torch_pruning"):
        require(library, "train", purpose)


def train_model(
    spec: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    data: str | os.PathLike[str] | None = None,
    pretrained: str | os.PathLike[str] | None = None,
    recipe: RecipeLike | None = None,
    epochs: int | None = None,
    device: str | None = None,
    gpus: int = 1,
    amp: bool = False,
    resume: bool = False,
    force: bool = False,
    tell: Tell = _to_stderr,
) -> TrainResult | None:
    """Train a classifier, and write `model.onnx` and a checkpoint into the folder `output`.

    `data` holds `train` and `val`. `pretrained` is `timm:NAME` or a checkpoint. `recipe` is a deployment whose
    geometry to train on. `tell` gets each note before the first step, and a line for each epoch.
    Under torchrun, only the first process writes and gets a result.
    """
    require_extra("Training")
    from unskew.train.batches import LEAST_BATCH
    from unskew.train.checkpoint import Checkpoint
    from unskew.train.distributed import joined, pick_device, spawn
    from unskew.train.images import check_readable
    from unskew.train.job import TrainRequest, prepare

    first = pick_device(device, gpus)
    source = os.fspath(pretrained) if pretrained else None
    request = TrainRequest(
        Path(spec), Path(output), Path(data) if data else None, source, recipe, epochs, amp, resume, force
    )
    with joined(first) as processes:
        if processes.size > 1 and gpus > 1:
            raise UnskewError("torchrun has started the processes already. Drop --gpus.")
        job = prepare(request)
        if len(job.images.train) < (least := LEAST_BATCH * processes.size * gpus):
            raise UnskewError(f"{len(job.images.train)} training images are too few. Give at least {least}.")
        notes = (*job.notes, *["Mixed precision has no effect on the CPU."] * (amp and first.kind == "cpu"))
        for note in notes if processes.is_main else ():
            tell(f"note: {note}")
        check_readable(job.images, job.pipeline.recipe.decode, processes)
        if gpus > 1:
            spawn(partial(_fit_copy, job, tell), first, gpus)
        else:
            _fit(job, tell, processes)
    if not processes.is_main:
        return None
    record = _export(Checkpoint.read(job.checkpoint), job.model)
    assert record.validation
    done = len(job.record.epochs)
    labels = job.images.labels
    return TrainResult(
        job.model, job.checkpoint, record.architecture, labels, done, record.epochs, record.validation, notes
    )


def _fit(job: "TrainJob", tell: Tell, processes: "ProcessGroup") -> None:
    from unskew.train.loop import Trainer

    for record in Trainer(job, processes).epochs():
        if processes.is_main:
            last = record.epochs[-1]
            tell(
                f"epoch {last.number} of {job.training.epochs}: loss {last.loss:.4f}, validation loss "
                f"{last.val_loss:.4f}, top-1 {last.val_top1:.1%}, {last.images / last.seconds:.0f} images/s"
            )


def _fit_copy(job: "TrainJob", tell: Tell, processes: "ProcessGroup") -> None:
    """torch hands tensors to new processes in shared memory, where each would step the same weights."""
    _fit(deepcopy(job), tell, processes)


def _export(checkpoint: "Checkpoint", path: Path) -> "Record":
    from torch import nn

    from unskew.export.model import save

    module = nn.Sequential(checkpoint.network(), nn.Softmax(1)).eval()
    model = LiveModule(parse_argument(module)).to_onnx(checkpoint.pipeline.recipe)
    with atomic(path) as temporary:
        save(model, checkpoint.pipeline, temporary)
    return checkpoint.record
