"""Seeded pairs of training and deployment, with the truth from Pillow, OpenCV and ONNX Runtime alone.

`python tests/random_pairs.py FIRST LAST` checks those seeds, and prints each wrong verdict and a summary.
"""

import json
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from PIL import Image, ImageDraw

SIDE = 32
VALUES = {
    "caffe": ((123.68, 116.779, 103.939), (1, 1, 1)),
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "unit": ((0, 0, 0), (255, 255, 255)),
    "signed": ((127.5,) * 3, (127.5,) * 3),
}
RESIZES = {
    "pillow_bilinear": "np.asarray(Image.fromarray(x).resize((w, h), Image.BILINEAR))",
    "pillow_bicubic": "np.asarray(Image.fromarray(x).resize((w, h), Image.BICUBIC))",
    "opencv_linear": "cv2.resize(x, (w, h))",
    "opencv_nearest": "cv2.resize(x, (w, h), interpolation=cv2.INTER_NEAREST)",
}
# Code that no recipe describes, as a line that changes the pixels `x`.
ODDITIES = {
    "gamma": "x = np.uint8(255 * (x / 255) ** 0.5)",
    "mirror": "x = x[:, ::-1].copy()",
    "brightens dark images": "x = np.uint8(np.minimum(x * 3.0, 255)) if 4 < x.mean() < 90 and 3 < x.std() < 30 else x",
    "crops small images": "x = x[:, : x.shape[1] // 2].copy() if x.shape[0] < 60 else x",
    "blur": "x = cv2.GaussianBlur(x, (9, 9), 0)",
}
FAULTS = (*["none"] * 3, *["order", "values"] * 2, "slight mean", "geometry", "filter", "pad", "oddity", "oddity")
DEPLOYS = (
    "inline",
    "function",
    "array function",
    "script",
    "nvinfer",
    "dump",
    "outputs",
    "predictions",
    "model",
    "cache",
)
IMAGE_SETS = (*["varied"] * 6, "few", "copies", "frames", "blank", "dark", "grey", "square")
MODELS = ("softmax", "softmax", "logits", "sigmoid", "one answer", "embedding", "regression", "segmenter", "detector")
CLASSIFIERS = ("softmax", "logits", "sigmoid", "one answer")


@dataclass(frozen=True)
class Steps:
    geometry: str
    filter: str
    order: str
    mean: tuple
    std: tuple
    pad: int = 0
    oddity: str = ""

    def source(self, takes="path"):
        """A Python file with the function `prepare`. One that takes an array expects RGB."""
        step = -1 if self.order == "bgr" else 1
        lines = [
            "x = np.asarray(Image.open(image).convert('RGB'))" if takes == "path" else "x = image.copy()[:, :, :3]",
            ODDITIES.get(self.oddity, "pass"),
            f"scale = {SIDE} / max(x.shape[:2])",
            f"h, w = {SIDE}, {SIDE}"
            if self.geometry == "stretch"
            else "h, w = (round(n * scale) for n in x.shape[:2])",
            f"x = {RESIZES[self.filter]}",
            f"x = np.pad(x, ((0, {SIDE} - h), (0, {SIDE} - w), (0, 0)), constant_values={self.pad})",
            f"x = (np.float32(x) - np.float32({self.mean})) / np.float32({self.std})",
            f"return np.ascontiguousarray(x[..., ::{step}].transpose(2, 0, 1))",
        ]
        body = "".join(f"    {line}\n" for line in lines)
        return f"import cv2\nimport numpy as np\nfrom PIL import Image\ndef prepare(image):\n{body}"

    def function(self, takes="path"):
        exec(self.source(takes), names := {})
        return names["prepare"]

    def in_order(self, values):
        return values[:: -1 if self.order == "bgr" else 1]

    def inline(self):
        mean, std = (",".join(map(str, self.in_order(values))) for values in (self.mean, self.std))
        resize = "stretch" if self.geometry == "stretch" else f"letterbox_top_left pad={self.pad}"
        return f"mean={mean} std={std} order={self.order} resize={resize} size={SIDE} filter={self.filter} layout=chw"

    def nvinfer(self):
        offsets = ";".join(map(str, self.in_order(self.mean)))
        return (
            f"[property]\ngie-unique-id=1\nnetwork-type=100\noutput-tensor-meta=1\ninfer-dims=3;{SIDE};{SIDE}\n"
            f"offsets={offsets}\nnet-scale-factor={1 / self.std[0]!r}\nmodel-color-format={int(self.order == 'bgr')}\n"
        )


def drawing(random, size):
    image = Image.fromarray(random.integers(0, 256, (3, 3, 3), np.uint8)).resize(size, Image.BICUBIC)
    for _ in range(4):
        x, y = np.sort(random.uniform(0, 1, (2, 2))) * np.array(size)[:, None]
        ImageDraw.Draw(image).ellipse((x[0], y[0], x[1], y[1]), tuple(random.integers(0, 256, 3).tolist()))
    return np.asarray(image)


@cache
def image_set(kind, root):
    """Sizes are such that every library rounds a letterbox in the same way."""
    random, folder = np.random.default_rng(len(kind)), Path(root, kind)
    shapes = {"square": [(64, 64)], "exact": [(SIDE, SIDE)]}.get(kind, [(64, 48), (96, 48), (48, 64), (128, 72)])
    pictures = [drawing(random, shapes[at % len(shapes)]) for at in range(20 if kind == "few" else 200)]
    pictures = {
        "copies": lambda: [pictures[0]] * 200,
        "frames": lambda: [np.roll(pictures[at % 2], random.integers(-2, 3, 2), (0, 1)) for at in range(200)],
        "blank": lambda: [np.full_like(one, at % 3) for at, one in enumerate(pictures)],
        "dark": lambda: [one // 12 for one in pictures],
        "grey": lambda: [one[..., [1, 1, 1]] for one in pictures],
    }.get(kind, lambda: pictures)()
    folder.mkdir(parents=True)
    for at, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{at:03}.png")
    return sorted(folder.iterdir())


def save_model(path, kind, tensors, seed, noise=0.0):
    """Random weights on pooled pixels, scaled so that the answers vary over `tensors`."""
    random, node = np.random.default_rng(seed), helper.make_node
    width = {"sigmoid": 1, "regression": 1, "embedding": 64, "segmenter": 3, "detector": 4}.get(kind, 5)
    pooled = tensors.reshape(len(tensors), 3, 4, SIDE // 4, 4, SIDE // 4).mean((3, 5))
    features = np.moveaxis(tensors, 1, 3).reshape(-1, 3) if kind == "segmenter" else pooled.reshape(len(tensors), -1)
    weights = random.normal(size=(features.shape[1], width))
    weights *= 3 / (features @ weights).std(0)
    weights *= 1 + noise * np.random.default_rng(seed + 1).normal(size=weights.shape)
    bias = -(features @ weights).mean(0) + 200 * (np.arange(width) == 0) * (kind == "one answer")
    constants = {"w": np.float32(weights), "b": np.float32(bias)}
    nodes = [
        node("AveragePool", ["x"], ["pooled"], kernel_shape=[SIDE // 4] * 2, strides=[SIDE // 4] * 2),
        node("Flatten", ["pooled"], ["flat"]),
        node("Gemm", ["flat", "w", "b"], ["z"]),
    ]
    name, shape, last = {"embedding": "embedding", "regression": "age"}.get(kind, "scores"), [width], "Identity"
    if kind == "segmenter":
        constants["w"] = np.ascontiguousarray(constants["w"].T[..., None, None])
        nodes, name, shape = [node("Conv", ["x", "w", "b"], ["z"])], "mask_logits", [3, SIDE, SIDE]
    if kind == "detector":
        corners = [[x, y, x + 10, y + 7, 0, at % 2] for at, (x, y) in enumerate([(1, 1), (12, 1), (1, 9), (12, 9)])]
        constants |= {"rows": np.float32(corners), "column": np.float32([0, 0, 0, 0, 1, 0]), "last": np.int64([2])}
        nodes += [node("Sigmoid", ["z"], ["s"]), node("Unsqueeze", ["s", "last"], ["u"])]
        nodes += [node("Mul", ["u", "column"], ["m"]), node("Add", ["m", "rows"], ["boxes"])]
        name, shape = "boxes", [4, 6]
    else:
        last = {"softmax": "Softmax", "one answer": "Softmax", "sigmoid": "Sigmoid"}.get(kind, last)
        nodes.append(node(last, ["z"], [name]))
    ends = [[helper.make_tensor_value_info(*end)] for end in (("x", 1, ["n", 3, SIDE, SIDE]), (name, 1, ["n", *shape]))]
    initializers = [numpy_helper.from_array(value, key) for key, value in constants.items()]
    graph = helper.make_graph(nodes, "model", *ends, initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return name


def run(model, tensors):
    return onnxruntime.InferenceSession(str(model)).run(None, {"x": tensors})[0]


def changed(kind, before, after):
    """The least and the most share of decisions that change, as definitions differ near their limits."""
    if kind in ("embedding", "regression"):
        errors = np.sqrt(np.square(after - before).mean(1)) / (np.sqrt(before.var(0).mean()) + 1e-9)
        return (errors > 0.3).mean(), (errors > 0.05).mean()
    if kind == "detector":
        low, high = np.sort([before[..., 4], after[..., 4]], axis=0)
        boxes = max(1, (high >= 0.25).sum())
        return ((high > 0.26) & (low < 0.14)).sum() / boxes, ((high > 0.24) & (low < 0.16)).sum() / boxes
    if kind == "segmenter":  # only the corner is never padding
        differs = before.argmax(1) != after.argmax(1)
        return min(differs.mean(), differs[:, :16, :24].mean()), max(differs.mean(), differs[:, :16, :24].mean())
    differs = (before > 0.5) != (after > 0.5) if kind == "sigmoid" else before.argmax(1) != after.argmax(1)
    return differs.mean(), differs.mean()


def with_fault(steps, fault, random):
    def other(options, own):
        return str(random.choice([one for one in options if one != own]))

    mean, std = VALUES[str(random.choice([name for name, one in VALUES.items() if one != (steps.mean, steps.std)]))]
    return {
        "order": replace(steps, order=other(("rgb", "bgr"), steps.order)),
        "values": replace(steps, mean=mean, std=std),
        "slight mean": replace(steps, mean=tuple(one + 3 for one in steps.mean)),
        "geometry": replace(steps, geometry=other(("stretch", "letterbox"), steps.geometry)),
        "filter": replace(steps, filter=other(RESIZES, steps.filter)),
        "pad": replace(steps, pad=114 - steps.pad),
        "oddity": replace(steps, oddity=str(random.choice(list(ODDITIES)))),
    }.get(fault, steps)


@dataclass
class Pair:
    words: str
    arguments: tuple
    options: dict
    may_clear: bool
    may_be_same: bool
    may_be_skew: bool
    is_plain: bool  # then `unknown` is wrong too

    def is_wrong(self, verdict):
        allowed = {"same": self.may_be_same, "harmless": self.may_clear, "skew": self.may_be_skew}
        return not allowed.get(verdict, not self.is_plain)


def make_pair(seed, root):
    random, folder = np.random.default_rng(seed), Path(root, str(seed))
    folder.mkdir()
    deploy_kind = DEPLOYS[seed % len(DEPLOYS)]
    fault, images, kind = (str(random.choice(options)) for options in (FAULTS, IMAGE_SETS, MODELS))
    geometry, resize, order, values = (
        str(random.choice(options))
        for options in (("stretch", "letterbox"), list(RESIZES), ("rgb", "bgr"), list(VALUES))
    )
    if deploy_kind == "nvinfer":  # its scaler is closed, so it gets images that need none
        images, geometry, values = "exact", "stretch", "signed" if values == "imagenet" else values
    if deploy_kind == "predictions" and kind not in CLASSIFIERS:
        kind = "softmax"
    train = Steps(geometry, resize, order, *VALUES[values], int(random.choice([0, 114])))
    if (
        (deploy_kind == "inline" and fault == "oddity")
        or (deploy_kind == "nvinfer" and fault not in ("order", "slight mean"))
        or (deploy_kind == "cache" and fault != "values")
    ):
        fault = "none"
    if deploy_kind in ("function", "script", "dump", "outputs") and random.random() < 0.15:
        train = replace(train, oddity=str(random.choice(["gamma", "blur", "brightens dark images"])))
    deploy = train if deploy_kind == "model" else with_fault(train, fault, random)

    files, everyday = image_set(images, root), image_set("varied", root)
    files = files[: int(random.choice([1, 4, 12, 40]))] if deploy_kind == "dump" else files
    (a, b), (usual_a, usual_b) = (
        [np.stack(list(map(side.function(), some))) for side in (train, deploy)] for some in (files, everyday)
    )
    first, second = folder / "model.onnx", folder / "second.onnx"
    name = save_model(first, kind, usual_a, seed)
    noise = 0.0 if deploy_kind != "model" or fault == "none" else float(random.choice([1e-5, 0.05, 1.0]))
    save_model(second, kind, usual_a, seed, noise)
    before, after = run(first, a), run(second, b)
    least, most = changed(kind, before, after)
    usual, _ = changed(kind, run(first, usual_a), run(second, usual_b))

    needs_model = deploy_kind in ("outputs", "predictions", "model")
    has_model = needs_model or deploy_kind == "cache" or random.random() < 0.6
    has_images = deploy_kind != "cache" and (has_model or deploy_kind in ("dump", "nvinfer") or random.random() < 0.6)
    if "images" in deploy.oddity + train.oddity:
        has_images = True  # only images can show such code
    options = {"images": files} if has_images else {}
    options |= {"model": first} if has_model else {}
    options |= {"head": "nms_free"} if has_model and kind == "detector" else {}
    deployed = _deployed(deploy_kind, deploy, folder, files, b, {name: after}, kind)
    states_order = deploy_kind != "array function" or random.random() < 0.5
    if deploy_kind == "array function":
        gets_bgr = random.random() < 0.5
        takes_rgb = deploy.function("array")
        deployed = (lambda frame: takes_rgb(frame[..., ::-1])) if gets_bgr else takes_rgb
        options |= {"array_order": "bgr" if gets_bgr else "rgb"} if states_order else {}
    trained = train.function() if train.oddity or random.random() < 0.15 else train.inline()

    levels = np.abs(a - b) * min(train.std)
    is_equal = levels.max() < 0.05 and noise < 1e-4
    is_measured = has_model and has_images and (deploy_kind != "dump" or len(files) >= 30)
    is_weak = images in ("copies", "frames", "blank", "dark", "grey") and deploy_kind != "dump"
    hides_fault = is_weak and usual > 0.1 and (fault in ("order", "values") or noise)
    is_rounding = levels.mean() < 1.1 and not noise
    may_clear = (least <= 0.02 or is_rounding if is_measured else is_rounding) and not hides_fault
    is_proven = not is_measured or most > 0.02 or (is_weak and usual > 0.02) or deploy.oddity == "mirror"
    if deploy_kind == "model" and noise == 1:
        is_proven = True  # unrelated weights, even where the one answer holds
    is_plain = images in ("varied", "exact") and states_order and kind != "one answer" and deploy_kind != "cache"
    is_gross = fault in ("order", "values") and deploy_kind != "model"
    is_plain &= (deploy == train and noise == 0 and not train.oddity) or (least > 0.1 if is_measured else is_gross)
    if deploy_kind == "cache":  # a range shows a scale that is far off, and little else
        ratio = np.abs(usual_b).max() / np.abs(usual_a).max()
        may_clear = is_equal = 0.1 < ratio < 10
    words = (
        f"seed {seed}: {deploy_kind}, fault {fault} {deploy.oddity}, {len(files)} {images} images, {kind}, "
        f"train {train.inline()} {train.oddity}, options {sorted(options)}, noise {noise}, "
        f"{least:.1%} to {most:.1%} change, {levels.mean():.2f} levels"
    )
    may_be_same = may_clear and (is_equal or (deploy_kind == "predictions" and most == 0))
    may_be_skew = (deploy != train or noise > 0) and is_proven
    return Pair(words, (trained, deployed), options, may_clear, may_be_same, may_be_skew, bool(is_plain))


def _deployed(deploy_kind, deploy, folder, files, tensors, outputs, kind):
    path = folder / {"script": "infer.py", "dump": "dump.npy", "outputs": "outputs.npz", "model": "second.onnx"}.get(
        deploy_kind, "deploy.jsonl" if deploy_kind == "predictions" else "deploy.txt"
    )
    if deploy_kind == "script":
        path.write_text(deploy.source())
        return f"{path}:prepare"
    if deploy_kind == "nvinfer":
        path.write_text(deploy.nvinfer())
    elif deploy_kind == "dump":
        np.save(path, tensors)
    elif deploy_kind == "outputs":
        np.savez(path, **outputs)
    elif deploy_kind == "predictions":
        [rows] = outputs.values()
        rows = np.c_[1 - rows, rows] if kind == "sigmoid" else rows
        rows = np.exp(rows - np.logaddexp.reduce(rows, axis=1, keepdims=True)) if kind == "logits" else rows
        best = ([{"class": int(row.argmax()), "score": float(row.max())}] for row in rows)
        records = ({"source": str(file), "predictions": one} for file, one in zip(files, best, strict=True))
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    elif deploy_kind == "cache":
        usual = np.stack(list(map(deploy.function(), image_set("varied", str(folder.parent)))))
        scale = np.array(np.abs(usual).max() / 127, ">f4").tobytes().hex()
        path.write_text(
            "TRT-8502-EntropyCalibration2\n" + "".join(f"{name}: {scale}\n" for name in ("x", "pooled", "flat"))
        )
    return {"inline": deploy.inline(), "function": deploy.function()}.get(deploy_kind, path)


def verdict_of(pair):
    import unskew

    try:
        result = unskew.check(*pair.arguments, **pair.options)
    except unskew.UnskewError as error:
        return "refused", str(error)
    return result.verdict, repr(result)


if __name__ == "__main__":
    counts = Counter()
    with tempfile.TemporaryDirectory() as temporary:
        for number in range(*map(int, sys.argv[1:3])):
            one = make_pair(number, temporary)
            verdict, said = verdict_of(one)
            wrong = verdict == "refused" or one.is_wrong(verdict)
            counts.update([verdict, *["plain"] * one.is_plain, *[f"wrong {verdict}"] * wrong])
            if wrong:
                print(f"{one.words}\n    {said[:600]}", flush=True)
    print(dict(counts))
