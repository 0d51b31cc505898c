"""Do the two sides mean the same classes by the same indices?"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from unskew.diagnose.model_checks import config_line, visible_model, where
from unskew.diagnose.result import CheckFinding
from unskew.formats.deepstream.labels import BUILT_IN
from unskew.formats.pipeline import Pipeline
from unskew.recipe.values import Array
from unskew.tasks.answers import Answer, Boxes, Mask, Scores
from unskew.tasks.words import describe_head
from unskew.text import listed

_BACKGROUND = {"background", "bg", "unlabeled", "n/a"}
_TAO_PARSERS = {"ssd_nms": "NvDsInferParseCustomNMSTLT", "batched_nms": "NvDsInferParseCustomBatchedNMSTLT"}


def class_findings(train: Pipeline, deploy: Pipeline) -> Iterator[CheckFinding]:
    # Where the model is at hand, its own outputs settle which head is right.
    if not visible_model(deploy.model) and (head := _other_head(train, deploy)):
        yield head
    labels = list(_other_labels(train, deploy)) if labels_comparable(train, deploy) else []
    yield from labels
    if count := _other_count(train, deploy):
        # A label file of the wrong length is one fault, and a config that already says so needs no echo.
        echoes = count.lines and any(count.lines == own.lines for own in deploy.findings)
        if not echoes and (deploy.head.classes or all(finding.harmless for finding in labels)):
            yield count


def _other_head(train: Pipeline, deploy: Pipeline) -> CheckFinding | None:
    mine, theirs = train.head, deploy.head
    found = partial(CheckFinding, "head", train=describe_head(mine), deploy=describe_head(theirs))
    if {mine.task, theirs.task} == {"classification", "detection"} and theirs.parser:
        return found(
            f"The model was trained for {mine.task}, and the config is for {theirs.task}.",
            f"Set the config up for {mine.task}.",
            where(deploy, "head", "network-type"),
            config_line(deploy, "network-type", int(mine.task == "classification")),
        )
    if mine.name == theirs.name or not {mine.name, theirs.name} <= {*_TAO_PARSERS, "detectnet"} or not theirs.parser:
        return None
    # A config with no parser may be a part of one, or leave the outputs to the application.
    unnamed, right = theirs.parser == BUILT_IN, _TAO_PARSERS.get(str(mine.name))
    return found(
        f"{'The built-in parser' if unnamed else theirs.parser} cannot read the outputs of {train.system}.",
        f"Use {right}." if right else "Use the built-in parser: delete this line.",
        where(deploy, "head", theirs.parser),
        config_line(deploy, "parse-bbox-func-name", right) if right else (),
        "harmless" if unnamed else "skew",
        note=unnamed,
    )


def _other_labels(train: Pipeline, deploy: Pipeline) -> Iterator[CheckFinding]:
    for mine, theirs in zip(train.labels, deploy.labels, strict=False):
        found = partial(
            CheckFinding,
            "labels",
            origins=deploy.origins.get("labels", ()),
            train=listed(mine, most=8),
            deploy=listed(theirs, most=8),
            train_origins=train.origins.get("labels", ()),
        )
        if summary := _disagreement(mine, theirs):
            lines = (";".join(mine),) if deploy.head.parser and deploy.head.task == "classification" else mine
            yield found(summary, "List the labels in training's order.", lines=lines)
            return
        pairs = zip(mine, theirs, strict=False)
        if renamed := [f"{a!r} is {b!r}" for a, b in pairs if _key(a) != _key(b) and _key(a) not in _BACKGROUND]:
            summary = f"The deployment has other names for some classes: {listed(renamed, most=3)}."
            yield found(summary, "If they mean other things, use this model's labels.", verdict="harmless", note=True)


def _other_count(train: Pipeline, deploy: Pipeline) -> CheckFinding | None:
    wanted, stated = _class_count(train), _class_count(deploy)
    spare = sum(_key(name) in _BACKGROUND for names in train.labels[:1] for name in names[-1:])
    if not wanted or not stated or wanted - spare <= stated <= wanted + (train.head.task == "detection"):
        return None
    return CheckFinding(
        "labels",
        f"Training has {wanted} classes, and the deployment {stated}.",
        f"Give the deployment {wanted} classes, and a label for each.",
        where(deploy, "head", "classes") if deploy.head.classes else deploy.origins.get("labels", ()),
        config_line(deploy, "num-detected-classes", wanted) if deploy.head.boxes else (),
        train=f"{wanted} classes",
        deploy=f"{stated} classes",
        train_origins=train.origins.get("labels") or train.origins.get("head", ()),
    )


def labels_comparable(train: Pipeline, deploy: Pipeline) -> bool:
    """Lists with no name in common, such as ids and words, say nothing about each other's order."""
    return any(_keys(a) & _keys(b) - _BACKGROUND for a, b in zip(train.labels, deploy.labels, strict=False))


def translation(train: Pipeline, deploy: Pipeline) -> Callable[[Answer], Answer]:
    """Renumber the deployment's answers as training numbers the labels that they carry."""
    index = {_key(name): at for at, name in reversed(list(enumerate(train.labels[0])))}
    mine = [*map(_key, train.labels[0]), *[None] * len(deploy.labels[0])]
    table = [at if mine[at] == _key(name) else index.get(_key(name), at) for at, name in enumerate(deploy.labels[0])]

    def renumbered(classes: Array) -> Array:
        return np.where((classes >= 0) & (classes < len(table)), np.take(table, classes, mode="clip"), classes)

    def translate(answer: Answer) -> Answer:
        if isinstance(answer, Boxes | Mask):
            return replace(answer, classes=renumbered(answer.classes))
        if isinstance(answer, Scores):
            first = answer.outputs[0]
            scores = np.full(max(len(first), len(mine)), -np.inf, np.float32)
            np.maximum.at(scores, renumbered(np.arange(len(first))), first)
            return replace(answer, outputs=(scores, *answer.outputs[1:]))
        return replace(answer, characters=tuple(renumbered(np.array(answer.characters, int)).tolist()))

    return translate


def _disagreement(mine: Sequence[str], theirs: Sequence[str]) -> str | None:
    known = _keys(mine)
    moved = [at for at, name in enumerate(theirs) if _key(name) in known and _keys(mine[at : at + 1]) != {_key(name)}]
    if not moved:
        return None
    at = moved[0]
    meant = repr(mine[at]) if at < len(mine) else "nothing"
    how_many = "1 label is" if len(moved) == 1 else f"{len(moved)} labels are"
    return f"{how_many} out of place: class {at} is {meant} in training, and {theirs[at]!r} when deployed."


def _class_count(pipeline: Pipeline) -> int | None:
    if pipeline.head.task in ("text", "other") or len(pipeline.labels) > 1:
        return None
    return pipeline.head.classes or (len(pipeline.labels[0]) if pipeline.labels else None)


def _key(name: str) -> str:
    return name if len(name) == 1 else re.sub(r"[\s_-]+", " ", name).strip().casefold()


def _keys(names: Sequence[str]) -> set[str]:
    return set(map(_key, names))
