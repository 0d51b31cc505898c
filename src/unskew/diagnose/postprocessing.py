"""Set up both sides' heads so that their answers can be compared fairly."""

from dataclasses import dataclass, replace

from unskew.backends.base import Backend
from unskew.diagnose.model_checks import head_misfit
from unskew.diagnose.result import CheckFinding
from unskew.formats.pipeline import Pipeline
from unskew.measure.changes import GRAZE
from unskew.runtime.predictor import Predictor
from unskew.tasks.detection import NMS_IOU, THRESHOLD
from unskew.tasks.head import DETECTORS, Head
from unskew.tasks.words import describe_boxes

_LOWEST = 0.001  # as low as mAP is ever computed from
_USUAL_IOUS = (0.4, 0.8)


@dataclass(frozen=True)
class Heads:
    train: Head
    deploy: Head
    threshold: float  # from which a box is a decision
    detects: bool
    finding: CheckFinding | None  # to be measured, and dropped if it changes nothing
    not_compared: list[str]


def agree_heads(train: Pipeline, deploy: Pipeline, backend: Backend, threshold: float | None, low: bool) -> Heads:
    """With `low`, heads keep the weak boxes that mAP needs. What training does not state is never held against it."""
    mine, theirs = train.head, deploy.head
    if head_misfit(deploy, backend.signature) or not (theirs.name or theirs.parser):
        theirs = mine if mine.name else replace(theirs, name=None, task=None, parser=None, boxes=None)
    # An export may have changed the outputs, so the deployment knows best how to read them.
    name = mine.name if f"{mine.name}{theirs.name}".count("detr") == 2 else theirs.name or mine.name
    classes = mine.classes or theirs.classes
    name = Predictor(backend, replace(train, head=replace(mine, name=name, classes=classes))).identify()
    mine, theirs = replace(mine, name=name), replace(theirs, name=theirs.name or name)
    if name not in DETECTORS:
        unchecked = "score thresholds: a decision is the best class" if name == "classifier" else "post-processing"
        plain = replace(mine, parser=None)
        return Heads(plain, plain, 0.0, False, None, [unchecked])

    not_compared = []
    their_iou = theirs.boxes.default.iou if theirs.boxes else theirs.iou
    their_threshold = theirs.boxes.default.threshold if theirs.boxes else theirs.threshold
    if threshold is None and (mine.threshold or 0) > GRAZE:
        threshold = mine.threshold
    if threshold is None:
        threshold = min(max(their_threshold or THRESHOLD, 2 * GRAZE), 0.5)
        not_compared.append(f"the score threshold, which training does not set: boxes count from {threshold:g}")
    if name in NMS_IOU and mine.iou is None and their_iou and _USUAL_IOUS[0] <= their_iou <= _USUAL_IOUS[1]:
        mine = replace(mine, iou=their_iou)
        not_compared.append(f"the NMS overlap, which training does not state: both sides use {their_iou:g}")

    finding = None
    if deploy.head.boxes or (theirs.name, theirs.iou, theirs.threshold) != (name, mine.iou, mine.threshold):
        finding = CheckFinding(
            "head",
            "The deployment's post-processing keeps other boxes.",
            "Use training's score threshold, overlap and box limit.",
            deploy.origins.get("head", ()),
            train=describe_boxes(replace(mine, threshold=threshold)),
            deploy=describe_boxes(theirs),
            train_origins=train.origins.get("head", ()),
        )
    floor = _LOWEST if low else max(threshold - GRAZE, _LOWEST)
    return Heads(
        _lowered(mine, threshold, floor), _lowered(theirs, threshold, floor), threshold, True, finding, not_compared
    )


def _lowered(head: Head, threshold: float, floor: float) -> Head:
    """Let through the boxes that graze the threshold. A stricter threshold of the head's own still counts."""
    return head.with_thresholds(lambda own: floor if own <= threshold else own - GRAZE)
