"""Deployments as users write them, with none of unskew's code."""

import numpy as np
import pytest
from PIL import Image


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def codes(result):
    return sorted(finding.code for finding in result.findings)


def demo_scores(demo, files, order=-1):
    """The demo model's probabilities. An `order` of 1 feeds it RGB, where it wants BGR."""
    session = pytest.importorskip("onnxruntime").InferenceSession(demo / "model.onnx")
    rgb = np.stack([Image.open(file).resize((48, 48), Image.Resampling.BILINEAR) for file in files])
    tensor = rgb[..., ::order] - np.float32([103.939, 116.779, 123.68])
    return session.run(None, {"image": tensor.transpose(0, 3, 1, 2)})[0]


def yolox_input(file, interpolation="INTER_LINEAR", order=1):
    """The tensor, its scale, and the image's width and height."""
    cv2 = pytest.importorskip("cv2")
    image = cv2.imread(str(file))[..., ::order]
    height, width = image.shape[:2]
    scale = min(416 / height, 416 / width)
    small = cv2.resize(image, (int(width * scale), int(height * scale)), interpolation=getattr(cv2, interpolation))
    tensor = np.full((416, 416, 3), 114, np.float32)
    tensor[: small.shape[0], : small.shape[1]] = small
    return tensor.transpose(2, 0, 1)[None], scale, np.array([width, height] * 2)


def yolox_boxes(session, tensor):
    """Rows of x1, y1, x2, y2 in input pixels, score and class, before suppression."""
    table = session.run(None, {"images": tensor})[0][0]
    cells = np.array([(x, y, s) for s in (8, 16, 32) for y in range(416 // s) for x in range(416 // s)])
    centre, half = (table[:, :2] + cells[:, :2]) * cells[:, 2:], np.exp(table[:, 2:4]) * cells[:, 2:] / 2
    rows = np.column_stack([centre - half, centre + half, table[:, 4] * table[:, 5:].max(1), table[:, 5:].argmax(1)])
    return rows[rows[:, 4] >= 0.25]
