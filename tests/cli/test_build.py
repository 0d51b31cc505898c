import json
import shlex
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from int8_files import RAW_PIXELS, YOLO_SPEC, cache_text, save_detector

import unskew
from unskew.build.convert import convert
from unskew.build.graphs import with_head
from unskew.graph.builder import Builder
from unskew.graph.signature import Tensor

RANGES = {"image": 151.0, "relu": 9.0, "relu_1": 9.0, "relu_2": 9.0, "view": 9.0}


@pytest.fixture(autouse=True)
def files(demo, tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    for name in ("model.onnx", "spec.txt"):
        shutil.copy(demo / name, tmp_path)
    write("cal.bin", cache_text(RANGES))
    write("raw.bin", cache_text(RANGES | {"image": 255.06}))
    convert("cal.bin", "int8.onnx", model="model.onnx")
    save_detector("fp16.onnx", dtype="float16")


@pytest.fixture
def dry(cli):
    """The command's words as a shell would split them, or the error."""

    def dry(line):
        ran = cli("build", *shlex.split(line), *([] if "-o " in line else ["-o", "x.engine"]), "--dry-run")
        return ran.err if ran.code else shlex.split(ran.out)

    return dry


def test_the_profile_comes_from_the_model(dry, tmp_path):
    assert dry("model.onnx --tensorrt 8.5 -m 4 -w 2G -o 'my $engine.plan'") == [
        "trtexec",
        "--onnx=model.onnx",
        "--saveEngine=my $engine.plan",
        "--minShapes=image:1x3x48x48",
        "--optShapes=image:4x3x48x48",
        "--maxShapes=image:4x3x48x48",
        "--noTF32",
        "--memPoolSize=workspace:2048",
        "--timingCacheFile=my $engine.plan.timing",
        "--buildOnly",
    ]
    assert not list(tmp_path.glob("my*"))


def test_free_sizes_come_from_the_recipe(dry):
    save_detector("free.onnx", (None, None, None, None), name="input:0")
    assert "--size" in dry("free.onnx")
    assert "--maxShapes='input:0':8x3x224x224" in dry("free.onnx --recipe preset:imagenet")
    assert "--maxShapes='input:0':8x3x96x64" in dry("free.onnx -d 3,96,64")
    assert "--optShapes='input:0':2x3x64x64" in dry("free.onnx -p input:0,1x3x32x32,2x3x64x64,2x3x96x96")


@pytest.mark.parametrize(
    ("line", "flags"),
    [
        ("model.onnx --tensorrt 10.3", set()),
        ("model.onnx -t FP16 --tensorrt 8.6", {"--fp16"}),
        ("model.onnx -c cal.bin --tensorrt 10.3", {"--int8", "--calib=cal.bin"}),
        ("model.onnx -c cal.bin -t int8+fp16", {"--int8", "--fp16", "--calib=cal.bin"}),
        ("int8.onnx --tensorrt 8.6", {"--int8"}),
        ("int8.onnx --tensorrt 10.3", {"--stronglyTyped"}),
        ("int8.onnx --tensorrt 11", set()),
        ("fp16.onnx --tensorrt 8.6", {"--fp16", "--precisionConstraints=obey"}),
        ("fp16.onnx --tensorrt 10.3", {"--stronglyTyped"}),
    ],
)
def test_each_release_is_told_the_precision_its_own_way(dry, line, flags):
    words = dry(line)
    assert words[0] == "trtexec"
    assert {word for word in words if word.startswith(("--fp", "--int", "--calib", "--strong", "--prec"))} == flags


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("model.onnx -t fp16 --tensorrt 11", "quantize --precision fp16"),
        ("model.onnx -c cal.bin --tensorrt rtx", "unskew convert"),
        ("model.onnx -t int8", "make some up"),
        ("model.onnx -t fp16 -c cal.bin", "would do nothing"),
        ("model.onnx -c absent.bin", "absent.bin"),
        ("model.onnx -c cal.bin --tensorrt 8.5", "would be passed over"),
        ("int8.onnx -c cal.bin", "ignore the cache"),
        ("int8.onnx -t fp32", "give the float model"),
        ("fp16.onnx -t fp32", "holds FP16"),
        ("fp16.onnx -m 4", "fixed at 1"),
        ("model.onnx --size 64x64", "not 64x64"),
        ("model.onnx -p Input,1x3x48x48,1x3x48x48,1x3x48x48", "Choose from: image"),
        ("model.onnx -p image,1x3x48x48,1x3x48x48,1x3x96x96", "does not fit"),
        ("model.onnx -p image,2x3x48x48,1x3x48x48,2x3x48x48", "grow from"),
        ("model.onnx -w 2048", "as in 512M"),
        ("model.onnx -o BatchedNMS", "--outputs"),
        ("model.onnx -o model.onnx", "is also an input"),
    ],
)
def test_nothing_falls_back_quietly(dry, line, cause):
    error = dry(line)
    assert error.startswith("error: ")
    assert cause in error


def test_a_plugin_that_the_release_dropped(dry):
    model = onnx.load("model.onnx")
    model.graph.node[-1].op_type = "BatchedNMSDynamic_TRT"
    onnx.save(model, "plugin.onnx")
    assert dry("plugin.onnx --tensorrt 10.16")[0] == "trtexec"
    assert "--replace-plugins" in dry("plugin.onnx --tensorrt 11")


def test_the_recipe_keeps_the_head_that_only_a_plugin_shows():
    b = Builder("test")
    boxes, scores = b.Identity(np.zeros((1, 4, 1, 4), np.float32)), b.Identity(np.zeros((1, 4, 2), np.float32))
    names = ["BatchedNMS", "BatchedNMS_1", "BatchedNMS_2", "BatchedNMS_3"]
    fields = {"shareLocation": 1, "backgroundLabelId": -1, "numClasses": 2, "topK": 4, "keepTopK": 4, "clipBoxes": 0}
    limits = {"scoreThreshold": 0.1, "iouThreshold": 0.5, "isNormalized": 0}
    b.nodes.append(onnx.helper.make_node("BatchedNMSDynamic_TRT", [boxes, scores], names, **fields, **limits))
    shapes, types = [(1, 1), (1, 4, 4), (1, 4), (1, 4)], ["int32", *["float32"] * 3]
    model = b.model([Tensor("image", (1, 3, 48, 48), "float32")], list(map(Tensor, names, shapes, types)))
    assert with_head(unskew.Pipeline(unskew.load("spec.txt").recipe), model).head.name == "efficient_nms"


def test_a_cache_that_fails_the_audit_stops_the_build(cli):
    line = ["build", "model.onnx", "-o", "x.engine", "--recipe", "spec.txt", "-c", "raw.bin", "--dry-run"]
    ran = cli(*line)
    assert (ran.code, "trtexec" in ran.out, "cannot pass 151.06" in ran.out) == (1, False, True)
    assert cli(*line, "--no-audit").out.startswith("trtexec")


def test_protected_layers_and_a_configs_settings(dry, write):
    write("precision.txt", "[property]\nlayer-device-precision=node_Conv_31:fp32:gpu\n")
    assert "--layerPrecisions=node_Conv_31:fp32" in dry("model.onnx -c cal.bin")
    write("precision.txt", "[property]\nlayer-device-precision=conv9:fp32:gpu\n")
    assert "has no layer conv9" in dry("model.onnx -c cal.bin")
    write("nvinfer.txt", "[property]\nonnx-file=model.onnx\nnetwork-mode=2\nbatch-size=3\nint8-calib-file=raw.bin\n")
    assert {"--fp16", "--maxShapes=image:3x3x48x48"} <= set(dry("nvinfer.txt"))


def test_an_etlt_gets_the_converters_command_and_no_key(cli, dry, write):
    write("yolo.txt", YOLO_SPEC)
    write("onnx.etlt", bytes(4) + b"ciphertext" * 4)
    write("uff.etlt", b"\5\0\0\0Input" + b"ciphertext" * 4)
    assert " ".join(dry("onnx.etlt --recipe yolo.txt -t fp16")) == (
        "tao-converter -k $UNSKEW_KEY -e x.engine -t fp16 -p Input,1x3x1280x1280,8x3x1280x1280,8x3x1280x1280 onnx.etlt"
    )
    pasted = "-k s3cret -d 3,384,1248 -o NMS -e y.engine -m 1 -b 8 -i nchw -s uff.etlt"
    assert " ".join(dry(pasted)[3:]) == "-e y.engine -t fp32 -d 3,384,1248 -o NMS -m 1 -b 8 -i nchw -s uff.etlt"
    assert "s3cret" not in str(cli("build", *pasted.split(), "--dry-run", "--json"))
    line = ["onnx.etlt", "--recipe", "yolo.txt", "-e", "x.engine", "-c", write("case.bin", RAW_PIXELS), "--dry-run"]
    assert cli("build", *line).code == 1


def really_build(*arguments):
    """In a process of its own, as Polygraphy picks its TensorRT once."""
    pytest.importorskip("polygraphy")
    pytest.importorskip("tensorrt_rtx")
    line = [sys.executable, "-m", "unskew", "build", *arguments, "-o", "x.engine", "--tensorrt", "rtx", "--json"]
    return subprocess.run(line, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("model", "precision"), [("model.onnx", "fp32"), ("fp16.onnx", "fp16"), ("int8.onnx", "int8")])
def test_tensorrt_rtx_builds_it(tmp_path, write, model, precision):
    beside = write("x.engine.unskew.json", '{"unskew": 1, "steps": []}')
    ran = really_build(model, *([] if precision == "fp16" else ["--recipe", "spec.txt"]))
    assert (ran.returncode, ran.stderr) == (0, "")
    assert json.loads(ran.stdout)["precision"] == precision
    assert (tmp_path / "x.engine").read_bytes()[1:4] == b"trt"
    if precision == "fp16":
        assert not beside.exists()
    else:
        assert unskew.check("spec.txt", "x.engine.unskew.json")
        assert unskew.load("x.engine").recipe == unskew.load(beside).recipe


def test_a_refusal_is_one_message_and_leaves_the_old_engine(tmp_path, write):
    b = Builder("test")
    output = Tensor(b.Det(b.Add("image", np.float32(1))), (1, 3), "float32")
    onnx.save(b.model([Tensor("image", (1, 3, 8, 8), "float32")], [output]), "det.onnx")
    old = write("x.engine", "old")
    ran = really_build("det.onnx", "--force")
    assert (ran.returncode, ran.stdout, old.read_text()) == (2, "", "old")
    assert ran.stderr.startswith("error: det.onnx: TensorRT-RTX cannot build it: ")
    assert "Det" in ran.stderr
