"""An output replaces only an earlier output, and a failure is never taken for a skew."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np
import pytest
from toy_media import picture, video

from unskew.cli import app

MODEL = ("demo/model.onnx", "--recipe", "demo/spec.txt")


@pytest.fixture(autouse=True)
def folder(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo, "demo", ignore=shutil.ignore_patterns("images"))
    picture(Path("in/a.png"))
    video(Path("in.mp4"), [np.full((32, 32, 3), 99, np.uint8)] * 3)


@pytest.mark.parametrize(
    ("command", "output"),
    [
        *((("run", *MODEL, "in", "-o"), f"x.{suffix}") for suffix in ("txt", "jsonl", "csv", "jpg", "png", "webp")),
        (("run", *MODEL, "in", "--format", "json", "-o"), "x.json"),
        *((("run", *MODEL, "in.mp4", "-o"), f"x.{suffix}") for suffix in ("mp4", "mkv")),
        *((("show", "demo/spec.txt", "in/a.png", "-o"), f"x.{suffix}") for suffix in ("json", "png")),
        *((("prep", "demo/spec.txt", "in", "-o"), f"x.{suffix}") for suffix in ("npy", "bin")),
        (("check", "demo/spec.txt", "demo/spec.txt", "--report"), "x.html"),
    ],
)
def test_only_an_earlier_output_is_replaced_without_force(cli, command, output):
    path = Path(output)
    if path.suffix == ".npy":
        np.save(path, np.zeros((1, 3, 48, 48), np.float32))
    elif path.suffix in (".jpg", ".png", ".webp"):
        picture(path)
    else:
        path.write_text('{"my own": "work"}\n')
    path.chmod(0o600)
    before = path.read_bytes()
    ran = cli(*command, output)
    assert (ran.code, path.read_bytes(), "--force" in ran.err) == (2, before, True)
    assert [cli(*command, output, *force).code for force in (["--force"], [])] == [0, 0]
    assert (path.read_bytes() != before, path.stat().st_mode & 0o777) == (True, 0o600)


def test_a_folder_of_originals_is_kept(cli):
    before = picture(Path("originals/a.png"), "blue").read_bytes()
    assert cli("run", *MODEL, "in", "-o", "originals").code == 2
    assert Path("originals/a.png").read_bytes() == before
    assert cli("run", *MODEL, "in/a.png", "-o", "in/a.png", "--force").code == 2


@pytest.mark.parametrize("failure", [EOFError(), SystemExit(1), SystemExit("no device"), ZeroDivisionError()])
def test_an_internal_failure_never_exits_1(cli, monkeypatch, failure):
    def fail():
        raise failure

    monkeypatch.setattr(app, "registered_commands", [])
    app.command()(fail)
    assert cli("fail").code == 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_sigterm_leaves_a_video_that_plays():
    video(
        Path("long.mp4"), [np.random.default_rng(at).integers(0, 256, (96, 96, 3), np.uint8) for at in range(2)] * 1500
    )
    with subprocess.Popen([sys.executable, "-m", "unskew", "run", *MODEL, "long.mp4", "-o", "x.mp4"]) as process:
        while process.poll() is None and not (Path("x.mp4").exists() and Path("x.mp4").stat().st_size):
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    with av.open("x.mp4") as container:
        assert (process.returncode, next(container.decode(video=0)).width) == (130, 96)


def test_a_damaged_kernel_cache_is_rebuilt(tmp_path):
    Path("k.py").write_text("from unskew.pixels.simd import kernel\nprint(kernel(lambda x: x + 1)(1))")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for damaged in ("*.nbc", "*.nbi", "nothing"):
        ran = subprocess.run([sys.executable, "k.py"], env=environment, capture_output=True, text=True, check=True)
        files = list(Path("cache").rglob("*.nb?"))
        assert (ran.stdout, len(files), all(file.stat().st_size for file in files)) == ("2\n", 2, True)
        for file in Path("cache").rglob(damaged):
            file.write_bytes(b"")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("m.rknn", b"RKNN\0\0", "Rockchip"),
        ("m.pt", b"\x80\x02}q", "pickle"),
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\n", "git lfs pull"),
    ],
)
def test_a_known_but_unusable_file_is_named(cli, write, name, content, words):
    write(name, content)
    for command in (("run", name, "in", "--recipe", "demo/spec.txt"), ("check", "demo/spec.txt", name), ("show", name)):
        ran = cli(*command)
        assert (ran.code, words in ran.err) == (2, True)
