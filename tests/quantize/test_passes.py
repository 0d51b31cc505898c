import copy

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from small_networks import SHAPE, conv, feeds, network, outputs, weights

from unskew.backends.ort import OnnxBackend
from unskew.graph.builder import Builder
from unskew.graph.layers import body, constants, find_layers, multiply_adds
from unskew.graph.qdq import insert_qdq, read_ranges
from unskew.graph.signature import Tensor
from unskew.measure.activations import histograms
from unskew.quantize.bias import correct_biases
from unskew.quantize.channels import channel_statistics
from unskew.quantize.equalise import choose_factors, equalised
from unskew.quantize.scheme import Scheme
from unskew.quantize.search import choose_float

ACTIVATIONS = {
    "relu": lambda b, x: b.Relu(x),
    "pooled": lambda b, x: b.MaxPool(b.LeakyRelu(x), kernel_shape=[2, 2]),
    "norm": lambda b, x: b.Relu(b.BatchNormalization(x, *np.abs(weights(4, 8)))),
    "silu": lambda b, x: b.Mul(x, b.Sigmoid(x)),
    "shared": lambda b, x: b.Add(b.Relu(x), x),
}


def peaks(model):
    found = histograms(model, OnnxBackend(model, "net"), body(model.graph, find_layers(model.graph)), feeds())
    return {name: one.peak for name, one in found.items()}


def error(model, changed):
    expected = outputs(model, feeds())
    return np.abs(outputs(changed, feeds()) - expected).max() / np.abs(expected).max()


@pytest.mark.parametrize("opset", [9, 11, 17])
def test_pairs_go_where_tensorrt_wants_them(opset):
    model = network(opset=opset)
    ranges = peaks(model)
    quantised = insert_qdq(model, ranges)
    onnx.checker.check_model(quantised, full_check=True)
    makers, known = {node.output[0]: node for node in quantised.graph.node}, constants(quantised.graph)
    layers = [makers[layer.output] for layer in find_layers(model.graph)]
    pairs = [[makers[name] for name in layer.input[:2]] for layer in layers]
    assert {node.op_type for pair in pairs for node in pair} == {"DequantizeLinear"}
    assert [known[pair[1].input[1]].dims for pair in pairs] == [[8], [8], [8], [8], [6], [12], [5]]
    assert all(known[bias].data_type == onnx.TensorProto.FLOAT for layer in layers for bias in layer.input[2:])
    zero_points = [numpy_helper.to_array(known[node.input[2]]) for pair in pairs for node in pair]
    assert all(one.dtype == np.int8 and not one.any() for one in zero_points)
    [add] = (node for node in quantised.graph.node if node.op_type == "Add")
    assert [makers[name].op_type for name in add.input] == ["Conv", "DequantizeLinear"]
    assert read_ranges(quantised) == pytest.approx({one.input: ranges[one.input] for one in find_layers(model.graph)})
    assert 0 < error(model, quantised) < 0.05


def test_a_layer_is_spared_by_its_name_or_its_output_or_for_want_of_a_range():
    model = network()
    first, second, *middle, last = find_layers(model.graph)
    ranges = {name: value for name, value in peaks(model).items() if name != last.input}
    assert {*read_ranges(insert_qdq(model, ranges, [first.name, second.output]))} == {one.input for one in middle}


def test_a_decoders_fixed_weights_are_no_layer_and_get_no_ranges():
    b = Builder("yolo")
    logits = conv(b, "image", weights(16, 3, 1, 1))
    b.Conv(b.Softmax(logits, axis=1), np.arange(16, dtype=np.float32).reshape(1, 16, 1, 1), output="sides")
    graph = b.model([Tensor("image", SHAPE, "float32")], [Tensor("sides", (1, 1, 16, 16), "float32")]).graph
    assert body(graph, find_layers(graph)) == ["image", logits]


def test_multiply_adds_are_counted_for_each_kind_of_layer():
    model = network()
    names = [node.output[0] for node in model.graph.node] + ["image"]
    shapes = {name: array.shape for name, array in OnnxBackend(model, "net", inner=names).run(feeds()[0][1]).items()}
    shapes |= {tensor.name: tensor.dims for tensor in model.graph.initializer}
    per_pixel = [8 * 3 * 9, 8 * 9, 8 * 8, 8 * 8 * 9, 8 * 6 * 4]
    assert list(multiply_adds(model.graph, shapes).values()) == [*(256 * one for one in per_pixel), 6 * 12, 12 * 5]


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_equalising_by_any_factors_changes_nothing_in_float(name):
    model, rng = network(ACTIVATIONS[name]), np.random.default_rng(0)
    layers = find_layers(model.graph)
    channels = channel_statistics(model, OnnxBackend(model, "net"), layers, feeds())
    factors = {tensor: rng.uniform(0.01, 1, len(seen.peak)).astype(np.float32) for tensor, seen in channels.items()}
    assert len(factors) == len(layers)
    assert error(model, equalised(model, factors, channels)) < 1e-5
    alone = equalised(model, {layers[1].input: factors[layers[1].input]}, channels)
    assert len(alone.graph.node) - len(model.graph.node) == (name in ("silu", "shared"))


@pytest.mark.parametrize("name", ["relu", "silu"])
def test_equalising_rescues_channels_of_unlike_sizes(name):
    model = network(ACTIVATIONS[name], spread=300)
    layers = find_layers(model.graph)
    channels = channel_statistics(model, OnnxBackend(model, "net"), layers, feeds())
    refined = Scheme(model, layers, peaks(model), channels, choose_factors(layers, channels))
    assert error(model, refined.quantised([])) < error(model, insert_qdq(model, peaks(model))) / 3


def test_a_kernels_rounding_errors_cancel_and_the_bias_takes_back_the_rest():
    b = Builder("one")
    b.Conv("image", weights(8, 3, 3, 3), output="y")
    model = b.model([Tensor("image", SHAPE, "float32")], [Tensor("y", (1, 8, 14, 14), "float32")])
    given = [("flat", {"image": np.full(SHAPE, 127, np.float32)})]
    expected, plain = outputs(model, given), outputs(insert_qdq(model, {"image": 127}), given)
    original = copy.deepcopy(model)
    correct_biases(model, {"y": np.full(3, 127.0)})
    assert np.abs(plain - expected).max() > 0.1
    assert outputs(insert_qdq(model, {"image": 127}), given) == pytest.approx(expected, abs=1e-3)
    [before], [after] = find_layers(original.graph), find_layers(model.graph)
    steps = (after.weights - before.weights) / np.abs(before.weights).max(axis=(1, 2, 3), keepdims=True) * 127
    assert np.abs(steps).max() < 1
    assert np.abs(steps.sum(axis=(2, 3))).max() <= 0.501


@pytest.mark.parametrize(("tolerance", "expected"), [(1, ""), (0.1, "a"), (0.02, "ab"), (0, "abcd")])
def test_the_search_protects_no_more_than_it_needs_and_never_most_of_the_work(tolerance, expected):
    harm = {"a": 1e-2, "b": 1e-4, "c": 1e-6, "d": 1e-6, "e": 1e-6}
    work = {"a": 0.04, "b": 0.04, "c": 0.1, "d": 0.2, "e": 0.62}

    def measure(in_float):
        return sum(value for layer, value in harm.items() if layer not in in_float) ** 0.5

    assert "".join(choose_float(harm, work, tolerance, measure)) == expected
