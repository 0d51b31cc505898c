"""The processes that read files for a model on a GPU. They need no GPU themselves."""

import os
import time

import numpy as np
import pytest
from graphs import save_colour_classifier
from PIL import Image
from pixel_oracles import noise

import unskew
from unskew.backends.device import Device
from unskew.data.samples import Sample
from unskew.pixels import workers
from unskew.recipe import Size

pytestmark = pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="worker processes need Linux")


def test_a_worker_changes_no_result_and_may_die(tmp_path, write, monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 1)
    monkeypatch.setattr(workers, "_FEWEST", 1)
    monkeypatch.setattr(workers, "_FILES_BEFORE_STARTING", 1)
    monkeypatch.chdir(tmp_path)
    write("numpy.py", "raise SystemExit")
    paths = [write(f"{side}.png", b"") for side in range(20, 31)]
    for path in paths[1:]:
        Image.fromarray(noise(Size(int(path.stem), 25))).save(path)
    paths = [path.relative_to(tmp_path) for path in paths[::-1]]
    model = unskew.Model(save_colour_classifier(tmp_path / "colour.onnx"), "preset:imagenet", size=8)
    model.predictor.backend.where = Device.parse("cuda")  # only a model on a GPU gets workers

    def results():
        return [(one.predictions, one.size, str(one.error)) for one in model.stream(Sample(p.name, p) for p in paths)]

    expected, pool = results(), model._workers
    assert "the file is empty" in expected[-1][2]
    deadline = time.monotonic() + 120
    while not (made := pool.tensors(paths))[0] and time.monotonic() < deadline:
        time.sleep(0.05)
    np.testing.assert_array_equal([one[0] for one in made[:-1]], model.pipeline.batch(paths[:-1]))
    assert results() == expected

    worker = pool._idle.get()
    worker._process.kill()
    pool._idle.put(worker)
    assert results() == expected
    assert pool._idle.empty()
