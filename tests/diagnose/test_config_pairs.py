"""A TAO spec against its DeepStream config: right as it stands, then with one fault at a time."""

import numpy as np
import pytest
from graphs import save_colour_classifier

import unskew

SSD = """\
ssd_config { arch: "resnet" }
augmentation_config { output_width: 1248 output_height: 384 output_channel: 3 }
dataset_config {
  target_class_mapping { key: "car" value: "car" }
  target_class_mapping { key: "van" value: "van" }
}
"""
CONFIG = """\
[property]
num-detected-classes=3
parse-bbox-func-name=NvDsInferParseCustomNMSTLT
infer-dims=3;384;1248
model-color-format=1
batch-size=1
offsets=103.939;116.779;123.68
scaling-filter=1
cluster-mode=2
custom-lib-path=parser.so
labelfile-path=labels.txt
[class-attrs-all]
pre-cluster-threshold=0.3
"""


@pytest.fixture
def check(write):
    def check(old="", new="", spec=SSD, labels="background\ncar\nvan\n", **options):
        write("labels.txt", labels)
        return unskew.check(write("spec.txt", spec), write("pgie.txt", CONFIG.replace(old, new, 1)), **options)

    return check


def faults(result):
    return [finding for finding in result.findings if not finding.harmless]


@pytest.mark.parametrize(
    ("line", "wrong", "kind"),
    [
        (2, "num-detected-classes=2", "labels"),
        (3, "parse-bbox-func-name=NvDsInferParseCustomBatchedNMSTLT", "head"),
        (4, "infer-dims=1;3;384;1248", "config"),
        (4, "infer-dims=3;384;1248;0", "config"),
        (13, "pre-cluster-threshold=30", "head"),
    ],
)
def test_one_fault_is_one_finding_whose_line_restores_the_config(check, line, wrong, kind):
    right = CONFIG.splitlines()[line - 1]
    assert check().verdict == "harmless"
    (finding,) = faults(check(right, wrong))
    assert (finding.kind, finding.origins[0].line, finding.lines) == (kind, line, (right,))


def test_a_refused_line_does_not_stop_the_comparison(check):
    (batch,) = faults(check("batch-size=1", "batch-size=2048"))
    assert (batch.kind, batch.origins[0].line) == ("config", 6)
    assert faults(check("infer-dims", "input-dims"))[0].lines == ("input-dims=3;384;1248;0",)
    assert "channels" in [finding.kind for finding in faults(check("format=1", "format=2"))]


def test_a_classifier_deployed_as_a_detector(check):
    spec = 'model_config { input_image_size: "3,384,1248" }'
    assert [finding.lines for finding in faults(check(spec=spec, only="head"))] == [("network-type=1",)]


def test_what_may_be_meant_is_a_note(check):
    for result, code in [
        (check(labels="background\ncar\ntruck\n"), "labels.renamed"),
        (check("parse-bbox", "#parse-bbox"), "deepstream.parser"),
        (check(size=(300, 300)), "deepstream.size-overridden"),
    ]:
        assert result
        assert code in [finding.code for finding in result.findings]
    assert check("batch-size=1", "...")


def test_the_row_that_nvinfer_drops_from_an_odd_frame_is_rounding(check):
    yolo, letterbox = SSD.replace("ssd", "yolov3"), "maintain-aspect-ratio=1\nsymmetric-padding="
    assert check("batch-size=1", letterbox + "1", yolo, only="geometry").verdict == "harmless"
    assert check("batch-size=1", letterbox + "0", yolo, only="geometry").verdict == "skew"


def test_the_advised_filter_is_not_called_a_skew(check):
    options = {"only": "filter", "train_stage": "inference"}
    (advised,) = faults(check(**options))[0].lines
    assert check("scaling-filter=1", advised, **options).verdict == "unknown"


@pytest.mark.parametrize(
    ("config", "line"),
    [
        ("%YAML:1.0\nproperty:\n  num-detected-classes: 80\n", "num-detected-classes: 3"),
        ("infer_config { postprocess { detection { num_detected_classes: 80 } } }", "num_detected_classes: 3"),
    ],
)
def test_lines_are_in_the_syntax_of_the_config(write, config, line):
    result = unskew.check(write("spec.txt", SSD), write("pgie.yml", config), only="labels")
    assert [finding.lines for finding in faults(result)] == [(line,)]


def test_a_network_that_the_spec_rules_out(write):
    spec = write("spec.txt", SSD)
    assert unskew.load(spec, network="dssd").system == "TAO dssd"
    with pytest.raises(unskew.UnskewError, match="is a spec for ssd, not yolo_v4"):
        unskew.load(spec, network="yolo_v4")


@pytest.mark.parametrize("start", [SSD, CONFIG, "encryption_key: a\nmodel:\n"])
def test_a_config_too_large_to_parse_quickly_is_refused(write, start):
    with pytest.raises(unskew.UnskewError, match="larger than 1 MB"):
        unskew.load(write("large.txt", start + "#" * 2**20))


def test_a_pasted_normalize_call():
    pasted = unskew.load("transforms.Normalize(mean=[0.5, 0.4, 0.3], std=[0.2, 0.2, 0.2]),")
    assert pasted.recipe == unskew.load("mean=0.5,0.4,0.3 std=0.2,0.2,0.2").recipe


def test_lines_that_need_the_model(write, tmp_path):
    mean = np.reshape(np.float32([123.675, 116.28, 103.53]), (3, 1, 1))
    save_colour_classifier(
        tmp_path / "m.onnx", before=lambda b, x: b.Div(b.Sub(x, mean), 57.12), after=lambda b, x: b.Softmax(x)
    )
    config = write("pgie.txt", "onnx-file=m.onnx\nnetwork-type=1\nclassifier-threshold=50\nnet-scale-factor=0.0175\n")
    result = unskew.check("mean=123.675,116.28,103.53 std=57.12", config, only="normalization,head")
    assert [f.lines for f in faults(result)] == [("net-scale-factor=1", "offsets=0;0;0"), ("classifier-threshold=0.5",)]
