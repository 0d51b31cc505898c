"""Outputs that the deployment never filled, or filled with what is not a number."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from unskew.diagnose.result import CheckFinding
from unskew.recipe.values import Array
from unskew.text import listed

_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_COPY_ALL = "Copy every output back from the device, and wait for the stream before reading any."


def never_filled(dump: Mapping[str, Array], ours: Mapping[str, Array]) -> list[str]:
    """Zeros are also what a detector gives when it finds nothing, or only class 0. `ours` may be empty."""
    blank = [name for name, array in dump.items() if array.size and not array.any()]
    # TensorRT's NMS pads the classes with -1, so only a positive value shows that there was something to report.
    reports = any((array > 0).any() for array in dump.values())
    if reports and len(blank) > 1:
        return blank
    return [name for name in blank if name in ours and (_is_dense(ours[name]) or (reports and (ours[name] % 1).any()))]


def unfilled_finding(names: Sequence[str], outputs: int) -> CheckFinding:
    which = f"{_word(len(names)).capitalize()} of the {_word(outputs)} outputs" if outputs > 1 else "The output"
    were, hold = ("were", "hold") if len(names) > 1 else ("was", "holds")
    return CheckFinding("head", f"{which} {were} never filled: {listed(names)} {hold} only zeros.", _COPY_ALL)


def blank_images(name: str, dumped: Array, ours: Array) -> CheckFinding | None:
    filled = int(dumped.reshape(len(dumped), -1).any(axis=1).sum())
    if not 0 < filled < len(dumped) or not _is_dense(ours):
        return None
    summary = f"{name} was filled for only {filled} of the {len(dumped)} images, and holds zeros for the rest."
    return CheckFinding("head", summary, "Set the batch size before running, and copy the whole batch back.")


def not_numbers(dump: Mapping[str, Array]) -> Iterator[CheckFinding]:
    if names := [name for name, array in dump.items() if np.isnan(array).any() or np.isposinf(array).any()]:
        yield CheckFinding(
            "precision",
            f"NaN or infinity in {listed(names)}: a layer overflowed, or the buffer was never written.",
            "Run the model in FP32. If that cures it, give the FP16 model as DEPLOY to find the layer.",
        )


def faults_alone(dump: Mapping[str, Array], classifier: bool) -> Iterator[CheckFinding]:
    """What a dump shows with nothing to compare it to."""
    yield from not_numbers(dump)
    if names := never_filled(dump, {}):
        yield unfilled_finding(names, len(dump))
    elif names := [name for name, array in dump.items() if not array.any()]:
        finding = unfilled_finding(names, len(dump))
        doubt = f"Only zeros in {listed(names)}: never filled, unless the model found nothing or only class 0."
        yield finding if classifier else replace(finding, summary=doubt, verdict="unknown")


def _is_dense(values: Array) -> bool:
    return values.dtype.kind == "f" and bool((values % 1 != 0).mean() > 0.5) and values.size > 1


def _word(number: int) -> str:
    return _WORDS[number - 1] if number <= len(_WORDS) else str(number)
