import shutil

import numpy as np
import onnx
import pytest
from models import tao_detector
from small_networks import network

import unskew
from unskew.formats.calibration import read_calibration, read_precisions
from unskew.graph.layers import find_layers
from unskew.graph.lower import plugins_in
from unskew.graph.qdq import insert_qdq, read_ranges
from unskew.quantize import agreement, images
from unskew.quantize.command import quantize_model
from unskew.report.web_page import write_report

RECIPE = ("--recipe", "preset:imagenet", "--size", "16x16")


@pytest.fixture(scope="module")
def pictures(demo):
    return sorted((demo / "images").rglob("*.*"))


@pytest.fixture(scope="module")
def fragile(demo, tmp_path_factory):
    """The demo's model, with the channels into its second layer made of very unlike sizes. In float it is the same."""
    model = onnx.load(demo / "model.onnx")
    first, second = (
        {node.output[0]: node for node in model.graph.node}[one.output] for one in find_layers(model.graph)[:2]
    )
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    sizes = np.ones(tensors[first.input[1]].dims[0], np.float32)
    sizes[0] = 3000
    for name, factor in zip(
        (*first.input[1:], second.input[1]), (sizes[:, None, None, None], sizes, 1 / sizes[:, None, None]), strict=True
    ):
        tensors[name].CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensors[name]) * factor, name))
    path = tmp_path_factory.mktemp("fragile") / "fragile.onnx"
    onnx.save(model, path)
    return path


@pytest.fixture(scope="module")
def made(demo, fragile, pictures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    return quantize_model(fragile, pictures[::2], folder, recipe=demo / "spec.txt", tensorrt="8.5.2"), folder


@pytest.fixture
def quantize(cli, demo, tmp_path):
    """The command on a network and 24 of the demo's images, unless others are given."""

    def run(model, *options, folder=demo / "images"):
        onnx.save(model, tmp_path / "net.onnx")
        arguments = (*RECIPE, "--images", folder, "--samples", 24, "-o", tmp_path / "out")
        return cli("quantize", tmp_path / "net.onnx", *arguments, *options)

    return run


def agreeing(files, *models):
    return np.mean([len({model(file)[0].index for model in models}) == 1 for file in files])


def test_the_model_keeps_its_answers_where_plain_ranges_do_not(made, demo, fragile, pictures, tmp_path):
    result, folder = made
    assert result
    assert result.int8_share > 0.75
    original = unskew.Model(fragile, demo / "spec.txt")
    assert agreeing(pictures[1::2], original, unskew.Model(folder / "model.onnx")) > 0.95
    assert unskew.Model(folder / "model.onnx").labels == original.labels
    assert not quantize_model(fragile, pictures[::2], tmp_path, recipe=demo / "spec.txt", fast=True).agreement
    assert agreeing(pictures[1::2], original, unskew.Model(tmp_path / "model.onnx")) < 0.8


def test_the_caches_figure_is_true_of_the_original_model(made, demo, fragile, pictures, tmp_path):
    result, folder = made
    cache, in_float = read_calibration(folder / "calibration.cache"), read_precisions(folder / "precision.txt")
    assert cache.header == "TRT-8502-EntropyCalibration2"
    assert in_float == dict.fromkeys(result.cache.in_float, "fp32")
    assert onnx.load(folder / "float.onnx").graph.initializer == onnx.load(fragile).graph.initializer
    onnx.save(insert_qdq(onnx.load(folder / "float.onnx"), cache.ranges, in_float), tmp_path / "cached.onnx")
    seen = agreeing(pictures[1::2], unskew.Model(fragile, demo / "spec.txt"), unskew.Model(tmp_path / "cached.onnx"))
    assert result.cache.interval[0] <= seen <= result.cache.interval[1]


def test_what_is_written_passes_the_audit(made, demo):
    _, folder = made
    assert unskew.check(demo / "spec.txt", folder / "calibration.cache", model=folder / "float.onnx")


def test_held_out_images_are_read_for_nothing_but_the_last_count(demo, pictures, tmp_path, monkeypatch):
    read, counted = [], []
    feeds, count = images.ImageSample.feeds, agreement.AgreementMeter.count
    monkeypatch.setattr(images.ImageSample, "feeds", lambda self, *given: read.append(given) or feeds(self, *given))
    monkeypatch.setattr(
        agreement.AgreementMeter, "count", lambda self, model: counted.append(self.files) or count(self, model)
    )
    result = quantize_model(demo / "model.onnx", pictures[::6], tmp_path, recipe=demo / "spec.txt", tensorrt="11")
    *tuning, held_out = counted
    used = {file for files in (*tuning, *(files for files, _ in read[1:])) for file in files}  # one is a trial read
    assert (len(used), len(held_out), result.images.held_out) == (30, 10, 10)
    assert not used & {*held_out}
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


def test_the_files_depend_on_the_images_and_not_on_their_names_order_or_copies(demo, pictures, tmp_path):
    (tmp_path / "renamed").mkdir()
    for at, file in enumerate([*pictures[::-6], pictures[-1]]):
        shutil.copy(file, tmp_path / "renamed" / f"{at}{file.suffix}")
    options = {"recipe": demo / "spec.txt", "fast": True, "method": "entropy", "samples": 20}
    quantize_model(demo / "model.onnx", pictures[5::6], tmp_path / "a", **options)
    quantize_model(demo / "model.onnx", tmp_path / "renamed", tmp_path / "b", **options)
    quantize_model(demo / "model.onnx", tmp_path / "renamed", tmp_path / "c", seed=1, **options)
    a, b, c = ((tmp_path / name / "calibration.cache").read_bytes() for name in "abc")
    assert a == b != c


def test_a_missed_tolerance_is_said_and_exits_1(quantize):
    ran = quantize(network(after=lambda b, x: b.Sin(b.Mul(x, 1e5))))
    assert ran.code == 1
    assert "misses the tolerance of 7%" in ran.out


def test_json_and_a_fixed_batch(quantize):
    ran = quantize(network(shape=(4, 3, 16, 16)), "--json", "--tolerance", 0.5)
    assert ran.code == 0
    assert 0.5 <= ran.json["agreement"] <= 1
    assert 0.5 <= ran.json["int8_share"] <= 1


def test_nothing_is_replaced_without_force(quantize, tmp_path):
    assert quantize(network(), "--fast").code == 0
    (tmp_path / "out/model.onnx").write_text("mine")
    ran = quantize(network(), "--fast")
    assert (ran.code, (tmp_path / "out/model.onnx").read_text()) == (2, "mine")
    assert "--force" in ran.err
    assert quantize(network(), "--fast", "--force").code == 0


@pytest.mark.parametrize(
    ("good", "broken", "words"), [(0, 0, "holds no file"), (5, 0, "too few images"), (5, 30, "could not be used")]
)
def test_too_few_images_give_a_message_and_no_files(quantize, pictures, write, tmp_path, good, broken, words):
    (tmp_path / "few").mkdir()
    for at, file in enumerate(pictures[:good] * 10):
        write(f"few/{at}{file.suffix}", file.read_bytes())
    for at in range(broken):
        write(f"few/broken{at}.png", f"not an image {at}")
    ran = quantize(network(), folder=tmp_path / "few")
    assert (ran.code, (tmp_path / "out").exists()) == (2, False)
    assert words in ran.err


def test_an_unreadable_image_is_named_and_the_rest_are_used(quantize, pictures, write, tmp_path):
    for at, file in enumerate(pictures[:20]):
        write(f"some/{at}{file.suffix}", file.read_bytes())
    write("some/broken.png", "not an image")
    ran = quantize(network(), "--fast", "--json", folder=tmp_path / "some")
    assert (ran.code, ran.json["images"]["calibration"]) == (2, 20)
    assert "broken.png" in ran.err


@pytest.mark.parametrize("options", [(), ("--fast",), ("--precision", "fp16")])
def test_a_nan_that_never_reaches_the_output_is_named(quantize, tmp_path, options):
    ran = quantize(network(lambda b, x: b.Where(b.Greater(x, 0.0), b.Sqrt(x, output="root"), x)), *options)
    assert (ran.code, (tmp_path / "out").exists()) == (2, False)
    assert "root holds NaN" in ran.err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--method", "entrpy"), "Did you mean 'entropy'"),
        (("--precision", "int4"), "int8, fp16"),
        (("--tolerance", 5), "from 0 to 1"),
        (("--samples", 3), "too few"),
        (("--tensorrt", "new"), "not a TensorRT version"),
    ],
)
def test_bad_options_are_refused(quantize, options, words):
    ran = quantize(network(), *options)
    assert ran.code == 2
    assert words in ran.err


def test_a_quantised_model_is_refused(quantize):
    assert "quantised already" in quantize(insert_qdq(network(), {"image": 3})).err


def test_fp16_keeps_in_fp32_only_what_overflows(quantize, tmp_path):
    def variance_like(b, x):
        large = b.Mul(x, 400.0)
        return b.Div(b.Sqrt(b.Mul(large, large)), 400.0)

    ran = quantize(network(variance_like), "--precision", "fp16", "--json")
    assert (ran.code, ran.json["files"]) == (0, ["model.onnx"])
    assert [name.split("/")[1][:3] for name in ran.json["in_float"]] == ["Mul", "Sqr"]
    assert {layer["precision"] for layer in ran.json["layers"]} == {"fp16"}
    written = onnx.load(tmp_path / "out/model.onnx")
    onnx.checker.check_model(written, full_check=True)
    assert (written.graph.input, written.graph.output) == (network().graph.input, network().graph.output)


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_tensorrt_builds_what_is_written(quantize, cli, tmp_path, precision):
    pytest.importorskip("tensorrt_rtx")
    quantize(network(lambda b, x: b.Mul(x, b.Sigmoid(x)), spread=300), "--precision", precision)
    ran = cli("build", tmp_path / "out/model.onnx", "-o", tmp_path / "x.engine", "--tensorrt", "rtx")
    assert ran.code == 0, ran.err
    assert (tmp_path / "x.engine").stat().st_size


def test_the_page_shows_every_layer_and_keeps_names_as_text(made, tmp_path):
    result, _ = made
    write_report(result, tmp_path / "page.html", model="<script>")
    page = (tmp_path / "page.html").read_text()
    assert page.count("<polygon") == len(result.layers)
    assert "<script>" not in page


def test_a_plugin_stays_and_box_decoding_is_left_alone(shared, tmp_path):
    onnx.save(tao_detector(shared), tmp_path / "tao.onnx")
    files = sorted((shared / "data/coco/images").iterdir())[:16]
    quantize_model(tmp_path / "tao.onnx", files, tmp_path / "out", recipe="preset:yolox", head="batched_nms", fast=True)
    written = onnx.load(tmp_path / "out/model.onnx")
    assert plugins_in(written) == ["BatchedNMSDynamic_TRT"]
    ranged = {*read_ranges(written), *read_calibration(tmp_path / "out/calibration.cache").ranges}
    assert not any(name.startswith(("decode", "output", "BatchedNMS")) for name in ranged)
    assert unskew.Model(tmp_path / "out/model.onnx").predictor.head.name == "batched_nms"
