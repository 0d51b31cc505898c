"""Heads in plain words."""

from unskew.tasks.detection import NMS_IOU, THRESHOLD
from unskew.tasks.head import DETECTORS, BoxRules, Head
from unskew.text import count


def describe_head(head: Head) -> str:
    parts = [(head.task or "").replace("_", " "), head.name if head.name != "classifier" else None]
    parts.append((head.classes and count(head.classes, "class")) or None)
    parts.append(head.parser and f"parser {head.parser}")
    if head.boxes or (head.name in DETECTORS and head.threshold is not None):
        parts.append(describe_boxes(head))
    elif head.threshold:
        parts.append(f"scores above {head.threshold:g}")
    return ", ".join(filter(None, parts))


def describe_boxes(head: Head) -> str:
    if head.boxes:
        return _deepstream(head.boxes)
    words = f"scores from {THRESHOLD if head.threshold is None else head.threshold:g}"
    if head.name in NMS_IOU:
        return f"{words}, NMS at IoU {NMS_IOU[head.name] if head.iou is None else head.iou:g}"
    return words


def _deepstream(rules: BoxRules) -> str:
    own = rules.default
    nms = f"NMS at IoU {own.iou:g}"
    clustering = {"nms": nms, "dbscan": "DBSCAN", "hybrid": f"DBSCAN then {nms}", "none": "no clustering"}
    parts = [f"scores from {max(own.threshold, own.post_threshold):g}", clustering[rules.clustering]]
    if own.top_k is not None:
        parts.append(f"at most {own.top_k} for each class")
    if rules.per_class:
        parts.append(f"other rules for {count(len(rules.per_class), 'class')}")
    if not rules.clip_to_frame:
        parts.append("boxes past the bottom edge dropped")
    return ", ".join(parts)
