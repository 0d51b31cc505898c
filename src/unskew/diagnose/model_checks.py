"""Traps that show only when a pipeline is held against its model's graph."""

from collections.abc import Iterator
from pathlib import Path

from unskew.diagnose.folded import normalizes_twice
from unskew.errors import UnskewError
from unskew.findings import Finding, Kind, Origin
from unskew.formats.deepstream.advice import Adviser
from unskew.formats.pipeline import Pipeline
from unskew.graph.inspect import GraphInfo, inspect_onnx
from unskew.graph.signature import Signature
from unskew.recipe.facets import fixed_size
from unskew.recipe.steps import channel_count
from unskew.sources import is_present, onnx_path
from unskew.tasks.recognise import class_count, lengths
from unskew.text import listed, numbers


def visible_model(*models: object) -> Path | None:
    """The first of these that is an ONNX file on this machine."""
    return next((path for model in models if is_present(model) and (path := onnx_path(model))), None)


def model_traps(pipeline: Pipeline, model: Path) -> list[Finding]:
    info = inspect_onnx(model)
    return [*_input(pipeline, info), *_outputs(pipeline, info.signature), *_softmax(pipeline, info, model)]


def head_misfit(pipeline: Pipeline, signature: Signature) -> str | None:
    """Why the stated head cannot read the model's outputs, as far as their shapes show."""
    from unskew.graph.builder import Builder
    from unskew.tasks.fragments import FRAGMENTS, box_rows

    name, outputs = pipeline.head.name, signature.outputs
    size = signature.size or fixed_size(pipeline.recipe)
    if name is None or size is None or not all(tensor.shape and all(tensor.shape[1:]) for tensor in outputs):
        return None
    try:
        if name in FRAGMENTS:
            box_rows(Builder("head"), name, pipeline.head, outputs, size)
    except UnskewError:
        return f"The config reads the outputs as {name}, which does not fit {listed(outputs)}."
    if name == "classifier" and any(len(lengths(tensor)) > 1 for tensor in outputs):
        return f"The config expects a classifier, but the outputs are {listed(outputs)}."
    return None


def config_line(pipeline: Pipeline, key: str, value: str | float | tuple[int, ...]) -> tuple[str, ...]:
    """One of nvinfer's settings in the config's own syntax. Nothing if that kind of config has no such key."""
    adviser = pipeline.advise
    if isinstance(adviser, Adviser) and (adviser.element.name == "nvinfer" or key in adviser.element.paths):
        quoted = isinstance(value, str) and adviser.syntax == "prototext"
        return (adviser.line(key, f'"{value}"' if quoted else value),)
    return ()


def where(pipeline: Pipeline, kind: Kind, word: str = "") -> tuple[Origin, ...]:
    origins = pipeline.origins.get(kind, ())
    return tuple(origin for origin in origins if word in origin.text) or origins


def _input(pipeline: Pipeline, info: GraphInfo) -> Iterator[Finding]:
    signature, recipe = info.signature, pipeline.recipe
    size = fixed_size(recipe)
    if size and signature.size and size != signature.size:
        yield Finding(
            "model",
            f"The recipe gives {size}, but the model takes {signature.image}.",
            f"Set the input size to {signature.size}, or export the model for {size}.",
            where(pipeline, "geometry", "dims"),
            config_line(pipeline, "infer-dims", (signature.channels or 3, *signature.size)),
        )
    if signature.channels not in (None, channel_count(recipe.order)):
        summary = f"The recipe gives {recipe.order}, but the model takes {signature.image}."
        yield Finding("model", summary, "Give the model as many channels as it takes.", where(pipeline, "channels"))
    stated = pipeline.role == "deployment" and "layout" not in pipeline.unstated and recipe.order != "GRAY"
    if stated and signature.layout not in (None, recipe.output.layout):
        summary = f"The tensor is written as {recipe.output.layout}, but the model takes {signature.image}."
        yield Finding("layout", summary, f"Write the tensor as {signature.layout}.", where(pipeline, "layout"))
    if info.normalization and normalizes_twice(recipe, info.normalization):
        inside = info.normalization
        yield Finding(
            "normalization",
            f"Pixels are normalised twice: the model itself subtracts {numbers(inside.mean)} and multiplies by "
            f"{numbers(inside.scale)}.",
            "Leave to the model what it does for itself.",
            where(pipeline, "normalization"),
        )


def _outputs(pipeline: Pipeline, signature: Signature) -> Iterator[Finding]:
    head = pipeline.head
    if problem := head_misfit(pipeline, signature):
        is_classifier = all(len(lengths(tensor)) == 1 for tensor in signature.outputs)
        yield Finding(
            "head",
            problem,
            "Say that it is a classifier."
            if is_classifier
            else "Use a parser for these outputs, or export for this one.",
            where(pipeline, "head"),
            config_line(pipeline, "network-type", 1) if is_classifier else (),
        )
        return
    if head.name == "classifier" and head.parser == "built-in":
        for tensor in signature.outputs:
            if tensor.shape[1:2] == (1,) and lengths(tensor):
                summary = f"nvinfer takes the class count from the first axis after the batch, so {tensor} has one."
                yield Finding("head", summary, "Export the output as [batch, classes].", where(pipeline, "head"))
    # Pose and mask heads put more than classes in a row, and one output may stand for two classes.
    real = class_count(head.name, signature.outputs) if head.task in (None, "classification", "detection") else ()
    stated = [("labels", tuple(map(len, pipeline.labels))), ("head", (head.classes,) if head.boxes else ())]
    for kind, counts in stated:
        if real and counts and all(counts) and counts != real and (real, counts) != ((1,), (2,)):
            what = "labels" if kind == "labels" else "classes in the config"
            yield Finding(
                "labels",
                f"The model has {listed(real)} classes, but there are {listed(counts)} {what}.",
                "Use the labels and the class count of this model.",
                where(pipeline, "labels") if kind == "labels" else where(pipeline, "head", "classes"),
                config_line(pipeline, "num-detected-classes", real[0]) if head.boxes else (),
            )
            return


def _softmax(pipeline: Pipeline, info: GraphInfo, model: Path) -> Iterator[Finding]:
    head, last = pipeline.head, {tensor.producer for tensor in info.signature.outputs}
    flattened = "The best class stays, but its score shrinks towards 1 over the class count."
    if info.softmax_twice:
        origins = (Origin("file", "", str(model)),)
        yield Finding("head", f"The model applies softmax twice. {flattened}", "Export it with one.", origins)
    if head.name != "classifier":
        return
    if head.softmax and "Softmax" in last:
        yield Finding(
            "head",
            f"The model ends in softmax, and the parser applies a second. {flattened}",
            "Use nvinfer's built-in parser: delete this line.",
            where(pipeline, "head", "parse-classifier"),
        )
    if (head.softmax or last == {"Softmax"}) and head.threshold and head.threshold > 1:
        yield Finding(
            "head",
            f"Scores run from 0 to 1, so none passes the threshold {head.threshold:g}.",
            "Give it as a fraction.",
            where(pipeline, "head", "threshold"),
            config_line(pipeline, "classifier-threshold", head.threshold / 100),
        )
    if head.softmax is False and last <= {"Gemm", "Add", "MatMul", "Conv", "LogSoftmax", "GlobalAveragePool"}:
        effect = f"compares them with the threshold {head.threshold:g}" if head.threshold else "reports them as scores"
        yield Finding(
            "head",
            f"The model gives logits, not probabilities, and nvinfer applies no softmax: it {effect}, "
            "and gives no answer where all are negative.",
            "End the model in softmax.",
            where(pipeline, "head", "threshold"),
            verdict="skew" if head.threshold or "LogSoftmax" in last else "harmless",
        )
