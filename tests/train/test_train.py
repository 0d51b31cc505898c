"""Whole runs, at 32x32 and on drawn images."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import unskew

pytestmark = pytest.mark.usefixtures("torch")

MEAN = " ".join(f"image_mean {{ key: '{key}' value: 100 }}" for key in "rgb")
NVINFER = (
    "[property]\nnet-scale-factor=1\ninfer-dims=3;32;32\nnetwork-type=1\nprocess-mode=2\nmaintain-aspect-ratio=1\n"
)


def fit(job, torch):
    """A run without its export, which takes longer than these epochs."""
    from unskew.train.distributed import ProcessGroup
    from unskew.train.loop import Trainer

    return Trainer(job, ProcessGroup(torch.device("cpu"))).epochs()


def test_case_1_darknet_53_in_torch_mode_with_mixup(torch, spec, prepared):
    path = spec(arch="darknet", layers=53, mode="torch", batch=25, train=f"mixup_alpha: 0.2 {MEAN}")
    job = prepared(path)
    before = job.network.stem.conv1.conv.weight.clone()
    [record] = fit(job, torch)
    assert "image_mean is ignored" in job.notes[0]
    assert (record.architecture, record.epochs[0].images) == ("darknet53", 25)
    assert not torch.equal(job.network.stem.conv1.conv.weight, before)


@pytest.mark.parametrize("mode", ["caffe", "torch", "tf"])
def test_case_3_train_prune_retrain_and_evaluate(torch, cli, spec, prepared, drawn, tmp_path, mode):
    """With ResNet-10 for the case's ResNet-18."""
    path = spec(arch="resnet", layers=10, mode=mode, epochs=4, batch=20, model="batch_norm_config { momentum: 0.5 }")
    job = prepared(path, data=drawn)
    *_, first = fit(job, torch)
    assert first.validation.top1 >= 0.9

    pruned = cli("prune", job.checkpoint, "-o", tmp_path / "pruned.safetensors", "--ratio", 0.5, "--json").json
    assert 0.4 < pruned["after"]["parameters"] / pruned["before"]["parameters"] <= 0.5
    assert pruned["after"]["multiply_adds"] < pruned["before"]["multiply_adds"]

    again = ["-o", tmp_path / "again", "--pretrained", pruned["checkpoint"], "--report", tmp_path / "train.html"]
    retrained = cli("train", path, "--data", drawn, "--device", "cpu", *again, "--json").json
    assert retrained["validation"]["top1"] >= first.validation.top1 - 0.02
    assert (tmp_path / "train.html").read_text().count("<polyline") == 4

    evaluated = cli("eval", retrained["model"], "--images", drawn / "val", "--json").json
    assert evaluated["confusion"] == retrained["validation"]["confusion"]
    assert evaluated["classes"] == retrained["validation"]["classes"]
    assert unskew.load(retrained["model"]).recipe == unskew.load(path).recipe


def test_two_torchrun_processes_see_each_image_once(spec, few, tmp_path):
    torchrun = ["torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    train = ["unskew", "train", spec(batch=4), "-o", tmp_path / "run", "--data", few, "--device", "cpu", "--json"]
    ran = subprocess.run([sys.executable, "-m", *torchrun, "-m", *train], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    result = json.loads(ran.stdout)
    assert result["epochs"][0]["images"] == 25
    assert [one["images"] for one in result["validation"]["classes"]] == [1] * 5
    evaluated = unskew.evaluate(result["model"], few / "val")
    assert [vars(cell) for cell in evaluated.confusion] == result["validation"]["confusion"]


KILLED = """
import os, signal, sys, torch, unskew
from torch.optim.optimizer import register_optimizer_step_post_hook
torch.set_num_threads(1)
steps = iter(range(1, 100))
register_optimizer_step_post_hook(lambda *_: next(steps) == 5 and os.kill(os.getpid(), signal.SIGKILL))
unskew.train_model(sys.argv[1], sys.argv[2], data=sys.argv[3], device="cpu")
"""


def test_a_run_killed_mid_epoch_resumes_to_the_same_weights(torch, spec, prepared, few, tmp_path):
    path = spec(epochs=2, model="dropout: 0.2", optimizer="adam { beta_1: 0.9 beta_2: 0.99 }", train="mixup_alpha: 1")
    assert subprocess.run([sys.executable, "-c", KILLED, path, tmp_path / "run", few]).returncode == -9
    with pytest.raises(unskew.UnskewError, match="Give --resume"):
        prepared(path)
    with pytest.raises(unskew.UnskewError, match="preprocessing and optimizer changed"):
        prepared(spec("other.txt", mode="tf"), resume=True)

    resumed, whole = prepared(path, resume=True), prepared(path, folder=tmp_path / "whole")
    assert [len(record.epochs) for job in (resumed, whole) for record in fit(job, torch)] == [2, 1, 2]
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict(), atol=0, rtol=0)
    assert prepared(path, force=True).record.epochs == ()


def test_a_tf2_spec_with_16_bit_images(torch, write, prepared, few):
    for path in list(few.rglob("*.jpg")):
        Image.fromarray(np.asarray(Image.open(path).convert("L"), np.uint16) * 257).save(path.with_suffix(".png"))
        path.unlink()
    text = (
        "dataset:\n  train_dataset_path: data/train\n  val_dataset_path: data/val\n  preprocess_mode: torch\n"
        "train:\n  num_epochs: 1\n  optim_config: {optimizer: rmsprop}\n  reg_config: {type: L1}\n"
        "model: {backbone: mobilenet_v2, input_width: 40, input_height: 32, input_channels: 1, input_image_depth: 16}"
    )
    [record] = fit(prepared(write("spec.yaml", text), data=None), torch)
    assert (record.architecture, record.optimizer, record.validation.images) == ("mobilenetv2_100", "rmsprop", 5)


def test_a_deployments_geometry_replaces_the_specs(torch, spec, prepared, write):
    from unskew.train.batches import Batches, Order

    config = write("sgie.txt", NVINFER)
    job = prepared(spec(), recipe=config)
    differing = {finding.kind for finding in unskew.check(job.pipeline, config).findings}
    assert differing & {"geometry", "filter", "padding", "normalization"} == {"normalization"}
    assert any("The values stay the spec's" in note for note in job.notes)
    pixels, _, _ = Batches(job.images.train, job.training, job.facets)[Order(0, 0, [0, 1, 2])]
    np.testing.assert_array_equal(pixels, unskew.load(config).batch([one.image for one in job.images.train[:3]]))


def test_taos_weights_are_named_and_nothing_untrained_is_frozen(spec, prepared):
    job = prepared(spec(model="freeze_blocks: 0", train='pretrained_model_path: "/workspace/resnet_18.hdf5"'))
    assert any("resnet_18.hdf5 cannot be read" in note for note in job.notes)
    assert any("freeze_blocks and freeze_bn have no effect" in note for note in job.notes)
    assert all(parameter.requires_grad for parameter in job.network.parameters())


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-200])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: (data / "train/cats").mkdir(), "no image in the class folder 'cats'"),
        (lambda data: cut_short(data / "train/red/3.jpg"), "red/3.jpg: the image is truncated"),
        (lambda data: (data / "val/red").rename(data / "val/Red"), "'Red' is only in"),
        (lambda data: shutil.rmtree(data / "val"), "val: no such folder. Give --data"),
    ],
)
def test_faulty_data_is_named_before_the_first_step(cli, spec, few, tmp_path, spoil, message):
    spoil(few)
    ran = cli("train", spec(), "-o", tmp_path / "run", "--data", few)
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err
    assert not (tmp_path / "run").exists()


def test_a_loss_that_explodes_stops_every_process_with_one_message(cli, spec, few, tmp_path):
    path = spec(schedule="cosine { learning_rate: 1e30 }")
    ran = cli("train", path, "-o", tmp_path / "run", "--data", few, "--gpus", 2, "--device", "cpu", "--use_amp")
    assert ran.code == 2
    assert "error: the loss stopped being a number in epoch 1. Lower learning_rate." in ran.err
    assert "Traceback" not in ran.err
    assert not (tmp_path / "run").exists()
