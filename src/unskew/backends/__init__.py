"""Thin back ends, and the choice among them."""

import os
from pathlib import Path

from unskew.backends.base import Backend
from unskew.backends.device import Device
from unskew.errors import UnskewError, require
from unskew.formats.model_file import runnable_kind
from unskew.sources import is_name


def open_backend(model: object, device: str = "auto", key: str | None = None) -> Backend:
    """Load a model file, a `timm:`, `hf:` or `torchvision:` name, or a live module. `key` opens an .etlt."""
    if isinstance(model, str | os.PathLike) and not is_name(model):
        return _open_file(Path(model), device, key)
    where = Device.parse(device)
    torch = require("torch", "torch", "Running a PyTorch model")
    from unskew.backends import pytorch

    if isinstance(model, str):
        return pytorch.open_named(model, where)
    if isinstance(model, torch.nn.Module):
        return pytorch.open_live(model, where)
    raise UnskewError(f"a model is a path, a name or a torch module, not a {type(model).__name__}.")


def _open_file(path: Path, device: str, key: str | None) -> Backend:
    """Each back end is imported only when it is needed, as its library is slow to load."""
    kind = runnable_kind(path)
    if kind == "engine":
        from unskew.backends.engine import EngineBackend

        return EngineBackend(path, Device.parse(device, auto="cuda"))
    if kind == "pt2":
        require("torch", "torch", "Running a .pt2 program")
        from unskew.backends.pytorch import open_program

        return open_program(path, Device.parse(device))
    from unskew.backends.ort import OnnxBackend

    return OnnxBackend(path, Device.parse(device), key)
