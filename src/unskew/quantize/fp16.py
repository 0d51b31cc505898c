"""Make the mixed FP16 model: FP32 stays where the real images overflow, and for box decoding."""

from dataclasses import replace

import numpy as np
from onnx import numpy_helper

from unskew.graph.builder import opset_of
from unskew.graph.half import half_inputs, to_half
from unskew.graph.layers import body, constants
from unskew.quantize.float_model import FloatModel
from unskew.quantize.images import ImageSample, Split
from unskew.quantize.quantized_model import QuantizedModel, float_reports, observe

_LARGEST = float(np.finfo(np.float16).max) / 4  # other images will reach further
_SMALLEST = float(np.finfo(np.float16).tiny)  # under it digits are lost, and an epsilon may become 0
_SQUARING = ("Normalization", "ReduceL2", "LRN")  # these sum squares, which no tensor of the graph shows


def mixed(float_model: FloatModel, images: ImageSample, parts: Split) -> QuantizedModel:
    graph, known = float_model.model.graph, constants(float_model.model.graph)
    inner = body(graph, float_model.layers)
    inside = {*inner}
    nodes = [node for node in graph.node if node.output[0] in inside]
    used = [name for node in nodes for name in (*node.input, *node.output) if name]
    found = observe(float_model, images, parts.calibration, [name for name in (*inner, *used) if name not in known])
    peaks = {name: one.peak for name, one in found.items()}
    for name in used:
        if name in known and known[name].data_type == known[name].FLOAT:
            peaks[name] = float(np.abs(numpy_helper.to_array(known[name])).max(initial=0))

    chosen, in_float = set(), []
    for node in nodes:
        if positions := half_inputs(node, peaks, opset_of(float_model.model)):
            sizes = [peaks.get(name, 0) for name in (*(node.input[at] for at in positions), *node.output)]
            if node.op_type.endswith(_SQUARING) and node.op_type != "BatchNormalization":
                sizes.append(sizes[0] ** 2)
            if all(size == 0 or _SMALLEST <= size <= _LARGEST for size in sizes):
                chosen.add(node.output[0])
            else:
                in_float.append(node.output[0])
    reports = float_reports(float_model, found)
    layers = tuple(replace(one, precision="fp16") if output in chosen else one for output, one in reports.items())
    return QuantizedModel(to_half(float_model.model, peaks, chosen), in_float, layers)
