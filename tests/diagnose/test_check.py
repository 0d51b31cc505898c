import shutil
from dataclasses import replace

import numpy as np
import pytest
from graphs import save_colour_classifier, save_constant_model
from PIL import Image

import unskew
from unskew.data.samples import Sample
from unskew.diagnose.result import CheckFinding
from unskew.diagnose.show import show
from unskew.diagnose.verdict import Evidence, conclude
from unskew.measure.compare import Tally
from unskew.measure.variety import Thumbnail
from unskew.recipe import Output
from unskew.tasks.classification import Classification
from unskew.tasks.classification.scores import Scores

CASE_2 = "offsets=123.675;116.28;103.53\nnet-scale-factor=0.01735207357\nmaintain-aspect-ratio=1\n"
NORMALIZE = "mean=0.485,0.456,0.406 std=0.229,0.224,0.225"
UNIT = "mean=0 std=1 order=rgb resize=stretch size=8 filter=opencv_linear"
CLASSIFIER = "[property]\ngie-unique-id=1\nnetwork-type=1\nscaling-filter=1\nlabelfile-path=labels.txt\n"
SCALE = "net-scale-factor=0.0039215697906911373\n"


def faults(result):
    return [finding.kind for finding in result.findings if not finding.harmless]


def codes(result):
    return [finding.code for finding in result.findings if not finding.harmless]


@pytest.fixture
def fixed(demo, tmp_path):
    """The demo's config with the lines that `check` gives."""
    lines = [line for f in unskew.check(demo / "spec.txt", demo / "nvinfer.txt").findings for line in f.lines]
    for name in ("model.onnx", "labels.txt"):
        shutil.copy(demo / name, tmp_path)
    (tmp_path / "fixed.txt").write_text((demo / "nvinfer.txt").read_text() + "\n".join(lines))
    return tmp_path / "fixed.txt"


def test_costs_equal_those_of_running_both_sides_by_hand(demo):
    import onnxruntime

    result = unskew.check(demo / "spec.txt", demo / "nvinfer.txt", images=demo / "images")
    session = onnxruntime.InferenceSession(demo / "model.onnx")
    images = [Image.open(path) for path in sorted(demo.glob("images/*/*"))]
    rgb = np.stack([image.resize((48, 48), Image.Resampling.BILINEAR) for image in images])
    right, swapped = (
        session.run(None, {"image": (x - np.float32([103.939, 116.779, 123.68])).transpose(0, 3, 1, 2)})[0].argmax(1)
        for x in (rgb[..., ::-1], rgb)
    )
    assert (result.verdict, faults(result), result.images) == ("skew", ["channels", "geometry"], 240)
    assert result.findings[0].changed == (right != swapped).mean()
    assert result.accuracy.train == (right == np.repeat(range(6), 40)).mean() > 0.95
    assert result.interval[0] < result.changed < result.interval[1]
    assert not result


def test_the_fixes_work_and_few_images_prove_nothing(demo, fixed):
    assert unskew.check(demo / "spec.txt", fixed, images=demo / "images").verdict == "harmless"
    few = unskew.check(demo / "spec.txt", fixed, images=demo / "images/red_oval")
    assert (few.verdict, few.exit_code) == ("unknown", 3)
    assert "more images" in few.reason


def test_identical_sides_are_the_same_however_few_the_images(demo):
    spec = demo / "spec.txt"
    result = unskew.check(spec, spec, model=demo / "model.onnx", images=demo / "images/red_oval")
    assert (result.verdict, result.changed, result.findings) == ("same", 0, ())
    assert result.not_compared


def test_only_narrows_the_measurement_too(demo):
    result = unskew.check(demo / "spec.txt", demo / "nvinfer.txt", images=demo / "images", only="filter,normalisation")
    assert (result.verdict, [finding.kind for finding in result.findings]) == ("harmless", ["filter"])


def test_a_label_order_is_measured_by_meaning(demo, fixed, write):
    write("labels.txt", "blue_oval;blue_circle;green_circle;green_oval;red_circle;red_oval")
    result = unskew.check(demo / "spec.txt", fixed, images=demo / "images", labels=demo / "labels.txt")
    assert faults(result) == ["labels"]
    assert result.findings[0].changed == pytest.approx(1 / 3, abs=0.02)


def test_an_unreadable_image_is_named_and_the_rest_complete(demo, write):
    broken = write("broken.jpg", next(demo.glob("images/*/*")).read_bytes()[:700])
    result = unskew.check(demo / "spec.txt", demo / "nvinfer.txt", images=[broken, demo / "images/red_oval"])
    assert (result.images, result.exit_code) == (40, 2)
    assert "broken.jpg" in result.unreadable[0]


def test_a_size_that_the_model_cannot_take_is_skew_with_no_figure(demo, fixed):
    fixed.write_text(fixed.read_text().replace("3;48;48", "3;64;64"))
    result = unskew.check(demo / "spec.txt", fixed, images=demo / "images/red_oval")
    assert (result.verdict, result.changed) == ("skew", None)


def test_case_1_a_backbone_against_a_detector(write):
    classifier = write(
        "c.txt", 'model_config { input_image_size: "3,224,224" } train_config { preprocess_mode: "torch" }'
    )
    yolo = write(
        "y.txt", "yolov3_config {} augmentation_config { output_width: 64 output_height: 64 output_channel: 3 }"
    )
    assert faults(unskew.check(classifier, yolo, only="normalization,channels")) == ["normalization", "channels"]
    classifier.write_text(classifier.read_text().replace("torch", "caffe"))
    assert unskew.check(classifier, yolo, only="normalization,channels").verdict == "same"


def test_case_2_blames_the_geometry_far_above_the_std(shared, resnet18, write, cli):
    images = shared / "data/imagenet"
    ran = cli(
        "check", "timm:resnet18.a1_in1k", write("n.txt", CASE_2), "--model", resnet18, "--images", images, "--json"
    )
    costs = {finding["kind"]: finding["changed"] for finding in ran.json["findings"]}
    assert (ran.code, ran.json["findings"][0]["kind"]) == (1, "geometry")
    assert costs["normalization"] <= 0.02 < 0.15 < costs["geometry"] < ran.json["changed"] < 0.35
    assert ran.json["accuracy"]["train"] == 163 / 200


def test_case_2_with_only_mean_and_std_is_never_an_all_clear(write):
    result = unskew.check(NORMALIZE, write("n.txt", CASE_2))
    assert (result.verdict, faults(result)) == ("unknown", ["padding", "normalization"])
    assert any("geometry" in item and "unstated" in item for item in result.not_compared)
    averaged = "mean=0.485,0.456,0.406 std=0.226"
    assert unskew.check(averaged, write("n.txt", CASE_2)).verdict == "unknown"
    assert unskew.check(averaged, write("n.txt", CASE_2), only="normalization").verdict == "same"


def softmax(b, x):
    return b.Softmax(x)


PARSER = "parse-classifier-func-name=NvDsInferClassiferParseNonSoftmax\ncustom-lib-path=p.so\n"


@pytest.mark.parametrize(
    ("graph", "settings", "wanted"),
    [
        ({"after": softmax}, f"{SCALE}classifier-threshold=0.5", []),
        ({}, f"{SCALE}classifier-threshold=0.5", ["deepstream.logits"]),
        ({}, f"{SCALE}{PARSER}classifier-threshold=0.5", []),
        ({"after": softmax}, SCALE + PARSER, ["head.softmax-twice"]),
        ({"after": lambda b, x: b.Softmax(b.Softmax(x))}, SCALE, ["head.softmax-twice"]),
        ({"before": lambda b, x: b.Div(x, 255.0)}, SCALE, ["model.normalizes-twice"]),
        ({"before": lambda b, x: b.Div(x, 255.0)}, "", []),
        ({"before": lambda b, x: b.Div(b.Sub(x, 0.45), 0.225)}, SCALE, []),
        ({"shape": (None, 8, 8, 3)}, f"{SCALE}infer-dims=3;8;8", ["model.layout"]),
        ({"shape": (None, 8, 8, 3)}, f"{SCALE}infer-dims=3;8;8\nnetwork-input-order=1", []),
        ({}, f"{SCALE}network-type=0\nnum-detected-classes=1\ncluster-mode=2", ["head.misfit"]),
    ],
)
def test_traps_that_need_the_model(graph, settings, wanted, tmp_path, write):
    model = save_colour_classifier(tmp_path / "m.onnx", **graph)
    write("labels.txt", "red" if "network-type=0" in settings else "red;green;blue")
    config = write("n.txt", CLASSIFIER + settings)
    assert codes(show(unskew.load(config, model=model))) == wanted
    # Against training, these two show as the difference that they cause.
    as_difference = {"model.normalizes-twice": "recipe.normalization", "model.layout": "recipe.layout"}
    assert codes(unskew.check(UNIT, config, model=model)) == [as_difference.get(code, code) for code in wanted]


def test_labels_that_do_not_fit_the_model(tmp_path, write):
    write("labels.txt", "red;green")
    result = unskew.check(UNIT, write("n.txt", CLASSIFIER + SCALE), model=save_colour_classifier(tmp_path / "m.onnx"))
    assert codes(result) == ["model.class-count"]


def test_a_deployment_config_as_train_is_pointed_out(demo):
    findings = unskew.check(demo / "nvinfer.txt", demo / "spec.txt").findings
    assert "check.train-is-deployment" in [finding.code for finding in findings]


def test_efficientdet_is_deployed_on_raw_pixels(shared):
    spec, config = shared / "corpus/tao/efficientdet_tf1.txt", shared / "corpus/tao/nvinfer_efficientdet.txt"
    assert unskew.check(spec, config, only="normalization,channels,layout").verdict == "same"


def test_post_processing_counts_for_detectors(tmp_path, write, demo):
    rows = [[x, y, x + 2, y + 2, 0.9, 0] for x in range(0, 60, 10) for y in range(0, 50, 10)]
    model = save_constant_model(tmp_path / "m.onnx", {"out": np.float32([rows])})
    config = f"[property]\ngie-unique-id=1\n{SCALE}scaling-filter=1\nnum-detected-classes=1\n"
    config += "parse-bbox-func-name=NvDsInferParseYolo\ncustom-lib-path=p.so\n"
    train = UNIT.replace("size=8", "size=64")
    assert unskew.check(train, write("n.txt", f"{config}cluster-mode=2"), model=model, images=demo / "images")
    (head, *_) = unskew.check(train, write("n.txt", config), model=model, images=demo / "images").findings
    assert (head.kind, head.verdict, head.changed, head.boxes) == ("head", "skew", 1 / 3, {"lost": 2400})


def test_a_detector_fed_the_wrong_colours_loses_boxes_and_map(shared):
    rgb = "mean=0 scale=1 order=rgb resize=letterbox_top_left pad=114 size=416 filter=opencv_linear"
    data = shared / "data"
    given = {"images": data / "coco/images", "annotations": data / "coco/instances.json"}
    result = unskew.check("preset:yolox", rgb, model=data / "models/yolox_nano.onnx", **given)
    assert (result.verdict, faults(result), result.accuracy.metric) == ("skew", ["channels"], "map")
    assert (result.accuracy.train, result.accuracy.deploy) == pytest.approx((0.311, 0.278), abs=0.008)
    assert result.findings[0].boxes["lost"] > 10


def test_differences_that_are_harmless_alone_are_not_cleared_together():
    alone, together = Tally(Classification(), 0), Tally(Classification(), 0)
    first, second = (Scores((row,)) for row in np.eye(2))
    for n in range(400):
        thumbnail = Thumbnail.of(np.random.default_rng(n).integers(0, 256, (8, 8, 3), np.uint8))
        before, other = (first, second) if n % 2 else (second, first)
        alone.add(Sample("a", b""), thumbnail, [(before, before)])
        together.add(Sample("a", b""), thumbnail, [(before, other if n < 8 else before)])
    findings = [CheckFinding(f"recipe.{kind}", "", "").measured(alone, 0.02) for kind in ("filter", "padding")]
    assert all(finding.harmless for finding in findings)
    assert conclude(Evidence(findings, [], total=together), 0.02)[0] == "unknown"


def test_a_wrong_layout_counts_in_the_total_too(demo):
    train = unskew.load(demo / "spec.txt")
    deploy = replace(train.recipe, output=Output("HWC"))
    result = unskew.check(train, deploy, model=demo / "model.onnx", images=demo / "images")
    assert result.changed == result.findings[0].changed > 0.5


@pytest.mark.parametrize("only", ["labels", "decode", "precision,labels"])
def test_comparing_nothing_is_no_all_clear(only, demo):
    assert unskew.check(demo / "spec.txt", demo / "nvinfer.txt", only=only).verdict == "unknown"
