"""Checkpoints: a safetensors file with a JSON record in its metadata. Nothing in one is code."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from safetensors import safe_open
from safetensors.torch import save

from unskew.backends.base import blamed
from unskew.errors import UnskewError
from unskew.files import atomic
from unskew.formats import recipe_file
from unskew.formats.files import METADATA_KEY
from unskew.formats.pipeline import Pipeline
from unskew.formats.syntax.document import Document
from unskew.tasks.classification.accuracy import Accuracy
from unskew.train.network import Weights, adopt, blank_batch, build, set_epsilon
from unskew.train.result import Epoch

VERSION = 1
_STATE = "optimizer/"


class Record(BaseModel):
    """A pruned checkpoint has no epochs of its own."""

    version: int = VERSION
    architecture: str
    epsilon: float | None = None  # of the batch norms, if it is not timm's
    recipe: str  # the text of a recipe file, with the labels
    pretrained: bool = False  # whether the run began with trained weights
    optimizer: str | None = None
    epochs: tuple[Epoch, ...] = ()
    validation: Accuracy | None = None


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    record: Record
    tensors: Weights

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        if not path.is_file():
            raise UnskewError("no such file. Give a checkpoint that train or prune wrote.", path)
        with blamed(str(path), "is not a whole checkpoint of train or prune"), safe_open(path, "pt") as file:
            if METADATA_KEY not in (file.metadata() or {}):
                raise UnskewError("holds weights that train did not write. For timm's, give timm:NAME or timm:FOLDER.")
            fields = json.loads(file.metadata()[METADATA_KEY])
            if fields["version"] > VERSION:
                raise UnskewError(f"is from a newer unskew; this one reads format {VERSION}. Upgrade unskew.")
            names = file.keys()
            return cls(path, Record.model_validate(fields), {name: file.get_tensor(name).clone() for name in names})

    @cached_property
    def pipeline(self) -> Pipeline:
        return recipe_file.read(Document(self.path, self.record.recipe.encode()))

    def network(self, dropout: float = 0.0) -> Any:
        """On the CPU, in evaluation mode."""
        with blamed(str(self.path), f"its weights do not make a {self.record.architecture}"), torch.no_grad():
            blank = blank_batch(self.pipeline.recipe)
            network = build(self.record.architecture, blank.shape[1], len(self.pipeline.labels[0]), dropout).eval()
            adopt(network, self.tensors)
            set_epsilon(network, self.record.epsilon)
            network(blank)
        return network

    def restore(self, optimizer: Any, network: Any) -> None:
        """State is kept by parameter name, so a spec may freeze or regularise other layers when it resumes."""
        names = {parameter: name for name, parameter in network.named_parameters()}
        saved: dict[str, dict[str, Any]] = {}
        for key, tensor in self.tensors.items():
            if key.startswith(_STATE):
                _, name, part = key.split("/")
                saved.setdefault(name, {})[part] = tensor
        ordered = [names[parameter] for group in optimizer.param_groups for parameter in group["params"]]
        state = {at: saved[name] for at, name in enumerate(ordered) if name in saved}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def write_checkpoint(path: Path, record: Record, network: Any, optimizer: Any = None) -> None:
    tensors = dict(network.state_dict())
    for name, parameter in network.named_parameters() if optimizer else ():
        tensors |= {f"{_STATE}{name}/{part}": value for part, value in optimizer.state.get(parameter, {}).items()}
    plain = {name: tensor.cpu().contiguous() for name, tensor in tensors.items() if tensor is not None}
    with atomic(path) as temporary:
        temporary.write_bytes(save(plain, {METADATA_KEY: record.model_dump_json()}))
