"""ONNX Runtime."""

from pathlib import Path
from typing import Any

from unskew.backends.base import Backend, blamed, refuse_encrypted
from unskew.backends.device import Device
from unskew.formats.kinds import file_kind
from unskew.formats.model_file import read_graph, read_model
from unskew.graph.inspect import describe_onnx
from unskew.graph.lower import lower_plugins, plugins_in
from unskew.graph.session import import_runtime, open_session
from unskew.graph.weights import check_weights, load_weights
from unskew.recipe.values import Array

_CPU, _CUDA, _TENSORRT = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))
_NOT_LOADED = "ONNX Runtime cannot load it"


class OnnxBackend(Backend):
    def __init__(self, path: Path, device: Device, key: str | None = None) -> None:
        self.name, self.where, self.batch_limit = str(path), device, device.batch_limit
        model = read_graph(path, key)
        with blamed(self.name, _NOT_LOADED):
            self.signature = describe_onnx(model).signature  # before lowering: a plugin tells which head it is
            source: str | bytes = str(path)  # a file may be larger than the 2 GB that fit in one message
            if plugins_in(model) or file_kind(path) != "onnx":
                load_weights(model, path)
                source = lower_plugins(model).SerializeToString()
            else:
                check_weights(model, path)
        self._open(source, device)

    def __getstate__(self) -> tuple[dict[str, Any], bytes]:
        refuse_encrypted(self.name)
        with blamed(self.name, "cannot be sent to a cluster, where the limit is 2 GB"):
            model = read_model(Path(self.name))
            source = (lower_plugins(model) if plugins_in(model) else model).SerializeToString()
        return vars(self) | {"session": None}, source

    def __setstate__(self, state: tuple[dict[str, Any], bytes]) -> None:
        vars(self).update(state[0])
        self._open(state[1], Device(self.where.kind), threads=1)  # a worker has one core, and sees one GPU

    def _open(self, source: str | bytes, device: Device, threads: int = 0) -> None:
        providers = _providers(device)
        with blamed(self.name, _NOT_LOADED + (f" on {device}" if device.is_gpu else "")):
            self.session = open_session(source, providers, threads)
        if self.session.get_providers()[0] != providers[0][0]:
            raise device.absent(f"{providers[0][0]} did not start. Check that its CUDA libraries are installed.")

    def run(self, feeds: dict[str, Array]) -> dict[str, Array]:
        with blamed(self.name, "ONNX Runtime cannot run it"):
            outputs = self.session.run(None, feeds)
        return {tensor.name: array for tensor, array in zip(self.signature.outputs, outputs, strict=True)}


def _providers(device: Device) -> list[tuple[str, dict[str, Any]]]:
    """The one that was asked for, then those that take the operators which it lacks."""
    gpu = {"device_id": device.number}
    # TF32 rounds a convolution's inputs, which would pass for a difference between two models.
    chain = [(_TENSORRT, gpu), (_CUDA, gpu | {"use_tf32": 0}), (_CPU, {})]
    chain = chain[("tensorrt", "cuda", "cpu").index(device.kind) :]
    if chain[0][0] not in import_runtime().get_available_providers():
        raise device.absent(
            f"this ONNX Runtime has no {chain[0][0]}. Use --device cpu, or change the build: "
            "pip uninstall onnxruntime && pip install 'unskew[gpu]'"
        )
    return chain
