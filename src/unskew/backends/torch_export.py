"""A PyTorch module as an ONNX model."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import onnx
import torch
from onnx import version_converter

from unskew.backends.base import Backend
from unskew.backends.pytorch import TorchBackend, by_name, evaluating
from unskew.errors import require
from unskew.graph.builder import OPSET
from unskew.graph.walk import parts

_FIRST_TORCH_OPSET = 18


class _Outputs(torch.nn.Module):  # type: ignore[misc]
    """Takes float32 images alone, and gives the outputs that `run` reads."""

    def __init__(self, backend: TorchBackend) -> None:
        super().__init__()
        self.model, self.float_type = backend.module, backend.float_type

    def named(self, images: Any) -> dict[str, Any]:
        return by_name(self.model(images.to(self.float_type) if images.is_floating_point() else images))

    def forward(self, images: Any) -> tuple[Any, ...]:
        return tuple(self.named(images).values())


def export_module(backend: Backend, shape: Sequence[int], free_axes: Sequence[int]) -> onnx.ModelProto:
    """The batch length is free too, unless the module itself fixes it."""
    assert isinstance(backend, TorchBackend)
    require("onnxscript", "torch", "Exporting a PyTorch model")
    module, image = _Outputs(backend), backend.signature.image
    # torch takes a length of 1 for a constant.
    example = torch.zeros(image.shape[0] or 2, *shape, dtype=torch.uint8 if image.dtype == "uint8" else torch.float32)
    free = dict.fromkeys((*(() if image.shape[0] else (0,)), *free_axes), torch.export.Dim.AUTO)
    with torch.no_grad(), evaluating(module), _quiet():
        program = torch.onnx.export(
            module,
            (example,),
            input_names=["images"],
            output_names=list(module.named(example)),
            dynamic_shapes=(free,),
            opset_version=_FIRST_TORCH_OPSET,
            dynamo=True,
            verbose=False,
        )
    model: onnx.ModelProto = program.model_proto
    _tidy(model)
    with suppress(RuntimeError, onnx.checker.ValidationError):  # some operators have no older form
        return _older(model)
    return model


@contextmanager
def _quiet() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)


def _tidy(model: onnx.ModelProto) -> None:
    """torch records stack traces, with the paths of this machine, and names the batch after a symbol of its own."""
    kinds = (onnx.NodeProto, onnx.ValueInfoProto, onnx.TensorProto, onnx.GraphProto, onnx.FunctionProto)
    for kind in kinds:
        for part in parts(model, kind):
            part.ClearField("metadata_props")
            part.ClearField("doc_string")
    del model.graph.value_info[:]
    batch = model.graph.input[0].type.tensor_type.shape.dim[0].dim_param
    for value in (*model.graph.input, *model.graph.output):
        for dim in value.type.tensor_type.shape.dim:
            if batch and dim.dim_param == batch:
                dim.dim_param = "batch"


def _older(model: onnx.ModelProto) -> onnx.ModelProto:
    older = version_converter.convert_version(model, OPSET)
    for node in parts(older, onnx.NodeProto):
        # The converter leaves attributes that are new in opset 18. At 0, they ask for what the older form does.
        known = onnx.defs.get_schema(node.op_type, OPSET).attributes if onnx.defs.has(node.op_type) else {}
        for field in [field for field in node.attribute if field.name not in known and field.type == field.INT]:
            if field.i == 0:
                node.attribute.remove(field)
    older.ir_version = onnx.helper.find_min_ir_version_for(list(older.opset_import), ignore_unknown=True)
    onnx.checker.check_model(older)
    return older
