"""What is particular to nvinfer: how its config tells the task."""

from unskew.formats.deepstream.boxes import class_settings, nvinfer_boxes
from unskew.formats.deepstream.config import Config, Element
from unskew.formats.deepstream.keys import CLASS_ATTRS
from unskew.formats.deepstream.parsers import parsed_head
from unskew.tasks.head import Head, TaskName

NVINFER = Element("nvinfer")

TASKS: dict[int, TaskName] = {0: "detection", 1: "classification", 2: "segmentation", 3: "instance_segmentation"}
_DETECTOR_KEYS = ("num-detected-classes", "cluster-mode", "parse-bbox-func-name")


def nvinfer_head(config: Config) -> Head:
    kind = config["network-type"] or config["is-classifier"]
    if not kind and not any(config[key] for key in _DETECTOR_KEYS) and not class_settings(config, *CLASS_ATTRS):
        # By default it is a detector of no classes, which nobody means. The lines that say more were left out.
        _untyped(config)
        return Head()
    task = TASKS.get(kind.integer(0), "other")
    head = parsed_head(config, task)
    if task in ("detection", "instance_segmentation"):
        return nvinfer_boxes(config, head)
    unread = [node for node in class_settings(config, "threshold", "pre-cluster-threshold") if node.number(0.0)]
    if unread and task == "classification" and not config["classifier-threshold"]:
        summary = "[class-attrs-*] is read for detectors only, so this threshold has no effect."
        edits = (config.set_key("classifier-threshold", unread[-1].number(0.0)),)
        config.notes.add(
            "deepstream.threshold-ignored", summary, "Set it under [property].", *unread, edits=edits, wrong=False
        )
    return head


def _untyped(config: Config) -> None:
    config.notes.caveats.append("the post-processing, as the file does not say what kind of model it is")
    if not config.paste:
        clue = config["classifier-threshold"] or config["parse-classifier-func-name"]
        summary = "With no network-type, nvinfer takes the model for a detector."
        origin = config.origin("network-type", 0, "a detector")
        edits = (config.set_key("network-type", 1),)
        config.notes.add(
            "deepstream.network-type", summary, "For a classifier, say so.", clue, origin, edits=edits, wrong=bool(clue)
        )
