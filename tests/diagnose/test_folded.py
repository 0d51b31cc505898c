"""`check` on a model that does part of its preprocessing for itself."""

import shutil
from dataclasses import replace

import pytest

import unskew
from unskew.formats.recipe_file import dumps


@pytest.fixture(scope="module")
def train(demo):
    letterbox = unskew.load("preset:ultralytics", size=48).recipe
    return replace(letterbox, steps=(*letterbox.steps[:2], *unskew.load(demo / "spec.txt").recipe.steps[1:]))


@pytest.fixture(scope="module")
def exported(demo, train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exact")
    unskew.export_model(demo / "model.onnx", "deepstream", folder, recipe=train, frame_size="108x192", exact=True)
    return folder


@pytest.fixture
def config(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "copy") / "nvinfer.txt"


def faults(result):
    return [finding.kind for finding in result.findings if not finding.harmless]


def test_an_exact_export_is_the_same_on_its_frames(demo, train, config):
    for mine in (train, config.with_name("model.onnx")):
        result = unskew.check(mine, config, images=demo / "images/red_oval")
        assert (result.verdict, result.changed) == ("same", 0)
    assert any("not 108x192" in words for words in result.not_compared)


def test_a_saved_recipe_file_keeps_what_was_folded(train, exported, write):
    saved = write("recipe.json", dumps(unskew.load(exported / "model.onnx")))
    assert unskew.load(saved).training == train
    assert unskew.check(train, saved).verdict == "same"


@pytest.mark.parametrize(("frame", "verdict"), [("480x640", "skew"), ("1080x1920", "unknown"), ("108x192", "same")])
def test_other_frames_fall_outside_it(train, config, frame, verdict):
    assert unskew.check(train, config, frame_size=frame).verdict == verdict


def test_images_of_other_sizes_never_pass_for_agreeing(train, config, photos):
    result = unskew.check(train, config, images=photos[:4])
    assert (result.verdict, result.unreadable) == ("skew", ())
    assert result.findings[0].code == "export.other-frame-size"


def test_doing_the_folded_part_again_is_found_and_measured(demo, train, config):
    config.write_text(config.read_text().replace("model-color-format=0", "model-color-format=1"))
    result = unskew.check(train, config, images=demo / "images/red_oval")
    assert (faults(result), result.findings[0].lines) == (["channels"], ("model-color-format=0",))
    assert result.changed > 0.9


def test_an_export_for_another_recipe_is_found(demo, config):
    result = unskew.check(demo / "spec.txt", config, images=demo / "images/red_oval")
    assert result.verdict == "skew"
    assert result.findings[0].code == "export.other-recipe"


def test_a_muxer_of_another_size_is_found(train, config):
    app = config.with_name("app.txt")
    app.write_text("[streammux]\nwidth=1920\nheight=1080\n[primary-gie]\nenable=1\nconfig-file=nvinfer.txt\n")
    assert not unskew.check(train, app)
    app.write_text(app.read_text().replace("1920", "192").replace("1080", "108"))
    assert unskew.check(train, app).verdict == "same"
