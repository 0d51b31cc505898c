"""Batches, schedules, networks and pretrained weights, each against an outside answer."""

import math
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import unskew
from unskew.formats.tao.training import read_training
from unskew.recipe.facets import facets_of
from unskew.train.architectures import ARCHITECTURES

pytestmark = pytest.mark.usefixtures("torch")

MEAN = " ".join(
    f"image_mean {{ key: '{key}' value: {value} }}" for key, value in zip("rgb", (90, 110, 130), strict=True)
)
MODES = [{"mode": "caffe", "train": MEAN}, {"mode": "torch"}, {"mode": "tf"}, {"mode": "caffe", "size": "1,32,32"}]


def first_batch(torch, samples, training, facets):
    from unskew.train.batches import Batches, Order
    from unskew.train.distributed import ProcessGroup

    order = Order(0, 0, list(range(len(samples))))
    return next(Batches(samples, training, facets).stream(iter([order]), ProcessGroup(torch.device("cpu"))))


def samples_in(folder):
    from unskew.train.images import find_images

    return find_images([folder / "train", folder / "val"]).val


@pytest.mark.parametrize("fields", MODES)
def test_unaugmented_batches_are_the_recipes_tensors(torch, spec, few, fields):
    path, samples = spec(**fields), samples_in(few)
    pipeline, plain = unskew.load(path), replace(read_training(path), random_crop=False, flip=False)
    images, truths, _ = first_batch(torch, samples, plain, facets_of(pipeline.recipe))
    grey_rounding = 1.01 if "size" in fields else 1e-4
    np.testing.assert_allclose(images, pipeline.batch([sample.image for sample in samples]), atol=grey_rounding)
    assert truths.tolist() == [0, 1, 2, 3, 4]


def test_flips_and_mixup(torch, spec, few):
    path, samples = spec(train="mixup_alpha: 1"), samples_in(few) * 4
    facets, training = facets_of(unskew.load(path).recipe), replace(read_training(path), random_crop=False)
    plain, _, _ = first_batch(torch, samples, replace(training, flip=False, mixup=0), facets)
    flipped, _, _ = first_batch(torch, samples, replace(training, mixup=0), facets)
    mirrored = (flipped == plain.flip(3)).flatten(1).all(1)
    assert 0 < mirrored.sum() < len(samples)
    assert torch.equal(flipped[~mirrored], plain[~mirrored])
    mixed, _, own = first_batch(torch, samples, training, facets)
    share = own.view(-1, 1, 1, 1)
    assert 0.5 <= own.min() < 0.9
    torch.testing.assert_close(mixed, share * flipped + (1 - share) * flipped.flip(0), atol=1e-3, rtol=0)


def test_a_random_crop_is_pillows_resize_and_crop(spec, few):
    from unskew.train.batches import Batches

    path, sample = spec(size="3,24,40"), samples_in(few)[0]
    batches = Batches([sample], read_training(path), facets_of(unskew.load(path).recipe))
    image, shares = Image.open(sample.image), []
    for seed in range(40):
        resize, crop = batches._random_crop((image.height, image.width), np.random.default_rng(seed))
        larger = image.resize(resize.to.size[::-1], Image.BILINEAR)
        expected = np.asarray(larger.crop((crop.left, crop.top, crop.left + 40, crop.top + 24))).transpose(2, 0, 1)
        np.testing.assert_array_equal(batches._picture(sample, np.random.default_rng(seed)), expected)
        shares.append(max(24 / larger.height, 40 / larger.width))
    assert 0.45 <= min(shares) < 0.55 < 0.9 < max(shares) <= 1


def test_colour_changes_are_opencvs(torch):
    from unskew.train.batches import recolour

    cv2, random = pytest.importorskip("cv2"), np.random.default_rng(0)
    rgb = random.random((16, 16, 3), np.float32)
    for degrees, saturate, stretch in random.uniform(-1, 1, (5, 3)) * (25, 0.2, 0.1):
        hsv = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)
        hsv[..., 0], hsv[..., 1] = (hsv[..., 0] + degrees) % 360, (hsv[..., 1] + saturate).clip(0, 1)
        expected = ((cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB) - 0.5) * (1 + stretch) + 0.5).clip(0, 1)
        found = recolour(torch.from_numpy(rgb).permute(2, 0, 1)[None], degrees / 360, saturate, stretch)
        np.testing.assert_allclose(found[0].permute(1, 2, 0), expected, atol=1e-4)


def test_each_image_is_in_one_batch_and_processes_take_equally_many_steps(spec):
    from unskew.train.batches import orders
    from unskew.train.distributed import ProcessGroup

    training = read_training(spec())
    for images, batch, size in np.random.default_rng(0).integers((16, 1, 1), (200, 40, 9), (200, 3)).tolist():
        own = replace(training, batch=batch)
        parts = [list(orders(images, own, range(1), ProcessGroup(None, rank, size))) for rank in range(size)]
        batches = [order.indices for part in parts for order in part]
        assert len(set(map(len, parts))) == 1
        assert sorted(index for indices in batches for index in indices) == list(range(images))
        assert all(2 <= len(indices) <= max(batch, 3) for indices in batches)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ("step { learning_rate: 0.5 step_size: 10 gamma: 0.1 }", {0: 1, 5: 0.1**0.5, 20: 0.01}),
        (
            "soft_anneal { learning_rate: 0.5 soft_start: 0.1 annealing_points: [0.3, 0.6] annealing_divider: 10 }",
            {0: 3e-4, 10: 1, 31: 0.1, 99: 0.01},
        ),
        (
            "cosine { learning_rate: 0.5 soft_start: 0.2 min_lr_ratio: 0.1 }",
            {0: 0.1, 10: 0.55, 20: 1, 70: 0.55, 100: 0.55 + 0.45 * math.cos(0.8 * math.pi)},
        ),
    ],
)
def test_schedules_on_two_gpus(spec, schedule, rates):
    from unskew.train.optimise import learning_rate

    training = read_training(spec(schedule=schedule))
    assert {step: learning_rate(training, step, 100, 2) for step in rates} == pytest.approx(rates)


def test_l2_is_keras_penalty_on_kernels_in_scope(torch, spec):
    from unskew.train.optimise import make_optimizer

    network = torch.nn.Sequential(torch.nn.Conv2d(2, 2, 1), torch.nn.Conv2d(2, 2, 1, groups=2), torch.nn.Linear(2, 2))
    path = spec(train='reg_config { type: "L2" scope: "Conv2D" weight_decay: 0.1 }')
    optimizer = make_optimizer(network, read_training(path))
    before = [parameter.detach().clone() for parameter in network.parameters()]
    (0 * sum(parameter.sum() for parameter in network.parameters())).backward()
    for group in optimizer.param_groups:
        group["lr"] = 1
    optimizer.step()
    torch.testing.assert_close([one.detach() for one in network.parameters()], [before[0] * 0.8, *before[1:]])


@pytest.mark.parametrize(
    ("name", "blocks"),
    {"resnet": 4, "vgg": 5, "darknet": 5, "cspdarknet_53": 5, "efficientnet": 7, "mobilenet_v1": 13}.items(),
)
def test_every_row_builds_and_has_its_blocks(torch, name, blocks):
    from unskew.train.network import build, freeze, layers_of

    for row in (row for key, row in ARCHITECTURES.items() if key.startswith(name)):
        with torch.device("meta"):
            network = build(row.timm, 1, 5)
        freeze(network, row.timm, range(blocks + 1))
        assert not any(layer.weight.requires_grad for layer in layers_of(network, torch.nn.Conv2d).values())
        assert network.get_classifier().weight.requires_grad
        with pytest.raises(unskew.UnskewError, match=f"has 0 to {blocks}"):
            freeze(network, row.timm, [blocks + 1])


@pytest.mark.parametrize("normed", [True, False])
def test_the_first_layer_gives_the_same_features_in_every_mode(torch, spec, normed):
    from unskew.train.pretrained import _adapt_first_layer

    colour = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    pipelines = [unskew.load(spec(**fields)) for fields in MODES]
    for old in pipelines:
        for new in pipelines:
            image = colour[..., [0, 0, 0]] if new.recipe.order == "GRAY" or old.recipe.order == "GRAY" else colour
            before, after = (torch.from_numpy(pipeline.batch([image])) for pipeline in (old, new))
            second = torch.nn.BatchNorm2d(4, momentum=1) if normed else torch.nn.Conv2d(4, 4, 1)
            network = torch.nn.Sequential(torch.nn.Conv2d(before.shape[1], 4, 3), second)
            with torch.no_grad():
                network(before)
                expected = network.eval()(before)
                _adapt_first_layer(network, facets_of(old.recipe), facets_of(new.recipe))
                torch.testing.assert_close(network(after), expected, atol=2e-3, rtol=1e-3)


def test_timm_weights_keep_their_features_in_caffe_mode(torch, spec, prepared, photos):
    timm = pytest.importorskip("timm")
    path = spec(arch="resnet", layers=18, size="3,224,224", model="freeze_blocks: [0, 1]")
    job = prepared(path, pretrained="timm:resnet18.a1_in1k")
    published = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    pixels = np.asarray(Image.open(photos[0]).convert("RGB").resize((224, 224)))
    tensor = (pixels / 255 - published.pretrained_cfg["mean"]) / published.pretrained_cfg["std"]
    with torch.no_grad():
        expected = published(torch.from_numpy(tensor).permute(2, 0, 1)[None].float())
        found = job.network.forward_features(torch.from_numpy(job.pipeline.batch([pixels]))).mean((2, 3))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)
    learning = {
        name.split(".")[0] for name, one in job.network.named_parameters() if one.requires_grad and one.ndim > 1
    }
    assert learning == {"layer2", "layer3", "layer4", "fc"}
