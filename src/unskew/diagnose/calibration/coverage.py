"""Hold INT8 ranges against the graph that they are for."""

from collections.abc import Collection, Iterator

import onnx

from unskew.diagnose.calibration.inputs import RECALIBRATE
from unskew.diagnose.result import CheckFinding
from unskew.formats.calibration import Calibration
from unskew.graph.inspect import describe_onnx
from unskew.graph.layers import body, find_layers, leading_to, products
from unskew.graph.signature import KEEPS_VALUES
from unskew.graph.tap import computed_from_inputs
from unskew.text import count, listed

_MOVES_VALUES = KEEPS_VALUES | {"Slice", "Split", "Gather", "Concat", "Pad", "ReduceMax", "SpaceToDepth"}
_COARSE = 8  # a range that leaves scores only 16 steps


def input_tensor(model: onnx.ModelProto, calibration: Calibration) -> str | None:
    """The first tensor with a range that holds the input's own values."""
    same = [describe_onnx(model).signature.image.name]
    for node in computed_from_inputs(model.graph):
        if _moves(node, same):
            same += node.output
    return next((name for name in same if name in calibration.ranges), None)


def layer_inputs(model: onnx.ModelProto) -> list[str]:
    return list(dict.fromkeys(node.input[0] for node in products(model.graph)))


def coverage_findings(
    model: onnx.ModelProto, calibration: Calibration, in_float: Collection[str]
) -> list[CheckFinding]:
    """Which tensors have no range, and whether TensorRT's warnings about them matter."""
    graph, ranges, where = model.graph, calibration.ranges, (calibration.origin(""),)
    layers = [layer for layer in find_layers(graph) if layer.name not in in_float]
    bare = [layer for layer in layers if layer.input not in ranges]
    needed = list(dict.fromkeys(layer.input for layer in bare))
    others = [name for name in body(graph, layers) if name not in ranges and name not in needed]
    notes = ['"Missing scale and zero-point" is harmless for weights, shapes, box decoding and NMS outputs.']
    if others:
        notes.append(f"For {listed(others, most=4)}, which no layer takes, it can cost speed but not accuracy.")
    if not bare:
        summary = f"The inputs of all {count(len(layers), 'layer')} have a range. {' '.join(notes)}"
        return [CheckFinding("calibration.coverage", summary, "None is needed.", where, verdict="harmless", note=True)]

    summary = f"{len(bare)} of {count(len(layers), 'layer')} cannot be INT8: no range for {listed(needed, most=4)}."
    names = {name for node in graph.node for name in (*node.input, *node.output)}
    strange = [name for name in ranges if name not in names and not name.startswith(("(Unnamed", "ONNXTRT"))]
    if 2 * len(strange) > len(ranges):
        summary += f" The ranges are for another model or another export: this one has no {listed(strange, most=3)}."
    elif 2 * len(bare) <= len(layers):
        summary += f" That costs speed, but not accuracy. {' '.join(notes)}"
        fix = "None, if they were left out on purpose."
        return [CheckFinding("calibration.coverage", summary, fix, where, verdict="harmless", note=True)]
    return [CheckFinding("calibration.coverage", summary, RECALIBRATE, where, notes=tuple(notes))]


def shared_scale(model: onnx.ModelProto, calibration: Calibration, in_float: Collection[str]) -> list[CheckFinding]:
    """One scale for boxes in pixels and scores under 1 rounds the scores away."""
    ranges = calibration.ranges
    nodes = [node for node in _joining(model.graph) if node.name not in in_float]
    coarse = [name for node in nodes for name in node.output if ranges.get(name, 0) > _COARSE]
    if not coarse:
        return []
    name, explicit = coarse[0], calibration.form == "qdq"
    summary = (
        f"Boxes and scores share one scale in {name}. Its range is {ranges[name]:.4g}, too coarse for scores up to 1."
    )
    if explicit:
        fix = "Leave box decoding in float, as unskew quantize does."
        return [CheckFinding("calibration.shared-scale", summary, fix, (calibration.origin(name),))]
    summary += " They are lost if TensorRT chooses INT8 there, which it may or may not."
    fix = f"Delete the {'lines' if coarse[1:] else 'line'} for {listed(coarse, most=8)}, so that it cannot."
    return [
        CheckFinding(
            "calibration.shared-scale", summary, fix, tuple(map(calibration.origin, coarse[:4])), verdict="unknown"
        )
    ]


def _joining(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """The nodes after the last layers whose outputs hold probabilities beside other values."""
    features = leading_to(graph, (layer.input for layer in find_layers(graph)))
    scores: set[str] = set()
    mixed: set[str] = set()
    for node in computed_from_inputs(graph):
        if features.intersection(node.output):
            continue
        product = node.op_type == "Mul" and scores.issuperset(node.input)
        if node.op_type in ("Sigmoid", "Softmax") or product or _moves(node, scores):
            scores.update(node.output)
        elif (node.op_type == "Concat" and {*node.input} & (scores | mixed)) or (
            node.op_type in KEEPS_VALUES and node.input[0] in mixed
        ):
            mixed.update(node.output)
            yield node


def _moves(node: onnx.NodeProto, tensors: Collection[str]) -> bool:
    """Whether the node only rearranges values of these tensors."""
    taken = node.input if node.op_type == "Concat" else node.input[:1]
    return node.op_type in _MOVES_VALUES and all(name in tensors for name in taken)
