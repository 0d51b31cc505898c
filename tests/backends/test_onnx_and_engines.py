import json
import pickle
import sys
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest
from models import CLASS_WEIGHTS, mean_classifier, tao_detector
from opening import open_backend, read_model

import unskew
from unskew.errors import UnskewError
from unskew.formats.engine import engine_bytes
from unskew.formats.etlt import describe_etlt
from unskew.recipe import Exactly, Recipe, Resize, Size

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 3, 8, 8)).astype(np.float32)
LOGITS = IMAGES.mean(axis=(2, 3)) @ CLASS_WEIGHTS
KEY = "my-own-k3y"


def assert_runs(path, **options):
    np.testing.assert_allclose(open_backend(path, **options).run({"images": IMAGES})["logits"], LOGITS, rtol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
@pytest.mark.parametrize("shape", [(None, 3, 8, 8), (2, 3, 8, 8), (None, 8, 8, 3), (1, None, None, 3)])
def test_batches_layouts_and_types(write, shape, dtype):
    path = write("model.onnx", mean_classifier(shape, dtype).SerializeToString())
    model = unskew.Model(path, Recipe((Resize(Exactly(Size(8, 8)), "pillow_bilinear"),)))
    best = [model(image.transpose(1, 2, 0).astype(np.uint8))[0].index for image in IMAGES]
    assert best == LOGITS.argmax(axis=1).tolist()


def test_an_absent_device_is_an_error(write):
    path = write("model.onnx", mean_classifier().SerializeToString())
    with pytest.raises(UnskewError, match="unknown device 'gpu'"):
        open_backend(path, "gpu")
    with pytest.raises(UnskewError, match="cuda:99"):
        open_backend(path, "cuda:99")
    if "TensorrtExecutionProvider" not in onnxruntime.get_available_providers():
        with pytest.raises(UnskewError, match=r"no TensorrtExecutionProvider.*unskew\[gpu\]"):
            open_backend(path, "tensorrt")


@pytest.fixture
def external(tmp_path):
    """Save the classifier with its weights in folder/weights.bin, and make it name `location` for them."""

    def save(location="weights.bin"):
        path = tmp_path / "folder/model.onnx"
        path.parent.mkdir()
        onnx.save(mean_classifier(), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        return path

    return save


def test_external_weights(external, write):
    path = external()
    assert_runs(path)
    assert_runs(write("whole.onnx", read_model(path).SerializeToString()))


def test_external_weights_in_the_hugging_face_cache(external, tmp_path, write):
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    for blob, file in enumerate(sorted(external().parent.iterdir())):
        write(f"blobs/{blob}", file.read_bytes())
        (snapshot / file.name).symlink_to(f"../../blobs/{blob}")
    assert_runs(snapshot / "model.onnx")
    assert_runs(write("whole.onnx", read_model(snapshot / "model.onnx").SerializeToString()))


@pytest.mark.parametrize("read", [open_backend, read_model])
@pytest.mark.parametrize("location", ["../outside.bin", "{folder}/outside.bin", "link.bin"])
def test_weights_outside_the_folder_are_refused(external, tmp_path, write, read, location):
    path = external(location.format(folder=tmp_path))
    (path.parent / "link.bin").symlink_to(write("outside.bin", CLASS_WEIGHTS.tobytes()))
    with pytest.raises(UnskewError, match="outside the model's folder"):
        read(path)


@pytest.mark.parametrize("read", [open_backend, read_model])
def test_weights_that_are_short_or_absent(external, read):
    path = external()
    (path.parent / "weights.bin").write_bytes(b"1234")
    with pytest.raises(UnskewError, match="cannot"):
        read(path)
    (path.parent / "weights.bin").unlink()
    with pytest.raises(UnskewError, match=r"'weights\.bin', which is not there"):
        read(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.pth", pickle.dumps({}), "is a pickle.*export it to ONNX"),
        ("model.uff", b"\x08\x01\x10\x01", "UFF.*TAO 5"),
        ("model.tlt", b"\x93\x00\x17", "training checkpoint.*TAO 5"),
        ("model.bin", b"\x00\x01", "not a model that unskew runs"),
        ("model.onnx", mean_classifier().SerializeToString()[:100], "cut short"),
    ],
)
def test_files_that_cannot_run(write, name, content, message):
    with pytest.raises(UnskewError, match=message):
        open_backend(write(name, content))


def test_a_checkpoint_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "best.pt", "w") as archive:
        archive.writestr("best/data.pkl", pickle.dumps({}))
    for read in (open_backend, unskew.Model):
        with pytest.raises(UnskewError, match="is a pickle"):
            read(tmp_path / "best.pt")


def test_another_plugin_is_named(write):
    model = mean_classifier()
    model.graph.node[0].op_type = "MultilevelCropAndResize_TRT"
    with pytest.raises(UnskewError, match=r"model\.onnx: holds MultilevelCropAndResize_TRT"):
        open_backend(write("model.onnx", model.SerializeToString()))


NVINFER = """\
[property]
onnx-file=detector.onnx
net-scale-factor=1
model-color-format=1
maintain-aspect-ratio=1
network-type=0
num-detected-classes=80
cluster-mode=4
# Without this, nvinfer drops a box that reaches into the padding.
crop-objects-to-roi-boundary=1
parse-bbox-func-name=NvDsInferParseCustomBatchedNMSTLT
custom-lib-path=libnvds_infercustomparser_tao.so

[class-attrs-all]
pre-cluster-threshold=0.25
"""


def test_a_tao_detector_runs_from_its_nvinfer_config_and_gives_the_boxes_of_plain_yolox(shared, write):
    write("detector.onnx", tao_detector(shared).SerializeToString())
    tao = unskew.Model(write("pgie.txt", NVINFER))
    plain = unskew.Model(shared / "data/models/yolox_nano.onnx", tao.pipeline.recipe)
    assert {tensor.producer for tensor in tao.predictor.backend.signature.outputs} == {"BatchedNMSDynamic_TRT"}
    boxes = 0
    for image in sorted((shared / "data/coco/images").iterdir())[:8]:
        found, expected = tao(image), plain(image)
        assert [(p.index, p.score) for p in found] == [(p.index, p.score) for p in expected]
        # NVIDIA's parser clips at the last input pixel, and plain YOLOX after it. That is 640/416 source pixels.
        np.testing.assert_allclose([p.box for p in found], [p.box for p in expected], atol=1.6)
        boxes += len(found)
    assert boxes > 20


def ultralytics_engine(engine):
    metadata = {"task": "detect", "imgsz": [320, 480], "names": {0: "cat", 1: "café"}, "stride": 32, "end2end": False}
    text = json.dumps(metadata).encode()
    return len(text).to_bytes(4, "little") + text + engine


def test_an_ultralytics_engine_carries_its_recipe(write):
    engine = b"ftrt" + bytes(60)
    path = write("best.engine", ultralytics_engine(engine))
    pipeline = unskew.load(path)
    assert (pipeline.labels, pipeline.head.name) == ((("cat", "café"),), "yolov8")
    assert pipeline(np.zeros((10, 10, 3), np.uint8)).shape == (3, 320, 480)
    assert engine_bytes(path) == engine_bytes(write("plain.engine", engine)) == engine


def test_an_engine_says_what_it_needs(write, monkeypatch):
    path = write("model.engine", b"ftrt" + bytes(60))
    for library in ("tensorrt", "tensorrt_rtx"):
        monkeypatch.setitem(sys.modules, library, None)
    for device, message in {"cpu": "needs a GPU", "cuda:1": "CUDA_VISIBLE_DEVICES=1", "auto": r"\[tensorrt\]"}.items():
        with pytest.raises(UnskewError, match=message):
            open_backend(path, device)


def etlt_header(name=""):
    return len(name).to_bytes(4, "little") + name.encode()


def test_an_etlt_says_what_it_holds_and_what_to_do(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "eff_tao_encryption.tao_codec", None)
    uff, inner = write("a.etlt", etlt_header("input_1") + bytes(40)), write("b.etlt", etlt_header() + b"x" * 40)
    assert all(word in describe_etlt(uff) for word in ("UFF", "input_1", "TAO 5"))
    assert all(word in describe_etlt(inner) for word in ("ONNX", "--key", "TAO 5"))
    cases = [(uff, KEY, "UFF"), (inner, None, "--key"), (inner, KEY, "pip install nvidia-eff-tao-encryption")]
    for path, key, message in [*cases, (write("c.etlt", b"<html>moved</html>"), KEY, "does not begin as")]:
        with pytest.raises(UnskewError, match=message) as caught:
            open_backend(path, key=key)
        assert KEY not in str(caught.value)


def test_an_etlt_opens_with_its_key(write, tmp_path):
    codec = pytest.importorskip("eff_tao_encryption.tao_codec")

    def encrypted(name, input_name, content):
        with write("plain", content).open("rb") as source, (tmp_path / name).open("wb") as target:
            target.write(etlt_header(input_name))
            codec.encrypt_stream(source, target, KEY.encode(), encryption=True, rewind=False)
        return tmp_path / name

    for input_name in ("", "images"):
        path = encrypted("model.etlt", input_name, mean_classifier().SerializeToString())
        assert_runs(path, key=KEY)
        assert read_model(path, KEY) == mean_classifier()
    with pytest.raises(UnskewError, match="UFF"):
        open_backend(encrypted("uff.etlt", "input_1", b"\x08\x01\x10\x01" * 20), key=KEY)
    with pytest.raises(UnskewError, match="the key is wrong") as caught:
        open_backend(encrypted("model.etlt", "", mean_classifier().SerializeToString()), key="not-" + KEY)
    assert KEY not in str(caught.value)
