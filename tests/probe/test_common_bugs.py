"""Each classic bug is one finding, with a fix, and `check` keeps it."""

import random

import numpy as np
import pytest

import unskew

cv2 = pytest.importorskip("cv2")
pytestmark = pytest.mark.usefixtures("small_probes")

TRAIN = "size=48x64 resize=stretch filter=opencv_linear order=rgb layout=chw mean=0 std=1"


def small(x):
    return cv2.resize(x, (64, 48))


def planes(x):
    return np.ascontiguousarray(x.transpose(2, 0, 1), np.float32)


def test_the_right_function_is_the_same():
    result = unskew.check(TRAIN, lambda x: planes(small(x) / 255), array_order="rgb")
    assert (result.verdict, result.findings) == ("same", ())


@pytest.mark.parametrize(
    ("function", "kind", "bug"),
    [
        (lambda x: np.float32(small(x) / 255).reshape(1, 3, 48, 64), "layout", "function.reshaped"),
        (lambda x: planes((small(x) - np.uint8(128)) / 255), "normalization", "function.wraps-around"),
        (lambda x: planes(small(x) / 255 / 255), "normalization", "function.divides-twice"),
        (lambda x: planes(small(x) // 256.0), "normalization", "function.constant"),
        (lambda x: planes(cv2.resize(x, (48, 64)) / 255), "geometry", None),
        (lambda x: planes(cv2.resize(x, (48, 64)) / 255).reshape(3, 48, 64), "geometry", "function.sides-exchanged"),
        (lambda x: planes(cv2.resize(x, (48, 64)).swapaxes(0, 1) / 255), "geometry", "function.transposed"),
        (lambda x: planes(small(x) / 255)[..., ::-1].copy(), "geometry", "function.mirrored"),
        (lambda x: planes(small(x)[:, :: random.choice([1, -1])] / 255), "geometry", "function.random"),
    ],
)
def test_a_bug_is_one_finding(function, kind, bug):
    random.seed(0)
    result = unskew.check(TRAIN, function)
    (finding,) = [one for one in result.findings if not one.harmless]
    assert (result.verdict, finding.kind, finding.verdict) == ("skew", kind, "skew")
    named = [one for one in unskew.load(function).findings if not one.harmless]
    assert [one.code for one in named] == ([bug] if bug else [])
    assert all(one.fix in finding.fix for one in named)


def test_two_bugs_at_once():
    result = unskew.check(TRAIN, lambda x: np.float32(small(x) - np.uint8([104, 117, 123])).reshape(3, 48, 64))
    assert [(one.kind, one.verdict) for one in result.findings] == [("layout", "skew"), ("normalization", "skew")]


def test_a_slip_is_kept_where_no_facet_differs():
    def scrambled(x):
        return np.float32(small(x) / 255).reshape(3, 48, 64)

    result = unskew.check(TRAIN.replace("chw", "hwc"), scrambled)
    assert (result.verdict, [finding.kind for finding in result.findings]) == ("skew", ["layout"])


@pytest.mark.parametrize(
    ("use", "verdict"),
    [
        ("cuda.memcpy_htod(device, load(frame))", "skew"),
        ("memcpy_htod(device, load(frame)); out.reshape(-1)", "unknown"),
        ("session.run(None, {'x': load(frame)})", "same"),
    ],
)
def test_a_non_contiguous_array_is_a_fault_only_as_raw_memory(write, use, verdict):
    function = "def load(x):\n    return cv2.resize(x, (64, 48)).transpose(2, 0, 1).astype('float32') / 255"
    result = unskew.check(TRAIN, f"{write('infer.py', f'import cv2{chr(10)}{function}{chr(10)}{use}')}:load:rgb")
    assert result.verdict == verdict
    assert [finding.code for finding in result.findings] == ["function.non-contiguous"]


def test_the_advised_normalisation_puts_it_right():
    train = TRAIN.replace("mean=0 std=1", "mean=0.485,0.456,0.406 std=0.229,0.224,0.225")
    (finding,) = unskew.check(train, lambda x: planes(small(x) / 255)).findings

    def fixed(x):
        names = {"np": np, "x": small(x)}
        exec(finding.lines[0], names)
        return planes(names["x"])

    assert unskew.check(train, fixed, array_order="rgb").verdict == "same"
