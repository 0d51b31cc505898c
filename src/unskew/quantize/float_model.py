"""The float model that is to be quantised."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import onnx

from unskew.backends.base import Backend, blamed
from unskew.backends.ort import OnnxBackend
from unskew.errors import UnskewError
from unskew.export.job import ExportJob
from unskew.graph.layers import Layer, find_layers, multiply_adds, products
from unskew.graph.opset import with_opset
from unskew.graph.qdq import QDQ_OPSET, is_quantised
from unskew.measure.activations import Feeds

_UNFIT_NAME = re.compile(r"^$|[\s;:#\"']")  # in a list of nvinfer's


@dataclass(frozen=True)
class FloatModel:
    backend: Backend  # its name and its device serve for every graph that is made from this one
    original: onnx.ModelProto  # as it was given, but for `renamed`
    renamed: frozenset[str]  # nodes that had no name which a config can hold
    model: onnx.ModelProto  # the same, in an opset that Q/DQ can use
    layers: Sequence[Layer]
    multiply_adds: dict[str, int]  # by output, of products that are no layers too

    @classmethod
    def of(cls, job: ExportJob, feed: Feeds) -> "FloatModel":
        assert job.original
        backend, name, original = job.original.backend, job.original.backend.name, job.graph()
        if is_quantised(original):
            raise UnskewError("is quantised already. Give the float model, or audit this one with unskew check.", name)
        renamed = _name_nodes(original.graph)
        with blamed(name, "cannot be read"):
            model = with_opset(original, QDQ_OPSET)
        _name_nodes(model.graph)
        if not (layers := find_layers(model.graph)):
            raise UnskewError("has no convolution or matrix product with float32 weights. Give an FP32 model.", name)
        return cls(backend, original, renamed, model, layers, _multiply_adds(model, name, feed))

    @property
    def work(self) -> dict[str, float]:
        """Each layer's share of the multiply-adds, by its output."""
        total = sum(self.multiply_adds.values())
        return {layer.output: self.multiply_adds[layer.output] / total for layer in self.layers}

    def share_without(self, in_float: Collection[str]) -> float:
        quantised = sum(self.multiply_adds[layer.output] for layer in self.layers if layer.output not in in_float)
        return quantised / sum(self.multiply_adds.values())

    def names(self, outputs: Collection[str]) -> tuple[str, ...]:
        return tuple(node.name for node in self.model.graph.node if node.output[0] in outputs)


def _multiply_adds(model: onnx.ModelProto, name: str, feed: Feeds) -> dict[str, int]:
    weights = {tensor.name: tensor.dims for tensor in model.graph.initializer}
    tensors = {one for node in products(model.graph) for one in (*node.input[:2], node.output[0])} - {*weights}
    shapes = {tensor: array.shape for tensor, array in OnnxBackend(model, name, inner=tensors).run(feed).items()}
    return multiply_adds(model.graph, {**weights, **shapes})


def _name_nodes(graph: onnx.GraphProto) -> frozenset[str]:
    taken, seen, renamed = {node.name for node in graph.node}, set(), set()
    for at, node in enumerate(graph.node):
        if node.name in seen or _UNFIT_NAME.search(node.name):
            node.name = f"{node.op_type}_{at}"
            while node.name in taken:
                node.name += "_"
            renamed.add(node.name)
        seen.add(node.name)
    return frozenset(renamed)
