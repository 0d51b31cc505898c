import json
from dataclasses import replace
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import unskew
from unskew.formats.recipe_file import dumps, schema
from unskew.recipe import Exactly, Recipe, Resize, Size, SubtractImage
from unskew.recipe.presets import PRESETS
from unskew.tasks.head import BoxRules, ClassRules, Head

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/recipe.schema.json").read_text())

# Format 1, as first written. It must open, whole, in every later release.
FORMAT_1 = """{
  "unskew": 1,
  "decode": {"exif": "apply", "alpha": "opencv", "depth": "high_byte"},
  "steps": [
    {"op": "resize", "to": {"rule": "fit", "size": [4, 4]}, "filter": "opencv_linear"},
    {"op": "pad", "to": {"rule": "exactly", "size": [4, 4]}, "anchor": "top_left", "fill": [114]},
    {"op": "colour", "order": "BGR"},
    {"op": "normalize", "mean": [1, 2, 3], "std": [2]}
  ],
  "output": {"layout": "HWC", "dtype": "float16"},
  "head": {"task": "detection", "name": "yolox", "iou": 0.5},
  "labels": [["cat", "\u00e9l\u00e9phant"]]
}"""


def test_format_1_opens(write):
    pipeline = unskew.load(write("r.json", FORMAT_1))
    tensor = pipeline(np.full((2, 4, 3), (11, 22, 33), np.uint8))
    assert tensor.dtype == np.float16
    assert tensor[:, 0].tolist() == [[16, 10, 4]] * 2 + [[56.5, 56, 55.5]] * 2
    assert (pipeline.head.iou, pipeline.labels) == (0.5, (("cat", "\u00e9l\u00e9phant"),))
    assert [origin.line for origin in pipeline.origins["geometry"]] == [5, 6]
    jsonschema.validate(json.loads(FORMAT_1), SCHEMA)


def test_the_published_schema_is_current():
    assert schema()["$defs"].keys() == SCHEMA["$defs"].keys()
    for name, definition in schema()["$defs"].items():
        assert definition.get("properties", {}).keys() == SCHEMA["$defs"][name].get("properties", {}).keys()
    assert schema()["properties"].keys() == SCHEMA["properties"].keys()


MEAN_IMAGE = Recipe((Resize(Exactly(Size(2, 2)), "pillow_box"), SubtractImage(Size(2, 2), bytes(range(244, 256)))))


@pytest.mark.parametrize("source", [*(f"preset:{name}" for name in PRESETS), "mean=0.5 std=0.5", MEAN_IMAGE])
def test_round_trip(source, write):
    rules = BoxRules("dbscan", per_class=((2, ClassRules(top_k=3)),))
    pipeline = replace(unskew.load(source), labels=(('a"b', "c;d"),), head=Head("detection", boxes=rules))
    jsonschema.validate(json.loads(dumps(pipeline)), SCHEMA)
    again = unskew.load(write("r.json", "\ufeff" + dumps(pipeline).replace("\n", "\r\n")))
    assert (again, again.unstated) == (pipeline, pipeline.unstated)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"unskew": 1', '"unskew": 2', r"r.json:2: is from a newer unskew"),
        ('"opencv_linear"', '"linear"', r"r.json:5: steps\[0\].filter"),
        ('"anchor"', '"ancor"', r"r.json:6: steps\[1\].ancor: no such field"),
        ('"rule": "fit", ', "", r"r.json:5: steps\[0\].to.*rule"),
        ('"std": [2]', '"std": [0]', r"r.json:8: .*std"),
        ("[1, 2, 3]", "[1, 2]", r"r.json:4: mean has 2 values"),
        ("]]\n}", "", "not valid JSON"),
    ],
)
def test_faults_are_named_with_their_line(old, new, message, write):
    with pytest.raises(unskew.UnskewError, match=message):
        unskew.load(write("r.json", FORMAT_1.replace(old, new)))
