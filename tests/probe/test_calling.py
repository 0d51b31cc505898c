"""Scripts as people write them: only what is needed runs, nothing stays patched, and failures are theirs."""

import argparse
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import unskew
from unskew import UnskewError
from unskew.probe import runner
from unskew.recipe.facets import facets_of, fixed_size

pytestmark = pytest.mark.usefixtures("small_probes")

HEAD = "import io, sys\nimport numpy as np\nfrom PIL import Image\n"
BODY = "np.float32(image.convert('RGB').resize((40, 24)))"


@pytest.fixture
def script(write):
    def script(text, name="f", file="infer.py"):
        return f"{write(file, HEAD + textwrap.dedent(text).replace('BODY', BODY))}:{name}"

    return script


@pytest.mark.parametrize(
    "text",
    [
        "def f(path):\n image = Image.open(path.resolve()); return BODY",
        "def f(data):\n image = Image.open(io.BytesIO(data)); return {'size': image.size, 'x': BODY[None]}",
        "def f(image):\n return np.asarray(image), BODY, 0.5",
        "def f(images):\n return np.stack([BODY for image in images])",
        "def f(*args, **data):\n image = Image.fromarray(data['image']); return {'image': BODY}",
        "def f(out, unused, path):\n image = Image.open(path); out[:] = BODY.ravel()",
        "def f(path, *, out):\n image = Image.open(path); out[:2880] = BODY.ravel()",
        "def f(path, out):\n image = Image.open(path); out.reshape(24, 40, 3)[...] = BODY",
        "class f:\n def __call__(self, image): return BODY",
        "def f(train=False):\n return lambda image: BODY",
        "def f(image, device):\n return {'instances': [BODY.tolist()]} if device == 'cpu' else None",
        "def f(image):\n return np.repeat(BODY[None], 4, axis=0)",
    ],
)
def test_ways_of_calling(script, text):
    pipeline = unskew.load(script(text))
    assert (fixed_size(pipeline.recipe), pipeline.recipe.output.layout, pipeline.findings) == ((24, 40), "HWC", ())
    image = Image.effect_noise((90, 70), 60).convert("RGB")
    assert np.array_equal(pipeline(image), np.float32(image.resize((40, 24))))
    assert pipeline.batch([image, np.asarray(image)]).shape == (2, 24, 40, 3)


@pytest.mark.parametrize(
    "text",
    [
        "class Net:\n def __init__(self, engine): raise OSError\n def pre(self, image): return BODY",
        "class Net:\n def __init__(self, k=1): self.k = k\n def pre(self, image): return BODY * self.k",
        "class Net:\n @staticmethod\n def pre(image): return BODY",
        "Net = {'train': None, 'pre': lambda image: BODY}",
    ],
)
def test_methods_and_entries(script, text):
    assert fixed_size(unskew.load(script(text, "Net.pre")).recipe) == (24, 40)


ENGINE = """
    class Net:
        def __init__(self, path, mean=(1, 2, 3)):
            self.log = open(__file__ + '.log', 'w')
            self.engine = open(path)
            self.mean = np.float32(mean)
            self.input_h, self.input_w = self.engine.shape
        def pre(self, image):
            return np.float32(image.resize((self.input_w, self.input_h))) - self.mean
    """


def test_a_constructor_that_loads_an_engine_gives_its_plain_settings(script, tmp_path):
    pipeline = unskew.load(script(ENGINE, "Net.pre"), size="24x40")
    assert (fixed_size(pipeline.recipe), facets_of(pipeline.recipe).mean) == ((24, 40), (1, 2, 3))
    assert any("constructor of Net" in caveat for caveat in pipeline.caveats)
    assert not list(tmp_path.glob("*.log"))
    changed_later = ENGINE + "    def setup(self): self.mean = 128"
    with pytest.raises(UnskewError, match="no attribute 'mean'"):
        unskew.load(script(changed_later, "Net.pre"), size="24x40")


@pytest.mark.parametrize(
    ("arguments", "resize", "size"),
    [("w, h", "(w, h)", (24, 40)), ("input_size", "input_size", (24, 40)), ("imgsz", "(imgsz, imgsz)", (24, 24))],
)
def test_the_size_option_fills_arguments_in_the_order_that_they_want(script, arguments, resize, size):
    name = script(f"def f(image, {arguments}): return np.float32(image.resize({resize}))")
    pipeline = unskew.load(name, size=size)
    assert fixed_size(pipeline.recipe) == size
    assert any("other arguments" in caveat for caveat in pipeline.caveats)
    with pytest.raises(UnskewError, match=f"needs the arguments image, {arguments}.*--size"):
        unskew.load(name)


def test_a_list_of_arrays_is_tried_before_bytes():
    given = set()

    def function(frames):
        given.add(type(frames))
        return np.float32([frame[:24, :40, :] for frame in frames])

    assert fixed_size(unskew.load(function).recipe) == (24, 40)
    assert bytes not in given


def test_a_script_with_a_command_line_and_a_gpu(script):
    torch = pytest.importorskip("torch")
    text = """
        import argparse, torch
        parser = argparse.ArgumentParser()
        parser.add_argument('engine')
        parser.add_argument('--scale', type=float, default=4)
        args = parser.parse_args()
        MEAN = torch.tensor([1, 2, 3], device='cuda:0')
        def f(image): return (torch.from_numpy(BODY).cuda().to(torch.device('cuda')) - MEAN) / args.scale
        """
    parse = argparse.ArgumentParser.parse_known_args
    pipeline = unskew.load(script(text))
    facets, caveats = facets_of(pipeline.recipe), " ".join(pipeline.caveats)
    assert (facets.mean, facets.scale) == ((1, 2, 3), (0.25,) * 3)
    assert ("GPU" in caveats) != torch.cuda.is_available()
    assert ["scale" in one.what for one in pipeline.assumptions] == [True]
    assert argparse.ArgumentParser.parse_known_args is parse


def test_the_order_of_an_array_is_assumed_aloud_or_given(script, cli):
    name = script("def f(x):\n image = Image.fromarray(x[..., ::-1]); return BODY")
    assumed = unskew.load(name)
    assert assumed.recipe.order == "BGR"
    assert [one.facets for one in assumed.assumptions] == [("channels",)]
    assert unskew.load(f"{name}:bgr").recipe.order == "RGB"
    assert cli("show", name, "--array-order", "bgr", "--json").json["channels"] == "RGB"
    assert cli("check", "order=rgb", name, "--array-order", "bgr", "--only", "channels").code == 0


def test_only_what_the_function_needs_is_run(script, tmp_path, cli):
    marker = tmp_path / "ran"
    text = f"""
        import absent_library, math
        import tensorrt as trt
        import pycuda.autoinit
        open({str(marker)!r}, 'w')
        MEAN = [0, 0]
        MEAN.append(0)
        MEAN[0] = math.floor(9.5)
        def f(path: absent_library.Path):
            print('loading', path)
            image = Image.open(path).convert('RGB').resize((40, 24), Image.ANTIALIAS)
            return (np.asarray(image) - MEAN).astype(trt.nptype(trt.float32)) / SCALE
        if __name__ == '__main__':
            SCALE = 2
            image = f('missing.jpg')
            SCALE = absent_library.run(image)
        """
    path = sys.path[:]
    shown = cli("show", script(text), "--json").json
    assert (shown["mean"], shown["scale"]) == ([9, 0, 0], [0.5] * 3)
    assert any("Image.ANTIALIAS" in caveat for caveat in shown["not_known"])
    assert not marker.exists()
    assert not hasattr(Image, "ANTIALIAS")
    assert "pycuda" not in sys.modules
    assert sys.path == path


def test_two_scripts_each_get_their_own_neighbour(script, write):
    text = "from neighbour import SCALE\ndef f(image): return BODY / SCALE"
    scales = []
    for folder, scale in (("train", 255), ("deploy", 2)):
        write(f"{folder}/neighbour.py", f"SCALE = {scale}")
        scales.append(facets_of(unskew.load(script(text, file=f"{folder}/infer.py")).recipe).scale[0])
    assert scales == pytest.approx([1 / 255, 1 / 2])
    assert "neighbour" not in sys.modules


def test_a_script_as_windows_saves_it(write):
    text = f"# café\n{HEAD}def f(image):\n\treturn {BODY}  \n".replace("\n", "\r\n")
    assert fixed_size(unskew.load(f"{write('my infer.py', text.encode('utf-8-sig'))}:f").recipe) == (24, 40)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("def f(path):\n image = Image.open(path)\n return image.resize(SIZE)", 6, "NameError: name 'SIZE'"),
        ("def f(x):\n x = x[..., ::-1]\n raise KeyError('mean')", 6, "array in RGB, f raises KeyError: 'mean'"),
        ("def f(path):\n sys.exit('no camera')", 5, "exits with 'no camera'"),
        ("import absent_library\ndef f(x): return absent_library.load(x)", 4, "No module named 'absent_library'"),
        ("def f(x:", 4, "is not valid Python"),
        ("def f(x): pass", 4, "returns None"),
        ("def f(x, out): x, out", 4, "leaves its buffer empty"),
        ("def load(x): pass", None, "Choose from: load"),
        ("f = 3", None, "not a function"),
    ],
)
def test_failures_show_their_error_and_line(script, text, line, words):
    with pytest.raises(UnskewError, match=words) as caught:
        unskew.load(script(text))
    assert caught.value.file.endswith("infer.py")
    assert caught.value.line == line


def test_a_function_that_hangs_is_stopped(script, monkeypatch):
    monkeypatch.setattr(runner, "CALL_SECONDS", 0.3)
    with pytest.raises(UnskewError, match=r"infer.py:5: is still running after the limit of 0.3 s"):
        unskew.load(script("def f(x):\n while True: pass"))


def test_the_function_is_called_from_one_thread_at_a_time():
    running, most = [], []

    def function(image):
        picture = image.convert("RGB")
        running.append(picture)
        tensor = np.float32(picture.resize((40, 24)))
        most.append(len(running))
        running.pop()
        return tensor

    pipeline, image = unskew.load(function), Image.new("RGB", (900, 700))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(pipeline, [image] * 16))
    assert set(most) == {1}
