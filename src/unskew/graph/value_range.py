"""Whether an output holds probabilities or logits, told by interval arithmetic on the last nodes of the graph."""

import math

import numpy as np
import onnx

from unskew.graph.affine import small_constants
from unskew.graph.signature import KEEPS_VALUES

Interval = tuple[float, float]

_ANY = (-math.inf, math.inf)
_FIXED: dict[str, Interval] = {
    **dict.fromkeys(("Sigmoid", "HardSigmoid", "Softmax"), (0.0, 1.0)),
    **dict.fromkeys(("Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization", "LogSoftmax"), _ANY),
    "Tanh": (-1.0, 1.0),
}
_WITHIN_INPUT = KEEPS_VALUES | {"Gather", "Slice", "Split", "Resize", "Upsample", "ReduceMean", "ReduceMax"}
_WITHIN_INPUT |= {"MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"}
_ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
_MOST_NODES_BACK = 12


def unit_range(graph: onnx.GraphProto, output: str) -> bool | None:
    """True if it always lies within 0 to 1, False if it can leave that range, and None if the graph does not show."""
    nodes, constants = {name: node for node in graph.node for name in node.output}, small_constants(graph)

    def interval(name: str, depth: int) -> Interval | None:
        if name in constants:
            return constants[name].min(), constants[name].max()
        node = nodes.get(name)
        if node is None or depth > _MOST_NODES_BACK:
            return None
        if node.op_type in _FIXED:
            return _FIXED[node.op_type]
        if node.op_type in _WITHIN_INPUT:
            return interval(node.input[0], depth + 1)
        return _combined(node.op_type, [interval(one, depth + 1) for one in node.input[:3]])

    found = interval(output, 0)
    return None if found is None else bool(found[0] >= 0 and found[1] <= 1 + 1e-6)


def _combined(op: str, inputs: list[Interval | None]) -> Interval | None:
    if op == "Clip" and len(inputs) == 3 and inputs[1] and inputs[2]:
        low, high = np.clip(inputs[0] or _ANY, inputs[1][0], inputs[2][1])
        return low, high
    if op == "Relu" and inputs[0]:
        return max(inputs[0][0], 0), max(inputs[0][1], 0)
    if op in ("Add", "Sub") and _ANY in inputs:  # such as a bias, which is too large to be among the constants
        return _ANY
    if op not in _ARITHMETIC or not (inputs[0] and inputs[1]) or (op == "Div" and inputs[1][0] <= 0 <= inputs[1][1]):
        return None
    with np.errstate(all="ignore"):
        ends = _ARITHMETIC[op].outer(inputs[0], inputs[1])
    return None if np.isnan(ends).any() else (ends.min(), ends.max())
