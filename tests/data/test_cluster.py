"""A real Ray cluster of two workers, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import toy_media
from toy_media import RECIPE, noise, picture, video

import unskew
from unskew.backends.ort import OnnxBackend
from unskew.data.cluster import on_ray, spread
from unskew.data.samples import Sample
from unskew.errors import UnskewError
from unskew.measure.activations import histograms

os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # read on import: it keeps Ray to loopback on any system
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
ray = pytest.importorskip("ray")

_HEAD = """
import sys, ray
print(ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=10**8,
               _temp_dir=sys.argv[1]).address_info["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
"""


@pytest.fixture(scope="module")
def address():
    """Started in another folder, so that workers cannot open the tests' relative paths."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, pytest.MonkeyPatch.context() as patch:
        # Without this file the head asks the clouds' metadata servers where it runs, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        patch.setenv("HOME", home)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", _HEAD, home], cwd=home, **pipes) as head:
            address = head.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield address


@pytest.fixture(scope="module")
def joined(address):
    """One connection for all tests, since each new one starts new workers. `auto` then means this one."""
    with on_ray(address):
        pass
    assert not ray.is_initialized()
    ray.init(address, log_to_driver=False)
    yield "auto"
    ray.shutdown()


@pytest.fixture
def folder(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "demo"))
    first = min(Path("images").iterdir())
    (first / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    (first / "gone.jpg").symlink_to("nowhere")
    toy_media.colour_detector(Path("detector.onnx"))


def test_run_and_eval_give_what_they_give_locally(joined, folder, cli):
    model = ("model.onnx", "--recipe", "spec.txt", "--json")
    video(Path("clip.mp4"), noise(11))
    for command in (("run", *model, "images", "clip.mp4"), ("eval", *model, "--images", "images")):
        local = cli(*command)
        assert (local.code, "cut.jpg" in local.err, "gone.jpg" in local.err) == (2, True, True)
        assert cli(*command, "--ray", joined) == local


def test_boxes_are_drawn_on_the_pictures_here(joined, folder, cli):
    command = ("run", "detector.onnx", picture(Path("a.png")), "--recipe", RECIPE, "--size", "32x32", "-o")
    assert cli(*command, "here.png").code == cli(*command, "there.png", "--ray", joined).code == 0
    assert Path("here.png").read_bytes() == Path("there.png").read_bytes()


def test_check_gives_what_it_gives_locally(joined, folder, cli):
    command = ("check", "spec.txt", "nvinfer.txt", "--model", "model.onnx", "--images", "images", "--json")
    local = cli(*command)
    assert local.json["changed"] > 0
    assert cli(*command, "--ray", joined) == local


def test_histograms_equal_the_local_ones(joined, folder):
    model, random = onnx.load("detector.onnx"), np.random.default_rng(0)
    tensors = [node.output[0] for node in model.graph.node]
    feeds = [(str(at), {"x": random.normal(0, 2**at, (1, 3, 32, 32)).astype(np.float32)}) for at in range(20)]
    local = histograms(model, OnnxBackend(model, "toy"), tensors, feeds)
    with on_ray(joined):
        remote = histograms(model, OnnxBackend(model, "toy"), tensors, feeds)
    assert list(remote) == list(local) != []
    for tensor, one in local.items():
        assert (remote[tensor].peak, remote[tensor].counts.tolist()) == (one.peak, one.counts.tolist())


def test_a_killed_workers_part_is_done_again(joined, folder, tmp_path):
    model, mark = unskew.Model("model.onnx", "spec.txt"), tmp_path / "killed"
    samples = [Sample(str(file), file) for file in sorted(Path("images").glob("*/*"))[-40:]]
    fatal = samples[20].name

    def work(part):
        for result in model.stream(part):
            if result.sample.name == fatal and not mark.exists():
                mark.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            yield result.to_json()

    with on_ray(joined):
        remote = list(spread(work, samples, 8))
    assert mark.exists()
    assert remote == list(work(samples))


def test_only_a_few_parts_are_in_flight(joined):
    numbers = iter(range(1000))
    with on_ray(joined):
        assert next(spread(list, numbers, 10)) == 0
    assert next(numbers) == 50


def test_a_workers_error_is_a_message(joined):
    def refuse(part):
        raise UnskewError("gives NaN.", "m.onnx")

    with on_ray(joined):
        with pytest.raises(UnskewError, match=r"^m\.onnx: gives NaN\.$"):
            list(spread(refuse, [1], 1))
        with pytest.raises(UnskewError, match="worker failed: division by zero"):
            list(spread(lambda part: [1 / 0], [1], 1))
        with pytest.raises(UnskewError, match="has no GPU"):
            list(spread(list, [1], 1, gpu=True))


def test_keys_encrypted_models_and_code_stay_here(folder, write):
    config = Path("nvinfer.txt").read_text().replace("[property]", "[property]\ntlt-model-key=s3cret")
    Path("keyed.txt").write_text(config)
    model = unskew.Model("keyed.txt", model="model.onnx")
    assert model.pipeline.deepstream.key == "s3cret"
    assert b"s3cret" not in ray.cloudpickle.dumps(model)

    model.predictor.backend.name = str(write("a.etlt", bytes(4) + b"x" * 40))
    for holder in (model, OnnxBackend(onnx.load("detector.onnx"), model.predictor.backend.name)):
        with pytest.raises(UnskewError, match="is encrypted"):
            ray.cloudpickle.dumps(holder)
    model.predictor.pipeline = replace(model.pipeline, function=np.asarray)
    with pytest.raises(UnskewError, match="is code"):
        ray.cloudpickle.dumps(model)


def test_a_wrong_address_is_refused_and_starts_nothing():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # ours, and not listening
        for address in ("local", "", "127.0.0.1:port", f"127.0.0.1:{unused.getsockname()[1]}"):
            with pytest.raises(UnskewError, match="cannot join"), on_ray(address):
                pass
