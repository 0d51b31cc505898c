"""A measurement calls the function itself, so its total is true even where no recipe is."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

import unskew

pytestmark = pytest.mark.usefixtures("small_probes")


@pytest.fixture(scope="module")
def trained(demo):
    return unskew.load(demo / "spec.txt")


def measured(demo, deploy, **options):
    return unskew.check(demo / "spec.txt", deploy, model=demo / "model.onnx", images=demo / "images", **options)


def test_an_unexplained_but_harmless_function(demo, trained):
    def sharpened(path):
        return trained(Image.open(path).convert("RGB").resize((48, 48), Image.BILINEAR).filter(ImageFilter.DETAIL))

    pipeline = unskew.load(sharpened)
    assert unskew.check(trained, pipeline).verdict == "unknown"
    result = measured(demo, pipeline)
    assert (result.verdict, [finding.verdict for finding in result.findings]) == ("harmless", ["harmless"])


def test_an_unexplained_and_harmful_function(demo, trained):
    def masked(path):
        tensor = trained(path)
        tensor[:, 8:40, 8:40] = 0
        return tensor

    result = measured(demo, masked)
    assert result.verdict == "skew"
    assert result.changed > 0.3


def test_a_loader_that_fails_on_grey_files_is_a_finding_and_the_rest_is_measured(demo, trained, tmp_path):
    for at, file in enumerate(sorted((demo / "images").rglob("*.*"))[:12]):
        Image.open(file).convert("L" if at < 2 else "RGB").save(tmp_path / f"{at}.png")

    def no_convert(path):
        return trained(np.asarray(Image.open(path))[:, :, :3])

    result = unskew.check(trained, no_convert, model=demo / "model.onnx", images=tmp_path)
    (finding,) = [one for one in result.findings if not one.harmless]
    assert (result.exit_code, result.images, result.changed, finding.kind) == (1, 10, 0, "decode")
    assert finding.code == "function.fails"
    assert 'convert("RGB")' in finding.fix


def test_a_training_function_in_another_layout_runs_the_model(demo, trained):
    model = unskew.Model(demo / "model.onnx", lambda path: np.moveaxis(trained(path), 0, 2))
    image = next((demo / "images").rglob("*.*"))
    assert model(image)[0].score == unskew.Model(demo / "model.onnx", trained)(image)[0].score


def test_only_leaves_the_function_out(demo, trained):
    result = measured(demo, lambda path: trained(path)[::-1].copy(), only="geometry")
    assert (result.verdict, result.changed) == ("same", 0)


def test_show_draws_the_residual(cli, write, tmp_path):
    text = "from PIL import ImageFilter\ndef f(image): return image.resize((40, 24)).filter(ImageFilter.BLUR)"
    assert cli("show", f"{write('infer.py', text)}:f", "-o", tmp_path / "x.png").code == 0
    sheet = np.asarray(Image.open(tmp_path / "x.png"))
    assert sheet.shape == (24, 136, 3)
    assert sheet[:, -40:].any()
