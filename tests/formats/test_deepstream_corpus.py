"""Real configs. Their expected values are model-labelled."""

import json
import random

import pytest

from unskew.errors import UnskewError
from unskew.formats.deepstream import read, recognises
from unskew.formats.pipeline import Options
from unskew.formats.syntax.document import Document
from unskew.recipe import Pad, Size
from unskew.recipe.facets import facets_of, fixed_size

TASKS = {"detection": "detector", "classification": "classifier", "text": "classifier", None: "preprocess"}


def load(path):
    return read(Document.read(path), Options())


def alarms(pipeline):
    own = [finding.summary for finding in pipeline.findings if not finding.harmless]
    return own + [summary for child in pipeline.deepstream.secondaries for summary in alarms(child)]


def anchor(recipe):
    return next((step.anchor for step in recipe.steps if isinstance(step, Pad)), None)


@pytest.fixture(scope="module")
def configs(shared):
    folder = shared / "corpus/deepstream"
    return {folder / name: want for name, want in json.loads((folder / "expected.json").read_text())["configs"].items()}


def test_models_read_to_their_expected_values(configs):
    for path, want in configs.items():
        if want["kind"] == "pipeline":
            continue
        pipeline = load(path)
        recipe, head, facets = pipeline.recipe, pipeline.head, facets_of(pipeline.recipe)
        known_mean = "normalization" not in pipeline.unstated
        got = {
            "kind": TASKS.get(head.task, head.task),
            "process_mode": "object" if pipeline.deepstream.trigger else "frame",
            "input_hw": None if recipe.is_open else list(fixed_size(recipe)),
            "layout": None if "layout" in pipeline.unstated else f"N{recipe.output.layout}",
            "channel_order": recipe.order,
            "mean": pytest.approx(list(facets.in_order(facets.mean))) if known_mean else None,
            "scale": pytest.approx(facets.scale[0]),
            "pad_position": {"centre": "center", "top_left": "bottom_right", None: None}[anchor(recipe)],
            "filter": facets.resizes[0].filter.removeprefix("deepstream_"),
            "filter_stated": pipeline.origins["filter"][0].kind == "file",
        }
        assert got == {key: want[key] for key in got}, path
        assert head.parser == want.get("parser", head.parser and "built-in"), path
        if clustering := want.get("clustering"):
            effective = (head.boxes.clustering, head.iou, head.boxes.default.top_k)
            assert effective == (clustering["effective"], clustering["iou"], clustering["topk"]), path
        assert alarms(pipeline) == [], path


def test_applications_read_to_their_expected_values(configs):
    for path, want in configs.items():
        if want["kind"] != "pipeline":
            continue
        pipeline = load(path)
        assert [step.to.size for step in pipeline.deepstream.muxer] == [Size(*want["muxer_hw"])]
        assert (
            pipeline.recipe.steps
            == pipeline.deepstream.muxer + load(path.parent / want["primary"]["config"]).recipe.steps
        )
        assert pipeline.deepstream.unique_id == want["primary"]["id"]
        for child, wanted in zip(pipeline.deepstream.secondaries, want["secondaries"], strict=True):
            assert (child.deepstream.unique_id, child.deepstream.trigger.parent) == (
                wanted["id"],
                wanted["operate_on_gie_id"],
            )
            assert list(child.deepstream.trigger.classes) == wanted["operate_on_class_ids"]
            assert child.recipe == load(path.parent / wanted["config"]).recipe
        assert alarms(pipeline) == []


def test_label_files(shared, write):
    folder = shared / "corpus/deepstream"
    for name, want in json.loads((folder / "expected.json").read_text())["labels"].items():
        kind = f"network-type={int(want['use'] == 'classifier')}\nnum-detected-classes={want['classes'][0]}"
        pipeline = load(write("a.txt", f"[property]\n{kind}\nlabelfile-path={folder / name}"))
        assert ([len(row) for row in pipeline.labels], pipeline.labels[0][0]) == (want["classes"], want["first"])
        assert alarms(pipeline) == []


def test_the_configs_that_tao_ships(shared):
    folder = shared / "corpus/tao"
    for name, want in json.loads((folder / "expected.json").read_text())["files"].items():
        assert recognises(Document.read(folder / name)) == name.startswith("nvinfer_"), name
        if name.startswith("nvinfer_"):
            pipeline = load(folder / name)
            recipe, facets = pipeline.recipe, facets_of(pipeline.recipe)
            assert (fixed_size(recipe) or (None, None)) == (want["height"], want["width"])
            assert (recipe.order, f"N{recipe.output.layout}") == (want["channel_order"], want.get("layout", "NCHW"))
            assert facets.in_order(facets.mean) + facets.scale == pytest.approx(want["mean"] + want["scale"])
            assert anchor(recipe) == {"stretch": None, "letterbox_top_left": "top_left"}[want["resize_mode"]]
            # That one file declares BGR and lists its means in RGB order.
            assert len(alarms(pipeline)) == (name == "nvinfer_dino_retail.txt"), name


def test_a_damaged_config_gives_a_pipeline_or_a_clean_error(configs):
    rng = random.Random(0)
    pieces = [
        "",
        "\n",
        ";",
        "-1",
        "0",
        "1e999",
        "9" * 30,
        "[",
        "]",
        "{",
        "}",
        ":",
        "=",
        "#",
        "\\",
        " ",
        "é",
        "nan",
        "/",
    ]
    outcomes = set()
    for path in configs:
        clean = "\n".join(line for line in path.read_text().splitlines() if not line.startswith("#"))
        for _ in range(25):
            text = clean
            for _ in range(rng.randint(1, 3)):
                values = [at + 1 for at, letter in enumerate(text) if letter in "=:"]
                at = rng.choice(values) if rng.random() < 0.5 else rng.randrange(len(text))
                text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 1, 2, 30]) :]
            try:
                outcomes.add(read(Document(path, text.encode()), Options()).role)
            except UnskewError as error:
                outcomes.add("error" if error.file else text)
    assert outcomes == {"deployment", "error"}
