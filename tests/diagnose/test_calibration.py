import json
import shutil

import numpy as np
import onnx
import pytest
from int8_files import RAW_PIXELS, YOLO_SPEC, cache_text, peaks, save_detector

import unskew

onnxruntime = pytest.importorskip("onnxruntime")

UNIT = "preset:ultralytics"
RECIPES = {"caffe": "preset:caffe", "unit": UNIT, "imagenet": "preset:imagenet", "raw_0_255": "preset:yolox"}


@pytest.fixture(scope="module")
def batch(demo):
    return unskew.load(demo / "spec.txt").batch(sorted(demo.glob("images/*/*"))[::4])


@pytest.fixture(scope="module")
def healthy(demo, batch):
    return peaks(demo / "model.onnx", batch)


@pytest.fixture
def audit(demo, write):
    def audit(ranges, **options):
        cache = write("cal.bin", cache_text(ranges))
        return unskew.check(demo / "spec.txt", cache, model=demo / "model.onnx", **options)

    return audit


def test_int8_that_gives_noise(cli, write):
    spec, cache = write("spec.txt", YOLO_SPEC), write("cal.bin", RAW_PIXELS)
    ran = cli("check", spec, cache)
    assert ran.code == 1
    assert all(words in ran.out for words in ("255.06", "cannot pass 151.06", "no mean subtracted", "cal.bin:2"))
    assert [finding["kind"] for finding in cli("check", spec, cache, "--json").json["findings"]] == ["calibration"]
    assert "Input spans -255.06 to 255.06" in cli("show", cache).out

    ran = cli("check", spec, write("cal.json", '{"tensor_scales": {"conv1": 9.5, "Input": 151.003662109375}}'))
    assert (ran.code, "cannot reveal channel order" in ran.out) == (0, True)


def test_real_caches_pass_their_own_normalization_and_no_other(cli, shared):
    folder = shared / "corpus/caches"
    for name, expected in json.loads((folder / "expected.json").read_text())["caches"].items():
        shown = cli("show", folder / name, "--json").json
        assert (shown["input"], shown["findings"]) == (expected["input_tensor"], [])
        assert shown["input_range"] == pytest.approx(expected["input_range"], abs=1e-5)
        if (own := expected["normalisation"]) in RECIPES:
            assert own in shown["normalizations"]
            passed = [kind for kind, recipe in RECIPES.items() if unskew.check(recipe, folder / name)]
            assert passed == [own], name


@pytest.mark.parametrize(
    ("recipe", "value", "verdict"),
    [
        ("preset:imagenet", 2.0, "same"),
        ("preset:imagenet", 1.5, "unknown"),  # dim images
        ("preset:imagenet", 1.000244, "skew"),
        ("preset:caffe", 128.03125, "unknown"),
        ("preset:caffe", 155, "unknown"),
        ("preset:keras_tf", 1.000244, "same"),
        (UNIT, 0, "skew"),
        (UNIT, float("nan"), "skew"),
    ],
)
def test_how_sure_an_input_range_makes_it(write, recipe, value, verdict):
    assert unskew.check(recipe, write("cal.bin", cache_text({"images": value}))).verdict == verdict


def test_no_all_clear_without_an_input_or_a_normalization(write):
    inner = write("inner.bin", cache_text({"/conv1/Relu_output_0": 30}))
    assert "--model" in unskew.check(UNIT, inner).reason
    assert unskew.check(UNIT, inner).verdict == "unknown"
    assert unskew.check(UNIT, write("cal.bin", RAW_PIXELS), only="channels").verdict == "unknown"


def test_a_network_that_normalizes_in_its_graph_is_calibrated_on_raw_pixels(write):
    spec = write("spec.yaml", "model:\n  name: 'efficientdet-d0'\n  input_width: 512\n  input_height: 512\n")
    assert unskew.check(spec, write("cal.bin", RAW_PIXELS)).verdict == "same"


def test_coverage(audit, healthy):
    result = audit(healthy)
    assert result.verdict == "same"
    assert result.findings[0].code == "calibration.coverage"

    result = audit({name: value for name, value in healthy.items() if name != "relu"})
    assert (result.verdict, result.findings[0].code) == ("same", "calibration.coverage")
    result = audit({"image": 151.0, "a": 1, "b": 2, "c": 3})
    assert (result.verdict, result.findings[0].code) == ("skew", "calibration.coverage")


def test_a_dead_range_matters_where_a_layer_takes_it(audit, healthy):
    assert audit(healthy | {"relu_1": 0}).verdict == "skew"
    assert audit(healthy | {"scores": float("inf")}).verdict == "same"


def test_the_cost_is_simulated_and_fresh_ranges_are_shown(audit, healthy, demo):
    good = audit(healthy, images=demo / "images", tolerance=0.05)
    assert (good.verdict, good.images) == ("harmless", 240)

    bad = audit(healthy | {"relu_1": healthy["relu_1"] * 300}, images=demo / "images")
    finding = bad.findings[0]
    assert (bad.verdict, finding.kind) == ("skew", "calibration")
    assert finding.changed_when_fresh < 0.05 < 0.3 < bad.changed
    assert finding.notes[1].startswith("relu_1:")
    assert {row.tensor: row.peak for row in finding.ranges}["image"] == pytest.approx(healthy["image"], rel=0.1)
    assert bad.accuracy.deploy < bad.accuracy.train

    unit = audit({name: value / 151 for name, value in healthy.items()}, images=demo / "images")
    (finding,) = (one for one in unit.findings if not one.harmless)
    assert (finding.code, finding.changed) == ("calibration.input-range", unit.changed)


def test_boxes_and_scores_that_share_a_scale(tmp_path, write):
    result = unskew.check(UNIT, save_detector(tmp_path / "qdq.onnx", output_range=640))
    assert (result.verdict, result.findings[0].code) == ("skew", "calibration.shared-scale")
    model = save_detector(tmp_path / "float.onnx")
    assert unskew.check(UNIT, write("a", cache_text({"image": 1, "joined": 640})), model=model).verdict == "unknown"
    assert unskew.check(UNIT, write("b", cache_text({"image": 1, "joined": 1.2})), model=model).verdict == "same"


def test_the_cache_that_a_config_names(demo, tmp_path, write, healthy):
    shutil.copy(demo / "model.onnx", tmp_path)
    config = "[property]\nonnx-file=model.onnx\nnetwork-type=1\noffsets=103.939;116.779;123.68\nmodel-color-format=1\n"

    def problems(mode):
        path = write("nvinfer.txt", f"{config}int8-calib-file=cal.bin\nnetwork-mode={mode}\n")
        result = unskew.check(demo / "spec.txt", path, only="calibration")
        return result.verdict, any("cal.bin is not there" in line for line in result.not_compared)

    assert problems(1) == ("same", True)
    write("cal.bin", cache_text(healthy))
    assert problems(1) == ("same", False)
    write("cal.bin", cache_text(healthy | {"image": 255.06}))
    assert (problems(1), problems(2)) == (("skew", False), ("same", False))


def test_ranges_survive_a_trip_through_every_form(cli, demo, tmp_path, write, healthy, batch):
    model, cache = demo / "model.onnx", write("cal.bin", cache_text(healthy))
    scales, qdq, again, plain = (tmp_path / name for name in ("a.json", "b.onnx", "c.cache", "d.onnx"))
    assert cli("convert", cache, "-o", scales).code == 0
    assert "--model" in cli("convert", scales, "-o", qdq).err
    assert cli("convert", scales, "-o", qdq, "--model", model).code == 0
    assert "--tensorrt" in cli("convert", qdq, "-o", again).err
    assert cli("convert", qdq, "-o", again, "--tensorrt", "10.3", "--float-output", plain).code == 0
    lines = again.read_text().splitlines()
    assert len(lines) == 6
    assert set(lines) <= set(cache.read_text().splitlines())
    assert peaks(plain, batch) == peaks(model, batch)
    assert unskew.check(demo / "spec.txt", qdq).verdict == "same"
    assert unskew.check(UNIT, qdq).verdict == "skew"
    assert "is also an input" in cli("convert", cache, "-o", cache).err


def test_onnx_runtimes_own_quantiser(cli, demo, tmp_path, batch):
    """Its defaults have zero points and integer biases, which TensorRT refuses."""
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    class Reader(CalibrationDataReader):
        def __init__(self):
            self.feeds = iter([{"image": batch}])

        def get_next(self):
            return next(self.feeds, None)

    theirs, ours = tmp_path / "theirs.onnx", tmp_path / "ours.onnx"
    quantize_static(demo / "model.onnx", theirs, Reader(), per_channel=True)
    result = unskew.check(demo / "spec.txt", theirs)
    assert (result.verdict, result.findings[0].code) == ("same", "calibration.not-for-tensorrt")
    assert "cannot be built" in cli("build", theirs, "-o", "x.engine", "--dry-run").err
    assert "--model" in cli("convert", theirs, "-o", ours).err
    assert cli("convert", theirs, "-o", ours, "--model", demo / "model.onnx").code == 0
    symmetric = {"ActivationSymmetric": True}
    quantize_static(demo / "model.onnx", theirs, Reader(), per_channel=True, extra_options=symmetric)
    assert cli("convert", theirs, "-o", ours, "--force").code == 0
    assert cli("build", ours, "-o", "x.engine", "--dry-run").code == 0
    onnx.checker.check_model(ours, full_check=True)
    a, b = (onnxruntime.InferenceSession(path).run(None, {"image": batch})[0] for path in (ours, demo / "model.onnx"))
    assert np.mean(a.argmax(1) == b.argmax(1)) > 0.95
