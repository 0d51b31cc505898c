import numpy as np
import pytest
from PIL import Image, ImageDraw

COLOURS = {
    "blue": (40, 80, 210),
    "green": (50, 170, 60),
    "grey": (90, 90, 90),
    "red": (210, 60, 40),
    "tan": (220, 200, 70),
}

SPEC = """model_config {{
  arch: "{arch}"
  n_layers: {layers}
  use_batch_norm: true
  input_image_size: "{size}"
  {model}
}}
train_config {{
  optimizer {{ {optimizer} }}
  lr_config {{ {schedule} }}
  batch_size_per_gpu: {batch}
  n_epochs: {epochs}
  preprocess_mode: "{mode}"
  enable_random_crop: true
  enable_center_crop: true
  {train}
}}
"""
USUAL = {
    "arch": "cspdarknet_tiny",  # the smallest network
    "layers": 0,
    "size": "3,32,32",
    "model": "",
    "optimizer": "sgd { momentum: 0.5 }",
    "schedule": "cosine { learning_rate: 0.01 }",
    "batch": 10,
    "epochs": 1,
    "mode": "caffe",
    "train": "",
}


def lay_out(folder, train, val):
    """A disc of the class's colour on noise, in pictures of several shapes."""
    random = np.random.default_rng(0)
    for split, count in (("train", train), ("val", val)):
        for name, colour in COLOURS.items():
            (folder / split / name).mkdir(parents=True)
            for index in range(count):
                height, width = random.integers(48, 80, 2)
                image = Image.fromarray(random.integers(100, 180, (height, width, 3), np.uint8))
                box = random.uniform(0, 0.2, 4) * (1, 1, -1, -1) + (0, 0, 1, 1)
                fill = tuple(int(value + random.uniform(-25, 25)) for value in colour)
                ImageDraw.Draw(image).ellipse(tuple(box * (width, height, width, height)), fill)
                image.save(folder / split / name / f"{index}.jpg")
    return folder


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """Five classes, with enough images to learn them. Do not write to it."""
    return lay_out(tmp_path_factory.mktemp("drawn"), 16, 10)


@pytest.fixture
def few(tmp_path):
    """25 images to train on and 5 to validate."""
    return lay_out(tmp_path / "data", 5, 1)


@pytest.fixture
def spec(write):
    return lambda name="spec.txt", **fields: write(name, SPEC.format(**USUAL | fields))


@pytest.fixture
def torch():
    pytest.importorskip("timm")
    pytest.importorskip("torch_pruning")
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on tensors this small, more threads only wait for each other
    torch.manual_seed(0)
    yield torch
    torch.set_num_threads(threads)


@pytest.fixture
def prepared(torch, few, tmp_path):
    """A job that is ready for its first step."""
    from unskew.train.job import TrainRequest, prepare

    def prepared(spec, **given):
        usual = {"data": few, "pretrained": None, "recipe": None, "epochs": None, "folder": tmp_path / "run"}
        return prepare(TrainRequest(spec, **usual | {"amp": False, "resume": False, "force": False} | given))

    return prepared
