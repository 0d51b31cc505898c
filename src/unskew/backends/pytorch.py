"""PyTorch: published models, live modules and .pt2 programs."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unskew.backends.base import Backend, blamed
from unskew.backends.device import Device
from unskew.backends.program import Program
from unskew.backends.zoo import labels_of, load_named
from unskew.errors import UnskewError
from unskew.findings import Finding
from unskew.graph.signature import Signature, Tensor
from unskew.pixels.gpu.frames import cuda_device, staging
from unskew.recipe.values import Array

_MASK = Tensor("pixel_mask", (None, None, None), "int64")
_ANSWERS = ("logits", "pred_logits", "pred_boxes", "out")  # libraries return features and losses beside these
_LARGE_GPU_BYTES = 30 << 30
_LEAST_ROWS = 300  # torchvision's detectors give at most this many boxes by default

_TRAINING = "in training mode, where dropout is active and batch norm uses each batch's own statistics."
_LEFT_TRAINING = Finding(
    "model",
    f"The module is {_TRAINING} unskew ran it in evaluation mode, so your own calls may answer differently.",
    "Call model.eval() before predicting or exporting.",
)
_EXPORTED_TRAINING = Finding("model", f"The program was exported {_TRAINING}", "Call model.eval() and export it again.")


class TorchBackend(Backend):
    """Outputs are known only once the module has run, so the signature may list none."""

    def __init__(self, name: str, module: Any, signature: Signature, device: Device) -> None:
        self.name, self.signature, self.where, self.batch_limit = name, signature, device, device.batch_limit
        self.module, self.device, self.labels = module, torch_device(device), labels_of(module)
        floats = (tensor.dtype for tensor in module.parameters() if tensor.is_floating_point())
        self.float_type = next(floats, None)
        self.gpu = self.device if device.kind == "cuda" else None
        if self.gpu and torch.cuda.get_device_properties(self.gpu).total_memory > _LARGE_GPU_BYTES:
            self.batch_limit *= 4  # it gets through a smaller batch sooner than Python can launch the layers

    def memory(self, count: int) -> Array:
        return np.asarray(staging((count,), np.dtype(np.uint8), self.device))

    def stack(self, tensors: Sequence[Array]) -> Any:
        """On a GPU the batch is put together there, which saves a copy on the host."""
        if self.gpu is None:
            return super().stack(tensors)
        shared = [torch.from_numpy(np.require(one, requirements=["C", "W"])) for one in tensors]
        batch = torch.empty((len(shared), *shared[0].shape), dtype=shared[0].dtype, device=self.gpu)
        # In one call, since a loop would wait for the interpreter's lock after each copy.
        torch._foreach_copy_(batch.unbind(), shared, non_blocking=True)
        return batch

    def run(self, feeds: dict[str, Array]) -> dict[str, Array]:
        return self.start(feeds)()

    def start(self, feeds: dict[str, Array]) -> Callable[[], dict[str, Array]]:
        tensors: dict[str, Any] = {
            name: feed if torch.is_tensor(feed) else torch.tensor(feed, device=self.device)
            for name, feed in feeds.items()
        }
        images = tensors.pop(self.signature.image.name)
        if self.float_type and images.is_floating_point():
            images = images.to(self.float_type)
        with blamed(self.name, "PyTorch cannot run it"), torch.no_grad(), evaluating(self.module), without_tf32():
            outputs = by_name(self.module(images, **tensors))
        arrays = {name: _as_array(tensor, wait=tensor.device != self.gpu) for name, tensor in outputs.items()}
        copied = self.gpu and torch.cuda.current_stream(self.gpu).record_event()

        def finish() -> dict[str, Array]:
            if copied:
                with blamed(self.name, "PyTorch cannot run it"):
                    copied.synchronize()
            return arrays

        return finish


def open_named(name: str, device: Device) -> Backend:
    target = torch_device(device)  # before any download
    with blamed(name, "cannot be loaded"):
        module = load_named(name).to(target)
    first = next((layer for layer in module.modules() if isinstance(layer, torch.nn.Conv2d)), None)
    channels = 1 if first is not None and first.in_channels == 1 else 3
    return TorchBackend(name, module, _signature(module, channels), device)


def open_live(module: Any, device: Device) -> Backend:
    """The module is neither moved nor changed. Its layout and channels are left to the recipe."""
    name, target = f"the module {type(module).__name__}", torch_device(device)
    if any(tensor.device != target for tensor in chain(module.parameters(), module.buffers())):
        with blamed(name, f"cannot be copied to {device}"):
            module = copy.deepcopy(module).to(target)
    backend = TorchBackend(name, module, _signature(module, None), device)
    # An exported module has its mode built in, whatever its flags say.
    if not hasattr(module, "range_constraints") and any(getattr(one, "training", False) for one in module.modules()):
        backend.findings = (_LEFT_TRAINING,)
    return backend


def open_program(path: Path, device: Device) -> Backend:
    with blamed(str(path), "is not a whole .pt2 program"):
        program = Program(path, torch_device(device))
    backend = TorchBackend(str(path), program, program.signature, device)
    backend.batch_limit = min(backend.batch_limit, program.largest_batch or backend.batch_limit)
    backend.findings = (_EXPORTED_TRAINING,) if program.in_training_mode else ()
    return backend


def _signature(module: Any, channels: int | None) -> Signature:
    image = Tensor("images", (None, channels, None, None), "float32")
    scripted = isinstance(module, torch.jit.ScriptModule)  # its forward has no Python signature
    masked = not scripted and _MASK.name in inspect.signature(module.forward).parameters
    return Signature((image, _MASK) if masked else (image,), ())


def torch_device(device: Device) -> Any:
    if device.kind == "cpu":
        return torch.device("cpu")
    if device.kind != "cuda":
        raise device.absent("it runs only ONNX models and engines. Use --device cuda, or export the model to ONNX.")
    return cuda_device(str(device))


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Each layer gets its own flag back, since some may have been frozen."""
    training = [layer for layer in module.modules() if getattr(layer, "training", False)]
    try:
        for layer in training:
            layer.training = False
        yield
    finally:
        for layer in training:
            layer.training = True


def without_tf32() -> Any:
    """TF32 rounds a convolution's inputs, which would pass for a difference between two models."""
    cudnn = torch.backends.cudnn
    return cudnn.flags(cudnn.enabled, cudnn.benchmark, deterministic=cudnn.deterministic, allow_tf32=False)


def by_name(result: object) -> dict[str, Any]:
    if isinstance(result, list | tuple):
        if result and isinstance(result[0], Mapping) and "boxes" in result[0]:
            return _padded_detections(result)
        result = {f"output{at}": value for at, value in enumerate(result)}
    values = result if isinstance(result, Mapping) else {"output": result}
    tensors = {str(name): value for name, value in values.items() if isinstance(value, torch.Tensor)}
    if not tensors:
        raise UnskewError("returns no tensor. Wrap it in a module that returns a tensor, or a tuple or dict of them.")
    return {name: tensor for name, tensor in tensors.items() if name in _ANSWERS} or tensors


def _padded_detections(images: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """torchvision's boxes for each image, laid out and named as EfficientNMS does it."""
    counts = [len(found["boxes"]) for found in images]
    outputs = {"num_dets": torch.tensor(counts)[:, None]}
    for name, key in {"det_boxes": "boxes", "det_scores": "scores", "det_classes": "labels"}.items():
        first = images[0][key]
        outputs[name] = first.new_zeros((len(images), max(_LEAST_ROWS, *counts), *first.shape[1:]))
        for rows, found in zip(outputs[name], images, strict=True):
            rows[: len(found[key])] = found[key]
    return outputs


def _as_array(tensor: Any, wait: bool) -> Array:
    tensor = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
    array: Array = tensor.detach().to("cpu", non_blocking=not wait).numpy()
    return array
