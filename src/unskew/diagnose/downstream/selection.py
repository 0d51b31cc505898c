"""Boxes that one side keeps and the other drops: floors, limits and suppression."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from unskew.diagnose.downstream.pairs import LEAST, Cause, Evidence, Pair
from unskew.diagnose.result import CheckFinding
from unskew.measure.changes import GRAZE
from unskew.tasks.answers import Boxes
from unskew.tasks.overlap import iou_matrix, suppress

_IOUS = [step / 20 for step in range(16, 0, -1)]
_EXPLAINS = 0.3  # the share of the changed decisions that a cause must account for


def score_floor(evidence: Evidence[Boxes]) -> Cause[Boxes] | None:
    floor = lowest_score(evidence.pairs)
    if not evidence.threshold < floor < 1:
        return None
    finding = CheckFinding(
        "head",
        f"The deployment has a score floor: it keeps no box under {floor:.2f}.",
        f"Lower its threshold or, if that floor is meant, give --threshold {floor:.2f}.",
    )
    return _best(evidence, [_on_ours(finding, lambda boxes: boxes[boxes.scores >= floor])])


def box_limit(evidence: Evidence[Boxes]) -> Cause[Boxes] | None:
    counts = [len(pair.theirs) for pair in evidence.pairs]
    most = max(counts)
    finding = CheckFinding("head", f"The deployment keeps only the best {most} boxes of an image.", "Raise its top-k.")
    return _best(evidence, [_on_ours(finding, lambda boxes: boxes[:most])]) if most and counts.count(most) > 1 else None


def suppression(evidence: Evidence[Boxes]) -> Cause[Boxes] | None:
    return _best(evidence, _suppressions(evidence))


def unlisted(evidence: Evidence[Boxes]) -> Cause[Boxes] | None:
    """COCO results have no entry for an image without boxes, so only a sure box of ours shows that one is missing."""
    sure = max(evidence.threshold, lowest_score(evidence.pairs)) + GRAZE
    names = [p.sample.name for p in evidence.pairs if not len(p.theirs) and (p.ours.scores > sure).any()]
    cause = Cause[Boxes](missing_images(names), lambda p: p if len(p.theirs) else replace(p, theirs=p.ours))
    others = replace(evidence, pairs=[pair for pair in evidence.pairs if len(pair.theirs)]).tally().share
    return cause if names and others.decisions and others.value < 0.05 else None


def missing_images(names: list[str]) -> CheckFinding:
    return CheckFinding(
        "config",
        f"Images are missing from the file: {len(names)}, such as {', '.join(names[:2])}.",
        "Find out why the deployment skipped them, or leave them out of --images.",
        verdict="unknown",
    )


def lowest_score(pairs: Iterable[Pair[Boxes]]) -> float:
    return min((float(pair.theirs.scores.min()) for pair in pairs if len(pair.theirs)), default=np.inf)


def _suppressions(evidence: Evidence[Boxes]) -> Iterator[Cause[Boxes]]:
    none = max(_closest(pair.theirs) for pair in evidence.spread().pairs) > 0.9
    for iou in _IOUS:
        nms = f"non-maximum suppression at an IoU of about {iou:g}"
        if none:
            few = CheckFinding("head", "The deployment does no suppression: its boxes repeat.", f"Add {nms}.")
        else:
            few = CheckFinding("head", "The deployment suppresses too few boxes.", f"Use {nms}.")
        yield Cause(few, partial(_on_theirs, partial(suppress, iou=iou, top_k=None)))
    for how, fix, seen_as in _TOO_MANY:
        for iou in _IOUS:
            finding = CheckFinding("head", f"The deployment suppresses too many boxes: {how} {iou:g}.", fix)
            yield _on_ours(finding, partial(_survivors, seen_as, iou))


def _without_classes(boxes: Boxes) -> Boxes:
    return replace(boxes, classes=np.zeros_like(boxes.classes))


def _corners_as_sides(boxes: Boxes) -> Boxes:
    return boxes.moved_to(np.hstack([boxes.xyxy[:, :2], boxes.xyxy[:, :2] + boxes.xyxy[:, 2:]]))


_NMS_BOXES = "Give the suppression x, y, width and height, as cv2.dnn.NMSBoxes wants."
_TOO_MANY: tuple[tuple[str, str, Callable[[Boxes], Boxes]], ...] = (
    ("from an IoU of about", "Use training's overlap.", lambda boxes: boxes),
    ("across classes, from an IoU of about", "Suppress within each class.", _without_classes),
    ("it takes corners for widths and heights, at an IoU of about", _NMS_BOXES, _corners_as_sides),
    (
        "across classes, and it takes corners for widths and heights, at an IoU of about",
        f"{_NMS_BOXES} Suppress within each class.",
        lambda boxes: _without_classes(_corners_as_sides(boxes)),
    ),
)


def _survivors(seen_as: Callable[[Boxes], Boxes], iou: float, boxes: Boxes) -> Boxes:
    """The boxes are best first, so their place can stand in for the score and name those that are kept."""
    kept = suppress(replace(seen_as(boxes), scores=-np.arange(len(boxes))), iou, None)
    return boxes[-kept.scores]


def _closest(boxes: Boxes) -> float:
    best = boxes[:100]
    ious = iou_matrix(best.xyxy, best.xyxy) * (best.classes[:, None] == best.classes)
    return float(np.triu(ious, 1).max(initial=0))


def _on_ours(finding: CheckFinding, keep: Callable[[Boxes], Boxes]) -> Cause[Boxes]:
    return Cause(finding, lambda pair: replace(pair, ours=keep(pair.ours)))


def _on_theirs(keep: Callable[[Boxes], Boxes], pair: Pair[Boxes]) -> Pair[Boxes]:
    return replace(pair, theirs=keep(pair.theirs))


def _best(evidence: Evidence[Boxes], causes: Iterable[Cause[Boxes]]) -> Cause[Boxes] | None:
    """The first cause that leaves the fewest changes. It must keep the boxes on which the two sides agree."""
    few = evidence.spread()
    before = few.tally().share
    if before.changed < LEAST:
        return None
    agreed = before.decisions - before.changed
    tried = [(few.undoing([cause]).tally().share, cause) for cause in causes]
    fair = [(share.changed, cause) for share, cause in tried if share.decisions - share.changed >= 0.95 * agreed > 0]
    after, cause = min(fair, key=lambda one: one[0], default=(before.changed, None))
    return cause if before.changed - after >= max(LEAST, _EXPLAINS * before.changed) else None
