import base64
import html
import io
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import unskew
from unskew.report.blocks import Bar, Chart

ODD = "<b id=odd>&amp;\"caf\u00e9' {{ 7 * 7 }}"

# Run in a page of the test's own, which holds each report in a frame as wide as a phone.
MEASURE = """
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, all = query => [...page.querySelectorAll(query)];
  const along = (part, edge) => {
    const track = part.parentNode.getBoundingClientRect();
    return (part.getBoundingClientRect()[edge] - track.left) / track.width;
  };
  return {
    text: page.body.innerText,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    pictures: all("img").map(image => image.naturalWidth),
    foreign: all("#odd, script, link, [href]:not([href^='#']), [src]:not([src^='data:'])").length,
    bars: all(".track .bar").map(bar => along(bar, "right")),
    marks: all(".track .mark").map(mark => along(mark, "left")),
    background: frame.contentWindow.getComputedStyle(page.body).backgroundColor,
  };
}));
"""


def pictures(page):
    """By their alternative texts."""
    found = re.findall(r'<img src="data:image/jpeg;base64,([^"]+)"[^>]* alt="([^"]*)"', page.read_text("utf-8"))
    return {alt: np.asarray(Image.open(io.BytesIO(base64.b64decode(data))), int) for data, alt in reversed(found)}


@pytest.fixture(scope="module")
def pages(demo, tmp_path_factory):
    """A page of each kind, for files and labels with odd names; and check's result."""
    folder = tmp_path_factory.mktemp("pages")
    images, labels = folder / ODD, [f"{ODD} {name}" for name in sorted(os.listdir(demo / "images"))]  # noqa: PTH208
    for label in labels:
        (images / label).mkdir(parents=True)
        for file in sorted((demo / "images" / label.split()[-1]).iterdir())[:4]:
            shutil.copy(file, images / label / f"{'long' * 40}{file.name}")
    model, spec = demo / "model.onnx", demo / "spec.txt"
    results = {
        "check": unskew.check(spec, "preset:caffe", model=model, images=images, labels=labels, size=48, tolerance=0.1),
        "skew": unskew.check(spec, replace(unskew.load(demo / "nvinfer.txt"), labels=()), images=images, labels=labels),
        "eval": unskew.evaluate(model, images, recipe=demo / "nvinfer.txt", labels=labels),
        "guess": unskew.guess(model, images, labels=labels),
    }
    for name, result in results.items():
        unskew.write_report(result, folder / f"{name}.html", images=images)
    return folder, results


def in_chromium(folder, names, *flags):
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    frames = "".join(
        f'<iframe width="360" srcdoc="{html.escape((folder / f"{name}.html").read_text("utf-8"))}"></iframe>'
        for name in names
    )
    harness = folder / "harness.html"
    harness.write_text(f"<!doctype html><meta charset=utf-8><script>{MEASURE}</script>{frames}", "utf-8")
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    quiet = ["--headless", "--disable-gpu", "--disable-background-networking", f"--user-data-dir={folder / 'profile'}"]
    command = [browser, *quiet, *sandbox, *flags, "--dump-dom", harness.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    return dict(zip(names, json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.S)[1])), strict=True))


def test_in_a_browser_as_narrow_as_a_phone(pages):
    folder, results = pages
    seen = in_chromium(folder, list(results))
    for page in seen.values():
        assert (page["overflow"], page["foreign"]) == (0, 0)
        assert ODD in page["text"]
        assert all(page["pictures"])
    skew, result = seen["skew"], results["skew"]
    assert skew["text"].split()[:3] == ["unskew", "check", "Skew"]
    assert len(skew["pictures"]) == 4 + len(result.examples)
    assert skew["bars"] == pytest.approx([result.changed, *(one.changed for one in result.findings)], abs=0.02)
    assert skew["marks"][0] == pytest.approx(result.tolerance, abs=0.005)
    assert all(words in skew["text"] for words in ("model-color-format=1", *result.not_compared))
    assert "Confusion matrix" in seen["eval"]["text"]
    assert all(one.name in seen["guess"]["text"] for one in results["guess"].values)

    dark = in_chromium(folder, ["skew"], "--blink-settings=preferredColorScheme=0")["skew"]
    light, dark = (int(re.search(r"\d+", page["background"])[0]) for page in (skew, dark))
    assert dark < 50 < 200 < light


def test_the_demo_writes_a_page_and_says_where(cli, demo, tmp_path):
    folder = shutil.copytree(demo, tmp_path / "demo")
    assert str(folder / "report.html") in cli("demo", "-o", folder).err
    assert "maintain-aspect-ratio=0" in (folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize("command", ["eval", "guess"])
def test_a_report_leaves_the_json_alone(cli, demo, tmp_path, command):
    recipe = demo / "spec.txt" if command == "eval" else "resize=stretch"
    page = tmp_path / "new" / "x.html"
    ran = cli(command, demo / "model.onnx", "--recipe", recipe, "--images", demo / "images", "--report", page, "--json")
    assert ran.code == 0
    assert f"{ran.json['images']} images" in page.read_text("utf-8")


def test_a_test_card_stands_in_for_images(cli, tmp_path):
    values, page = "mean=0 scale=1 size=224 resize=stretch filter=pillow_bilinear", tmp_path / "x.html"
    assert cli("check", f"{values} order=rgb", f"{values} order=bgr", "--report", page).code == 1
    found = pictures(page)
    assert np.abs(found["Training"][..., ::-1] - found["Deployment"]).mean() < 2
    assert found["Difference"][90, 20, 0] > 200 > 20 > found["Difference"][40, 112].max()


@pytest.mark.parametrize("deploy", ["preset:keras_tf", "preset:ultralytics", "order=gray", "mean=0.5 std=0.5"])
def test_sides_that_are_hard_to_draw_still_get_a_page(cli, tmp_path, deploy):
    ran = cli("check", "preset:imagenet", deploy, "--report", tmp_path / "x.html")
    assert ran.code == 1
    assert "<h1>Skew</h1>" in (tmp_path / "x.html").read_text("utf-8")


def test_what_no_recipe_explains_is_drawn(tmp_path):
    recipe = unskew.load("preset:caffe", size=128)

    def stamped(path):
        tensor = recipe(path)
        tensor[:, :32, :32] = 100
        return tensor

    unskew.write_report(unskew.check(recipe, stamped), tmp_path / "x.html")
    assert {"What it gives", "Nearest recipe"} <= pictures(tmp_path / "x.html").keys()


def test_a_detector(cli, shared, tmp_path):
    coco, model = shared / "data/coco", shared / "data/models/yolox_nano.onnx"
    images = [part for file in sorted(coco.glob("images/*"))[:4] for part in ("--images", file)]
    given = [*images, "--annotations", coco / "instances.json", "--report", tmp_path / "x.html"]
    cli("check", "preset:yolox", "preset:caffe", "--size", "416", "--model", model, *given)
    assert re.search(r"\d+ box(es)? changed", (tmp_path / "x.html").read_text("utf-8"))
    result = cli("eval", model, "--recipe", "preset:yolox", *given, "--json").json
    assert f"<h1>mAP {result['map']:.3f}</h1>" in (tmp_path / "x.html").read_text("utf-8")


def test_a_file_name_that_is_not_unicode(tmp_path):
    result = replace(unskew.check("preset:caffe", "preset:caffe"), unreadable=("caf\udce9.jpg: is empty",))
    unskew.write_report(result, tmp_path / "x.html")
    assert "caf\ufffd.jpg" in (tmp_path / "x.html").read_text("utf-8")


def test_an_input_is_never_taken_for_the_page(cli, write):
    config = write("config.txt", "[property]\n")
    ran = cli("check", "preset:caffe", config, "--report", config)
    assert (ran.code, config.read_text()) == (2, "[property]\n")
    assert "x.html" in ran.err


@given(st.lists(st.integers(-1000, 10**6).map(lambda n: n / 10**4), min_size=1, max_size=5))
def test_every_bar_fits_its_axis(values):
    chart = Chart([Bar("", value, "") for value in values], mark=0.02)
    assert all(0 <= chart.at(value) <= 100 for value in (*values, 0.02))
    assert 2 <= len(chart.ticks) <= 6
