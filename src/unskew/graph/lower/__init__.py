"""Rewrite TensorRT's plugins as standard ONNX."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import count

import onnx

from unskew.errors import UnskewError
from unskew.graph.builder import OLDEST_OPSET, Builder, opset_of, value_info
from unskew.graph.lower.detectors import batched_nms, efficient_nms, ssd_nms
from unskew.graph.lower.layers import batch_tile, resize_nearest
from unskew.graph.lower.plugin import Plugin
from unskew.graph.signature import Tensor
from unskew.graph.walk import parts
from unskew.text import listed

# A rule returns the values that replace the node's outputs: by name alone if they have the type of its input.
RULES: dict[str, Callable[[Builder, Plugin], Sequence[Tensor | str]]] = {
    "BatchedNMS_TRT": partial(batched_nms, count_shape=()),
    "BatchedNMSDynamic_TRT": partial(batched_nms, count_shape=(1,)),
    "EfficientNMS_TRT": efficient_nms,
    "NMS_TRT": ssd_nms,
    "NMSDynamic_TRT": ssd_nms,
    "ResizeNearest_TRT": resize_nearest,
    "BatchTilePlugin_TRT": batch_tile,
}

# Operators that are not in the standard, but that ONNX Runtime runs under its domain.
_RUNTIME_OPS = ("Affine", "Crop", "DynamicSlice", "ImageScaler", "Scale", "ScaledTanh", "SimplifiedLayerNormalization")


def plugins_in(model: onnx.ModelProto) -> list[str]:
    """The operators that TensorRT would look up as plugins."""
    functions = {function.name for function in model.functions}
    used = {(node.op_type, node.domain) for node in parts(model, onnx.NodeProto)}
    return sorted({op for op, domain in used if op not in functions and not _is_standard(op, domain)})


def lower_plugins(model: onnx.ModelProto, only: Collection[str] | None = None) -> onnx.ModelProto:
    """A copy with every plugin replaced, or `only` these and the others kept. Tensors keep their names."""
    wanted = [op for op in plugins_in(model) if only is None or op in only]
    if unknown := [op for op in wanted if op not in RULES]:
        raise UnskewError(
            f"holds {listed(unknown)}: not standard ONNX, nor among the TensorRT plugins that unskew replaces "
            f"({', '.join(RULES)}). Export the model without it, or give an engine that was built with it."
        )
    opset = opset_of(model)
    if wanted and opset < OLDEST_OPSET:
        raise UnskewError(f"has opset {opset}; replacing {listed(wanted)} needs {OLDEST_OPSET}. Export it again.")

    lowered = onnx.ModelProto()
    lowered.CopyFrom(model)
    taken = {name.split("/")[0] for node in parts(model, onnx.NodeProto) for name in node.output}
    builders = (Builder(prefix, opset) for index in count() if (prefix := f"plugin_{index}") not in taken)
    for graph in list(parts(lowered, onnx.GraphProto)):
        for position in reversed([at for at, node in enumerate(graph.node) if node.op_type in wanted]):
            _replace(graph, position, next(builders))
    domains = {"", "ai.onnx", *(node.domain for node in parts(lowered, onnx.NodeProto))}
    for entry in [entry for entry in lowered.opset_import if entry.domain not in domains]:
        lowered.opset_import.remove(entry)
    lowered.ir_version = max(lowered.ir_version, 4)  # before it, each constant had to be an input too
    return lowered


def _is_standard(op: str, domain: str) -> bool:
    if domain in ("", "ai.onnx"):
        return onnx.defs.has(op) or op in _RUNTIME_OPS
    return domain.startswith(("com.microsoft", "ai.onnx.")) and op not in RULES


def _replace(graph: onnx.GraphProto, position: int, b: Builder) -> None:
    node = graph.node[position]
    plugin = Plugin(node)
    results = RULES[node.op_type](b, plugin)
    if len(node.output) > len(results):
        raise plugin.error(f"has {len(node.output)} outputs, where the plugin has {len(results)}")
    for name, result in zip(node.output, results, strict=False):
        if isinstance(result, str):
            b.Identity(result, output=name)
            continue
        # Exporters declare a plugin's outputs by hand. TensorRT keeps their types and ignores their shapes.
        declared = [value for value in (*graph.output, *graph.value_info) if value.name == name]
        own = value_info(result).type
        own.tensor_type.elem_type = (declared and declared[0].type.tensor_type.elem_type) or own.tensor_type.elem_type
        b.Cast(result.name, to=own.tensor_type.elem_type, output=name)
        for value in declared:
            value.type.CopyFrom(own)
    del graph.node[position]
    for offset, new in enumerate(b.nodes):
        graph.node.insert(position + offset, new)
    graph.initializer.extend(b.initializers)
