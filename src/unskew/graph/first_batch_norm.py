"""A batch norm at the start of a model remembers the mean and variance that training gave it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from unskew.graph.session import open_session
from unskew.recipe.values import Array

_TINY = 1e-12


@dataclass(frozen=True)
class FirstNorm:
    session: Any  # runs the model up to the batch norm, on one image
    mean: Array
    std: Array

    def distance(self, tensors: Sequence[Array]) -> float:
        """The gap in mean, in stds, plus the log of the ratio of stds, for the median channel. 0 is a perfect fit."""
        image = self.session.get_inputs()[0].name
        outputs = (self.session.run(None, {image: tensor[None]})[0][0] for tensor in tensors)
        channels = (output.reshape(len(output), -1).astype(np.float64) for output in outputs)
        mean, square = np.mean([(values.mean(axis=1), (values**2).mean(axis=1)) for values in channels], axis=0)
        std = np.sqrt(np.maximum(square - mean**2, _TINY))
        live = self.std > 0.01 * np.quantile(self.std, 0.9)  # pruning and weight decay leave dead channels
        gaps = np.abs(mean - self.mean) / self.std + np.abs(np.log(std / self.std))
        return float(np.nan_to_num(np.median(gaps[live]), nan=np.inf))


def first_norm(model: onnx.ModelProto) -> FirstNorm | None:
    """None unless a trained batch norm follows at most one convolution. Most exporters fold it away."""
    graph = model.graph
    norm = next((node for node in graph.node if node.op_type == "BatchNormalization"), None)
    if norm is None:
        return None
    needed, nodes = {norm.input[0], *norm.input[3:]}, list[onnx.NodeProto]()
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            nodes.insert(0, node)
            needed.update(node.input)
    weights = {tensor.name: tensor for tensor in graph.initializer if tensor.name in needed}
    inputs = [value for value in graph.input if value.name in needed and value.name not in weights]
    plain = not any(node.domain or node.op_type in ("If", "Loop", "Reshape") for node in nodes)
    if not (plain and len(inputs) == 1 and sum(node.op_type == "Conv" for node in nodes) <= 1):
        return None
    if len(inputs[0].type.tensor_type.shape.dim) != 4 or not weights.keys() >= set(norm.input[3:]):
        return None

    image = helper.make_tensor_value_info(inputs[0].name, inputs[0].type.tensor_type.elem_type, None)
    output = helper.make_empty_tensor_value_info(norm.input[0])
    start = helper.make_graph(nodes, "start", [image], [output], list(weights.values()))
    part = helper.make_model(start, opset_imports=model.opset_import, ir_version=max(model.ir_version, 4))
    loaded = {tensor.name: tensor for tensor in part.graph.initializer}
    mean, variance = (numpy_helper.to_array(loaded[name]).astype(np.float64) for name in norm.input[3:])
    if not mean.any():  # untrained, or a frozen one that only scales
        return None
    return FirstNorm(open_session(part.SerializeToString()), mean, np.sqrt(np.maximum(variance, _TINY)))
