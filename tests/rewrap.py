"""Make a real model want another input."""

import numpy as np
import onnx
from onnx import numpy_helper

from unskew.graph.builder import Builder, opset_of

# Mean and std by colour, R first. They are typed again here so that a mistake in the candidates shows.
WANTS = {
    "ImageNet mean and std": ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]),
    "0 to 1": ([0] * 3, [255] * 3),
    "-1 to 1": ([127.5] * 3, [127.5] * 3),
    "Caffe mean": ([123.68, 116.779, 103.939], [1] * 3),
    "0 to 255": ([0] * 3, [1] * 3),
}


def rewrap(source, target, trained, wants, folded=False, after=None):
    """`trained` and `wants` are such as "BGR, Caffe mean". `after(b, name)` adds nodes to the output."""
    (old_order, old), (new_order, new) = (name.split(", ") for name in (trained, wants))
    (old_mean, old_std), (new_mean, new_std) = (np.float32(WANTS[name]) for name in (old, new))
    step = 1 if new_order == "RGB" else -1
    gain, bias = (values[::step, None, None] for values in (new_std / old_std, (new_mean - old_mean) / old_std))
    channels = [0, 1, 2] if old_order == new_order else [2, 1, 0]

    model = onnx.load(source)
    graph, b = model.graph, Builder("wrap", opset_of(model))
    image = graph.input[0].name
    if folded:
        _fold(graph, b, gain, bias, channels)
    else:
        inner = b.Gather(b.Add(b.Mul(image, gain), bias), channels, axis=1)
        for node in graph.node:
            node.input[:] = [inner if name == image else name for name in node.input]
    front = len(b.nodes)
    if after:
        graph.output[0].name = after(b, graph.output[0].name)
    nodes = [*b.nodes[:front], *graph.node, *b.nodes[front:]]
    graph.CopyFrom(
        onnx.helper.make_graph(nodes, "wrapped", graph.input, graph.output, [*graph.initializer, *b.initializers])
    )
    onnx.save(model, target)
    return target


def _fold(graph, b, gain, bias, channels):
    """Into the first convolution, which must have a bias. It is exact but for the padded border."""
    conv = next(node for node in graph.node if node.op_type == "Conv")
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    weights, offsets = (numpy_helper.to_array(tensors[name]) for name in conv.input[1:])
    weights = weights[:, channels]
    conv.input[1:] = b.constant(weights * gain), b.constant(offsets + (weights * bias).sum(axis=(1, 2, 3)))
