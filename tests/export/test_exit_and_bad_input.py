"""What `export` and `convert` exit with, and what they leave when things go wrong."""

import json
import resource
import signal
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
from graphs import save_colour_classifier
from int8_files import RAW_PIXELS, cache_text, peaks
from PIL import Image

import unskew
from unskew.graph.builder import Builder
from unskew.graph.signature import Tensor
from unskew.recipe import Cast, Colour, Decode, Exactly, Normalize, Recipe, Resize, Size

STATED = "mean=0 scale=1 order=rgb filter=pillow_bilinear size=8"


@pytest.mark.parametrize(
    ("geometry", "options", "unready"),
    [
        ("resize=stretch", (), 0),
        ("resize=10", (), 0),
        ("resize=10", ("--secondary",), 0),
        ("resize=letterbox pad=0", (), 0),
        ("resize=letterbox pad=114", (), 1),
        ("resize=letterbox pad=114", ("--frame-size", "48x64"), 0),
    ],
)
def test_only_a_fault_to_act_on_is_called_not_ready(cli, tmp_path, geometry, options, unready):
    model = save_colour_classifier(tmp_path / "m.onnx")
    ran = cli("export", model, "--recipe", f"{STATED} {geometry}", "--to", "deepstream", "-o", tmp_path / "o", *options)
    assert (ran.code, "not ready" in ran.out) == (0, bool(unready))
    assert (tmp_path / "o/nvinfer.txt").exists()


@pytest.mark.parametrize("harmed", [0, 1, 20])
def test_a_measured_cost_decides(export, tmp_path, harmed):
    """The third class wins only beside grey padding, which a square image does not get."""
    model = save_colour_classifier(tmp_path / "m.onnx", after=lambda b, x: b.Mul(x, [1.0, 1.0, 3.0]))
    (tmp_path / "images").mkdir()
    for at in range(20):
        Image.new("RGB", (64, 16 if at < harmed else 64), (100 + at, 0, 0)).save(tmp_path / f"images/{at}.png")
    export(model, recipe=f"{STATED} resize=letterbox pad=114", images=tmp_path / "images")
    assert (export.result.check.changed, bool(export.result.to_do)) == (harmed / 20, harmed > 0)


def test_a_config_that_stands_in_for_training_is_named(export, demo):
    export(demo / "nvinfer.txt", "onnx")
    assert "taken as training's recipe" in export.result.notes[0]
    export(demo / "nvinfer.txt", "onnx", "other", recipe=demo / "spec.txt")
    assert not export.result.notes


@pytest.mark.parametrize("to", ["onnx", "python", "cpp"])
def test_a_16_bit_model(export, tmp_path, to):
    b = Builder("grey")
    b.Gemm(b.ReduceMean("image", axes=[2, 3], keepdims=0), np.float32([[1, 2, 3]]), output="y")
    model = b.model([Tensor("image", (None, 1, 8, 8), "float32")], [Tensor("y", (None, 3), "float32")])
    onnx.save(model, tmp_path / "m.onnx")
    steps = Cast("float32"), Resize(Exactly(Size(8, 8)), "pillow_bilinear"), Normalize((0,), scale=(2**-16,))
    recipe = Recipe((Colour("GRAY"), *steps), Decode(depth="keep"))
    out = export(tmp_path / "m.onnx", to, recipe=recipe, **({"frame_size": "40x50"} if to == "cpp" else {}))
    assert np.asarray(Image.open(out / "test/0.png")).max() > 255
    np.testing.assert_array_equal(np.load(out / "test/0.npy")[0], unskew.load(recipe)(out / "test/0.png"))
    with pytest.raises(unskew.UnskewError, match="16-bit"):
        export(tmp_path / "m.onnx", "deepstream", "other", recipe=recipe)


def test_braces_and_quotes_stay_in_labels(export, demo, write):
    labels = ("{a}", '"b"', "'c", "{d", "e}", "[f]")
    out = export(demo / "nvinfer.txt", labels=write("labels.json", json.dumps(labels)))
    assert unskew.load(out / "nvinfer.txt").labels == (labels,)


def test_a_label_that_reads_as_json_is_named(cli, demo, write, tmp_path):
    labels = write("labels.json", json.dumps(['{"a": 1}', *"bcdef"]))
    ran = cli("export", demo / "nvinfer.txt", "--labels", labels, "--to", "deepstream", "-o", tmp_path / "out")
    assert (ran.code, "the first label" in ran.err, list(tmp_path.iterdir())) == (2, True, [labels])


def test_an_engine_is_refused_for_what_it_is(cli, demo, write, tmp_path):
    engine = write("x.engine", b"ftrt" + bytes(100))
    assert "holds no graph" in cli("export", engine, "--recipe", demo / "spec.txt", "--to", "onnx", "-o", tmp_path).err


def test_convert_replaces_a_file_only_by_force(cli, write):
    cache, spec = write("cal.bin", RAW_PIXELS), write("spec.txt", "precious")
    assert (cli("convert", cache, "-o", spec).code, spec.read_text()) == (2, "precious")
    assert (cli("convert", cache, "-o", spec, "--force").code, spec.read_text()) == (0, RAW_PIXELS)


def test_images_that_are_missing_are_named_whatever_the_ranges(cli, demo, write):
    cache = write("cal.bin", RAW_PIXELS)
    ran = cli("check", demo / "spec.txt", cache, "--model", demo / "model.onnx", "--images", "nowhere")
    assert (ran.code, "nowhere" in ran.err) == (2, True)


@contextmanager
def disk_of(size):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_leaves_neither_of_converts_files(cli, demo, write, tmp_path):
    from unskew.build.convert import convert

    model, qdq, out = demo / "model.onnx", tmp_path / "int8.onnx", tmp_path / "out"
    convert(write("cal.bin", cache_text(peaks(model, np.ones((1, 3, 48, 48), np.float32)))), qdq, model=model)
    with pytest.raises(unskew.UnskewError, match=r"float\.onnx: cannot be written"), disk_of(20_000):
        convert(qdq, out / "cal.bin", tensorrt="10.3", float_output=out / "float.onnx")
    assert not list(out.iterdir())
    assert "needs no cache" in cli("build", model, "--cache", qdq, "-o", "x.engine", "--dry-run").err
