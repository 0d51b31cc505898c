"""Dumped input tensors, made here with OpenCV as a C++ program would make them."""

import numpy as np
import pytest
from PIL import Image

import unskew
from unskew import UnskewError
from unskew.probe.dump import read_dump
from unskew.probe.synthetic_images import smooth_grey, texture
from unskew.recipe import Size
from unskew.recipe.facets import COMMON_SIZES, facets_of
from unskew.recipe.plan import make_plan

cv2 = pytest.importorskip("cv2")

TRAIN = "preset:imagenet"


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    path = tmp_path_factory.mktemp("photo") / "photo.jpg"
    size = Size(374, 500)
    Image.fromarray(texture(size).pixels // 2 + smooth_grey(size).pixels // 2).save(path)
    return path


def kinds(result):
    return {finding.kind for finding in result.findings if not finding.harmless}


def through_nv12(bgr):
    even = bgr[: len(bgr) // 2 * 2, : bgr.shape[1] // 2 * 2]
    bgr[: len(even), : even.shape[1]] = cv2.cvtColor(cv2.cvtColor(even, cv2.COLOR_BGR2YUV_I420), cv2.COLOR_YUV2BGR_I420)
    return bgr


def letterboxed(bgr, side, interpolation):
    scale = side / max(bgr.shape)
    small = cv2.resize(bgr, (int(bgr.shape[1] * scale), int(bgr.shape[0] * scale)), interpolation=interpolation)
    return np.pad(small, ((0, side - small.shape[0]), (0, side - small.shape[1]), (0, 0)))


@pytest.mark.parametrize("name", ["dump.bin", "dump.npy"])
def test_a_right_dump_is_the_same_and_says_what_it_cannot_show(photo, tmp_path, cli, name):
    assert cli("prep", TRAIN, photo, "-o", tmp_path / name).code == 0
    result = cli("check", TRAIN, tmp_path / name, "--images", photo, "--json").json
    assert (result["verdict"], result["findings"]) == ("same", [])
    assert any("shapes other than 374x500" in gap for gap in result["not_compared"])


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
def test_several_faults_at_once(photo, write, dtype):
    dump = write("dump.bin", cv2.resize(cv2.imread(str(photo)), (224, 224)).astype(dtype).tobytes())
    result = unskew.check(TRAIN, dump, images=photo)
    assert kinds(result) == {"geometry", "filter", "channels", "normalization", "layout"}
    facets = facets_of(result.deploy_pipeline.recipe)
    assert (facets.mean, facets.scale, facets.output.dtype) == ((0, 0, 0), (1, 1, 1), dtype)


def test_a_dump_of_another_size(photo, write):
    dump = write("dump.bin", unskew.load(TRAIN, size=256)(photo).tobytes())
    assert kinds(unskew.check(TRAIN, dump, images=photo)) == {"geometry"}


def test_a_noisy_padded_batch_from_nvinfer(photos, write):
    for photo in photos[43::80]:
        pixels = letterboxed(through_nv12(cv2.imread(str(photo))), 224, cv2.INTER_NEAREST_EXACT)[..., ::-1]
        batch = np.zeros((4, 3, 224, 224), np.float32)
        batch[0] = ((pixels - [123.675, 116.28, 103.53]) * 0.01735207357).transpose(2, 0, 1)
        result = unskew.check(TRAIN, write("layer-input_batchsize-04.bin", batch.tobytes()), images=photo)
        assert kinds(result) == {"geometry", "filter", "normalization"}, photo
        facets = facets_of(result.deploy_pipeline.recipe)
        assert facets.mean == pytest.approx((123.675, 116.28, 103.53), abs=0.01), photo
        assert facets.scale == pytest.approx((0.01735207357,) * 3, rel=1e-3), photo


def test_noise_alone_raises_no_alarm(photos, write):
    train = unskew.load(TRAIN)
    for photo in photos[7::100]:
        tensor = train(through_nv12(cv2.imread(str(photo)))[..., ::-1])
        assert not kinds(unskew.check(train, write("dump.bin", tensor.tobytes()), images=photo)), photo


def test_probe_images_give_the_whole_recipe(tmp_path, cli, write):
    assert cli("show", TRAIN, "--probe-images", tmp_path / "probes").code == 0
    images, device = sorted((tmp_path / "probes").iterdir()), unskew.load("preset:yolox")
    dump = write("dump.bin", device.batch(images).tobytes())
    found = read_dump(dump, images, unskew.load(TRAIN).recipe)
    assert (found.unstated, found.findings, found.recipe.decode.exif) == ((), (), "apply")
    assert np.array_equal(found.batch(images), device.batch(images))
    assert all(make_plan(found.recipe, size).axes == make_plan(device.recipe, size).axes for size in COMMON_SIZES)


def test_a_grey_photo_cannot_show_the_channel_order(photo, write, tmp_path):
    Image.open(photo).convert("L").save(grey := tmp_path / "grey.png")
    result = unskew.check(TRAIN, write("dump.bin", unskew.load(TRAIN)(grey).tobytes()), images=grey)
    assert (result.verdict, result.findings) == ("unknown", ())


def test_a_dump_that_is_cut_short_says_so(photo, write):
    with pytest.raises(UnskewError, match="bytes are not"):
        unskew.check(TRAIN, write("dump.bin", bytes(range(251)) * 601), images=photo)


@pytest.mark.parametrize(
    ("spoil", "verdict", "code"),
    [
        (np.zeros_like, "skew", "input.unfilled"),
        (lambda x: np.where(x > 1, np.nan, x), "skew", "input.not-finite"),
        (lambda x: x[..., ::-1], "skew", "function.mirrored"),
        (lambda x: x.transpose(0, 2, 1), "skew", "function.transposed"),
        (lambda x: np.float32((np.int32(x * 58) + 256) % 256), "skew", "input.not-linear"),
        (lambda x: x.reshape(3, 56, 4, 56, 4).transpose(0, 2, 4, 1, 3).reshape(x.shape), "skew", "input.scrambled"),
        (lambda x: np.random.default_rng(0).random(x.shape, np.float32), "unknown", "function.unexplained"),
    ],
)
def test_a_real_fault_is_named_and_not_refused(photo, write, spoil, verdict, code):
    result = unskew.check(TRAIN, write("dump.bin", spoil(unskew.load(TRAIN)(photo)).tobytes()), images=photo)
    assert (result.verdict, [finding.code for finding in result.findings]) == (verdict, [code])


def test_every_tensor_counts_and_the_images_must_be_in_order(demo, write):
    files, train = sorted(demo.glob("images/*/*"))[::12], unskew.load(demo / "spec.txt")
    tensors = train.batch(files)
    assert unskew.check(train, write("dump.bin", tensors.tobytes()), images=files).verdict == "same"
    with pytest.raises(UnskewError, match="in the order in which they were fed"):
        unskew.check(train, write("dump.bin", tensors[::-1].tobytes()), images=files)
    short = tensors.copy()
    short[:, :, -1] = 0
    assert unskew.check(train, write("dump.bin", short.tobytes()), images=files).verdict == "unknown"
    for wrong in (tensors[17] * 0.5, tensors[16]):
        tensors[17] = wrong
        [finding] = unskew.check(train, write("dump.bin", tensors.tobytes()), images=files).findings
        assert (finding.code, finding.verdict) == ("input.inconsistent", "skew")
    tensors[1:] = 0
    assert unskew.check(train, write("dump.bin", tensors.tobytes()), images=files).verdict == "unknown"


@pytest.mark.parametrize(("order", "verdict"), [(1, "same"), (-1, "skew")])
def test_dark_images_are_no_reason_to_refuse(photos, tmp_path, write, order, verdict):
    files = [tmp_path / f"{at}.png" for at in range(3)]
    for photo, file, divisor in zip(photos[5::60], files, (256, 16, 24), strict=False):
        Image.open(photo).convert("RGB").point(lambda level, divisor=divisor: level // divisor).save(file)
    train = unskew.load("preset:yolox")
    dump = write("dump.bin", train.batch(files)[:, ::order].tobytes())
    assert unskew.check(train, dump, images=files).verdict == verdict


def test_a_dump_needs_its_images(write):
    with pytest.raises(UnskewError, match="--images"):
        unskew.check(TRAIN, write("dump.bin", bytes(64)))
