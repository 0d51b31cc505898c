"""Q/DQ models, whoever made them: their ranges, what TensorRT refuses in them, and the float model inside."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from unskew.errors import UnskewError
from unskew.findings import Finding, Origin
from unskew.formats.calibration import Calibration
from unskew.graph.edit import install
from unskew.graph.layers import along, attribute, constants
from unskew.graph.qdq import read_ranges
from unskew.graph.splice import builder_for
from unskew.graph.tap import computed_from_inputs

_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
_INTEGER_OPS = ("QLinear", "QGemm", "ConvInteger", "MatMulInteger", "DynamicQuantize")


def read_qdq(model: onnx.ModelProto, path: Path) -> Calibration:
    ranges = read_ranges(model) | _offset_ranges(model)
    findings = []
    if refusal := tensorrt_refusal(model):
        fix = "For TensorRT, quantise the float model with unskew quantize."
        findings.append(
            Finding("calibration.not-for-tensorrt", refusal, fix, (Origin("file", "", str(path)),), verdict="harmless")
        )
    return Calibration(path, "qdq", ranges, findings=tuple(findings))


def _offset_ranges(model: onnx.ModelProto) -> dict[str, float]:
    """The largest magnitude of each activation that is unsigned or has a zero point, and so is not 127 steps."""
    known, ranges = constants(model.graph), {}
    for node in computed_from_inputs(model.graph):
        if node.op_type == "QuantizeLinear" and all(name in known for name in node.input[1:]):
            scale, zero, *_ = *(numpy_helper.to_array(known[name]) for name in node.input[1:]), np.zeros((), np.uint8)
            if zero.dtype.kind in "iu" and (zero.any() or zero.dtype != np.int8):
                limits, centre = np.iinfo(zero.dtype), int(zero.max())
                ranges[node.input[0]] = float(scale.max()) * max(limits.max - centre, centre - limits.min)
    return ranges


def tensorrt_refusal(model: onnx.ModelProto) -> str | None:
    """Why TensorRT would not build this quantised graph as it is meant."""
    known = constants(model.graph)
    for node in model.graph.node:
        if node.op_type.startswith(_INTEGER_OPS):
            return f"It holds {node.op_type}, and TensorRT takes only QuantizeLinear and DequantizeLinear."
        values = known.get(node.input[0]) if node.op_type == "DequantizeLinear" else None
        if values is not None and values.data_type == onnx.TensorProto.INT32:
            return f"Its bias {values.name} is quantised, and TensorRT takes only float biases."
    if offset := _offset_ranges(model):
        return f"{next(iter(offset))} is unsigned or has a zero point, and TensorRT takes only signed, symmetric INT8."
    return None


def without_qdq(model: onnx.ModelProto) -> onnx.ModelProto:
    """A float copy, in which each tensor that had a range keeps its name."""
    if _offset_ranges(model) or any(node.op_type.startswith(_INTEGER_OPS) for node in model.graph.node):
        # ONNX Runtime deletes each ReLU and lets a zero point do its work.
        raise UnskewError("the float model cannot be had from integer layers or zero points. Give it with --model.")
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph, b, known = result.graph, builder_for(result, "float"), constants(result.graph)
    outputs = {value.name for value in graph.output}
    source: dict[str, str] = {}
    for node in graph.node:
        node.input[:] = [source.get(name, name) for name in node.input]
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
            b.nodes.append(node)
        elif node.input[0] in known and known[node.input[0]].data_type not in _FLOATS:
            values, scale, zero, *_ = *(numpy_helper.to_array(known[name]) for name in node.input), np.zeros(1)
            scale, zero = (along(one, attribute(node, "axis", 1), values.ndim or 1) for one in (scale, zero))
            weights = (values.astype(np.float64) - zero) * scale
            source[node.output[0]] = b.constant(weights.reshape(values.shape).astype(scale.dtype))
        elif node.output[0] in outputs:
            b.Identity(node.input[0], output=node.output[0])
        else:
            source[node.output[0]] = node.input[0]
    install(graph, b)
    del graph.value_info[:]
    return result
