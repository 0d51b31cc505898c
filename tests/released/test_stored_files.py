"""What a release wrote opens whole. Each folder here holds files from that release, which must never be rewritten.

predictions.json has that release's own answers for IMAGE.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import unskew
from unskew.formats.recipe_file import dumps

HERE = Path(__file__).parent
IMAGE = np.random.default_rng(0).integers(0, 256, (108, 192, 3), np.uint8) // np.uint8([1, 2, 4])


def stored(pattern):
    files = sorted(path for path in HERE.glob(f"*/{pattern}") if path.name != "predictions.json")
    return pytest.mark.parametrize("path", files, ids=lambda path: f"{path.parent.name}/{path.name}")


def assert_answers(model, path):
    wanted = json.loads(path.with_name("predictions.json").read_text())[path.name]
    found = [one.to_json() for one in unskew.Model(model)(IMAGE)]
    assert found == [{key: pytest.approx(value, abs=1e-5) for key, value in one.items()} for one in wanted]


@stored("*.json")
def test_a_recipe_file_loses_nothing(path):
    assert json.loads(dumps(unskew.load(path))) == json.loads(path.read_bytes())


@stored("*.onnx")
def test_an_exported_model_keeps_its_record_and_its_answers(path):
    [record] = [entry.value for entry in onnx.load(path).metadata_props if entry.key == "unskew"]
    assert json.loads(dumps(unskew.load(path))) == json.loads(record)
    assert_answers(path, path)


@stored("*.safetensors")
def test_a_checkpoint_keeps_its_record_and_its_answers(path, tmp_path):
    pytest.importorskip("timm")
    pytest.importorskip("torch_pruning")
    import torch
    from safetensors import safe_open

    from unskew.train.checkpoint import Checkpoint

    checkpoint = Checkpoint.read(path)
    with safe_open(path, "pt") as file:
        assert json.loads(checkpoint.record.model_dump_json()) == json.loads(file.metadata()["unskew"])
    module = torch.nn.Sequential(checkpoint.network(), torch.nn.Softmax(1)).eval()
    assert_answers(unskew.Model(module, checkpoint.pipeline), path)
    pruned = unskew.prune_model(shutil.copy(path, tmp_path), tmp_path / "pruned.safetensors", minimum=2)
    assert Checkpoint.read(pruned.checkpoint).pipeline == checkpoint.pipeline
