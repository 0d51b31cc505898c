import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
from graphs import save_colour_classifier, save_constant_model
from models import mean_classifier, tao_detector
from PIL import Image
from plain_nvinfer import CASE_2, Nvinfer, as_frame

import unskew
from unskew.errors import UnskewError
from unskew.graph.builder import Builder
from unskew.graph.lower import plugins_in
from unskew.graph.signature import Tensor
from unskew.recipe import Colour, Exactly, Normalize, Recipe, Resize, Size
from unskew.tasks.head import Head

RESNET = "timm:resnet18.a1_in1k"
STRETCH = Recipe((Resize(Exactly(Size(8, 8)), "pillow_bilinear"),))


@pytest.fixture(scope="module")
def yolox(shared):
    return shared / "data/models/yolox_nano.onnx"


@pytest.fixture
def colours(tmp_path):
    return save_colour_classifier(tmp_path / "colours.onnx")


def test_case_2_goes_from_many_changed_answers_to_none(resnet18, photos, export, write):
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    module = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    frames = [as_frame(photo) for photo in photos[::6]]
    with torch.no_grad():
        wanted = module(torch.stack([transform(Image.fromarray(frame)) for frame in frames])).softmax(1)
    users = Nvinfer(write("user.txt", CASE_2.format(model=resnet18)))
    [name] = users.outputs(users.tensor(frames[0])[0])
    before = [users.outputs(users.tensor(frame)[0])[name].argmax() for frame in frames]
    assert np.not_equal(before, wanted.argmax(1).numpy()).mean() > 0.1

    folder = export(resnet18, recipe=RESNET, frame_size="480x640", exact=True)
    classes, scores = zip(*map(Nvinfer(folder / "nvinfer.txt").classify, frames), strict=True)
    assert list(classes) == wanted.argmax(1).tolist()
    np.testing.assert_allclose(scores, wanted.max(1).values, atol=1e-4)
    assert export.result.verdict == "same"
    onnx.checker.check_model(folder / "model.onnx", full_check=True)


@pytest.mark.parametrize("exact", [False, True])
def test_yolox_keeps_its_map(yolox, shared, export, tmp_path, exact):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    truth = COCO(shared / "data/coco/instances.json")
    ids = [number for number, image in truth.imgs.items() if (image["height"], image["width"]) == (480, 640)]
    files = [shared / "data/coco/images" / truth.imgs[number]["file_name"] for number in ids]
    assert len(files) > 8

    def mean_ap(detect):
        rows = [
            {"image_id": number, "category_id": truth.getCatIds()[index], "score": score, "bbox": box}
            for number, file in zip(ids, files, strict=True)
            for index, score, box in detect(file)
        ]
        scored = COCOeval(truth, truth.loadRes(rows), "bbox")
        scored.params.imgIds = ids
        scored.evaluate(), scored.accumulate(), scored.summarize()
        return scored.stats[0]

    def by(model):
        return lambda file: [(p.index, p.score, [*p.box[:2], *np.subtract(p.box[2:], p.box[:2])]) for p in model(file)]

    config = export(yolox, recipe="preset:yolox", frame_size="480x640", exact=exact, threshold=0.01) / "nvinfer.txt"
    original, nvinfer = mean_ap(by(unskew.Model(yolox, "preset:yolox", threshold=0.01))), Nvinfer(config)
    assert original > 0.2
    assert mean_ap(lambda file: nvinfer.detect(np.asarray(Image.open(file).convert("RGB")))) == pytest.approx(
        original, abs=0.01
    )
    assert mean_ap(by(unskew.Model(config))) == pytest.approx(original, abs=0.01)
    assert mean_ap(by(unskew.Model(config.with_name("model.onnx")))) == pytest.approx(original, abs=1e-4)


def test_eval_reads_an_export_whose_labels_are_only_numbers(yolox, shared, export):
    config, coco = export(yolox, recipe="preset:yolox") / "nvinfer.txt", shared / "data/coco"
    images = sorted((coco / "images").iterdir())[:4]
    assert unskew.evaluate(config, images=images, annotations=coco / "instances.json").map > 0.1


def test_a_detr_needs_no_label_for_its_last_class(export, tmp_path):
    outputs = {"logits": np.float32([[[0, 9, 0], [0, 0, 9]]]), "pred_boxes": np.full((1, 2, 4), 0.5, np.float32)}
    recipe = replace(unskew.load("preset:caffe", size=64), head=Head("detection", "detr", classes=3))
    folder = export(save_constant_model(tmp_path / "m.onnx", outputs), recipe=recipe, labels=["a", "b"])
    [found] = unskew.Model(folder / "nvinfer.txt")(np.zeros((100, 200, 3), np.uint8))
    assert (found.label, found.box, export.result.verdict) == ("b", pytest.approx((50, 25, 150, 75)), "harmless")


def test_an_old_opset_is_raised(export, tmp_path):
    b = Builder("old", 9)
    scores = Tensor(b.Flatten(b.GlobalAveragePool("image")), (1, 3), "float32")
    onnx.save(b.model([Tensor("image", (1, 3, 8, 8), "float32")], [scores]), tmp_path / "m.onnx")
    folder = export(tmp_path / "m.onnx", recipe="preset:imagenet", frame_size="20x30", exact=True)
    assert Nvinfer(folder / "nvinfer.txt").classify(np.full((20, 30, 3), (0, 255, 0), np.uint8))[0] == 1


def test_boxes_come_back_from_a_centred_letterbox(export, tmp_path):
    rows = np.float32([[[8, 20, 40, 44, 0.9, 1], [0, 0, 0, 0, 0, 0]]])
    model = save_constant_model(tmp_path / "boxes.onnx", {"rows": rows})
    folder = export(model, recipe="preset:ultralytics", labels=["a", "b"], frame_size="64x128")
    [found] = unskew.Model(folder / "nvinfer.txt")(np.zeros((64, 128, 3), np.uint8))
    assert (found.label, found.box) == ("b", pytest.approx((16, 8, 80, 56)))
    assert "cluster-mode=4" in (folder / "nvinfer.txt").read_text()
    assert (folder / "labels.txt").read_bytes() == b"a\nb\n"


@pytest.mark.parametrize("replaced", [False, True])
def test_plugins_stay_unless_they_are_to_be_replaced(shared, export, tmp_path, replaced):
    onnx.save(tao_detector(shared), tmp_path / "tao.onnx")
    labels = list(map(str, range(80)))
    folder = export(tmp_path / "tao.onnx", recipe="preset:yolox", labels=labels, replace_plugins=replaced)
    assert plugins_in(onnx.load(folder / "model.onnx")) == ([] if replaced else ["BatchedNMSDynamic_TRT"])
    assert any("TensorRT 11" in note for note in export.result.notes) != replaced
    assert [finding.kind for finding in export.result.check.findings if not finding.harmless] == ["padding"]


@pytest.mark.parametrize("kind", ["scores", "map", "one"])
def test_a_segmenter_gives_a_class_for_each_pixel_that_it_saw(export, tmp_path, kind):
    b = Builder("segment")
    x, shape, dtype = b.AveragePool("image", kernel_shape=[2, 2], strides=[2, 2]), (None, 3, 8, 8), "float32"
    if kind == "map":
        x, shape, dtype = b.ArgMax(x, axis=1, keepdims=0), (None, 8, 8), "int64"
    elif kind == "one":
        x, shape = b.Sub(b.columns(x, 1, 2, axis=1), b.columns(x, 0, 1, axis=1)), (None, 1, 8, 8)
    onnx.save(b.model([Tensor("image", (None, 3, 16, 16), "float32")], [Tensor(x, shape, dtype)]), tmp_path / "m.onnx")
    labels = ["red", "green"] + ["blue"] * (kind != "one")
    folder = export(tmp_path / "m.onnx", recipe="preset:clip", labels=labels, frame_size="32x64", exact=True)
    frame = np.zeros((32, 64, 3), np.uint8)
    frame[:16, :, 0] = frame[16:, :, 1] = 255
    expected = np.full((32, 64), -1)
    expected[:16, 16:48], expected[16:, 16:48] = 0, 1
    np.testing.assert_array_equal(Nvinfer(folder / "nvinfer.txt").segment(frame), expected)


@pytest.mark.parametrize(
    "after",
    [
        lambda b, x: x,
        lambda b, x: b.Softmax(x, axis=1),
        lambda b, x: b.LogSoftmax(x, axis=1),
        lambda b, x: b.Sigmoid(x),
    ],
)
def test_a_classifier_ends_in_exactly_one_softmax(export, tmp_path, after):
    model = save_colour_classifier(tmp_path / "m.onnx", after=after)
    frame = np.full((20, 30, 3), (90, 140, 20), np.uint8)
    best = unskew.Model(model, "preset:imagenet")(frame)[0]
    folder = export(model, recipe="preset:imagenet")
    assert Nvinfer(folder / "nvinfer.txt").classify(frame) == (best.index, pytest.approx(best.score, abs=1e-5))


def test_a_single_logit_becomes_two_classes(export, tmp_path):
    model = save_constant_model(tmp_path / "m.onnx", {"logit": np.float32([[[-2]]])})
    nvinfer = Nvinfer(export(model, recipe="preset:imagenet") / "nvinfer.txt")
    assert nvinfer.classify(np.zeros((64, 64, 3), np.uint8)) == (0, pytest.approx(0.8808, abs=1e-4))
    assert nvinfer.labels() == [["0", "1"]]


@pytest.mark.parametrize(
    ("shape", "dtype", "values"),
    [
        ((None, 8, 8, 3), "float32", (Colour("BGR"), Normalize((1, 2, 3), (50,)))),
        ((2, 8, 8, 3), "uint8", ()),
        ((None, 3, 8, 8), "float16", (Normalize((100,), (40, 50, 60)),)),
        ((None, 3, 8, 8), "float32", (Colour("GRAY"), Colour("RGB"), Normalize((100,), (50,)))),
    ],
)
def test_any_layout_type_and_colour_is_met(export, tmp_path, shape, dtype, values):
    onnx.save(mean_classifier(shape, dtype), tmp_path / "m.onnx")
    recipe, frame = replace(STRETCH, steps=(*STRETCH.steps, *values)), np.full((8, 8, 3), (90, 140, 20), np.uint8)
    best = unskew.Model(tmp_path / "m.onnx", recipe)(frame)[0]
    [found] = unskew.Model(export(tmp_path / "m.onnx", recipe=recipe, secondary=True) / "nvinfer.txt")(frame)
    assert (found.index, found.score) == (best.index, pytest.approx(best.score, abs=1e-3))
    assert {finding.kind for finding in export.result.check.findings if not finding.harmless} == {"filter"}


def test_values_that_nvinfer_can_do_stay_in_the_config(demo, export):
    text = (export(demo / "model.onnx", recipe=demo / "spec.txt") / "nvinfer.txt").read_text()
    assert "model-color-format=1\nnet-scale-factor=1\noffsets=103.939;116.779;123.68\n" in text
    assert export.result.folded == ()


def test_a_primary_meets_a_centre_crop_on_every_landscape_camera(colours, export):
    model = save_constant_model(colours, {"scores": np.float32([[1, 2]])}, (1, 3, 224, 224))
    config = export(model, recipe="preset:imagenet") / "nvinfer.txt"
    for frame, right in {"480x640": True, "1080x1920": True, "512x512": True, "640x480": False}.items():
        assert bool(unskew.check("preset:imagenet", config, only="geometry", frame_size=frame)) == right


def test_a_secondary_gets_the_geometry_that_measures_best(demo, export):
    """The demo's classes differ in proportion, and its pictures are wide."""
    steps = (*unskew.load("preset:clip", size=48).recipe.steps[:2], *unskew.load(demo / "spec.txt").recipe.steps[1:])
    images = sorted((demo / "images").rglob("*.jpg"))[::3]
    folder = export(demo / "model.onnx", recipe=Recipe(steps), secondary=True, images=images)
    nvinfer = Nvinfer(folder / "nvinfer.txt")
    assert round(nvinfer.width / nvinfer.height) == 2
    assert nvinfer.keys["process-mode"] == "2"
    assert export.result.side_by_side.changed < 0.05
    assert export.result.check.changed == pytest.approx(export.result.side_by_side.changed)


def test_the_test_images_come_with_their_tensors_and_predictions(demo, export):
    folder = export(demo / "model.onnx", recipe=demo / "spec.txt", frame_size="96x128", exact=True)
    nvinfer, lines = Nvinfer(folder / "nvinfer.txt"), (folder / "test/predictions.jsonl").read_text().splitlines()
    assert len(lines) == 2
    for line in map(json.loads, lines):
        frame, [best] = np.asarray(Image.open(folder / line["source"])), line["predictions"]
        np.testing.assert_array_equal(np.load((folder / line["source"]).with_suffix(".npy")), nvinfer.tensor(frame)[0])
        assert nvinfer.classify(frame) == (best["class"], pytest.approx(best["score"], abs=1e-5))


def test_a_config_gives_the_model_and_its_labels(demo, export):
    folder = export(demo / "nvinfer.txt", recipe=demo / "spec.txt")
    assert (folder / "labels.txt").read_bytes() == (demo / "labels.txt").read_bytes()
    assert "model-color-format=1" in (folder / "nvinfer.txt").read_text()


def test_the_folder_can_be_moved(demo, export, tmp_path):
    shutil.move(export(demo / "model.onnx", recipe=demo / "spec.txt", frame_size=96, exact=True), tmp_path / "far")
    assert unskew.check(demo / "spec.txt", tmp_path / "far/nvinfer.txt").verdict == "same"


@pytest.mark.parametrize("labels", [['say "hi"', "it's", "a=b # c"], ["é", "猫", "back\\slash"], ["[b]", "{a}", "1"]])
def test_odd_labels_stay_one_label(colours, export, labels):
    config = export(colours, recipe=STRETCH, labels=labels) / "nvinfer.txt"
    assert Nvinfer(config).labels() == [labels]
    assert unskew.load(config).labels == (tuple(labels),)


@pytest.mark.parametrize("label", ["a;b", "a\nb", "a\r", "", " a"])
def test_labels_that_the_file_cannot_hold_are_refused(colours, export, tmp_path, label):
    with pytest.raises(UnskewError, match="the label of class 1"):
        export(colours, recipe=STRETCH, labels=["x", label, "y"])
    assert list(tmp_path.iterdir()) == [colours]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"exact": True}, "needs the size of the frames"),
        ({"exact": True, "frame_size": "481x640"}, "even --frame-size"),
        ({"secondary": True, "frame_size": "480x640"}, "objects of every size"),
        ({"frame_size": "20000x20000"}, "past the limit"),
        ({"fold": "channels"}, "--fold does not go with --to deepstream"),
        ({"labels": ["a", "b"]}, "3 classes, but there are 2 labels"),
        ({"recipe": "mean=0.5 std=0.5"}, "does not state its geometry"),
        ({"recipe": None}, "does not record its preprocessing"),
    ],
)
def test_what_cannot_be_met_is_refused(colours, export, options, cause):
    with pytest.raises(UnskewError, match=cause):
        export(colours, **{"recipe": STRETCH, **options})


def test_tensorrt_builds_the_graphs(demo, yolox, export, rtx_builds):
    cropping = unskew.load("preset:imagenet", size=48)
    assert rtx_builds(export(demo / "model.onnx", recipe=cropping, frame_size="480x640", exact=True) / "model.onnx")
    assert rtx_builds(export(demo / "model.onnx", name="objects", recipe=cropping, secondary=True) / "model.onnx")
    boxes = export(yolox, name="boxes", recipe="preset:yolox", frame_size="480x640", exact=True)
    assert rtx_builds(boxes / "model.onnx")
