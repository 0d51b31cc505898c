"""All that can be said of INT8 ranges without running the model."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from unskew.diagnose.calibration.inputs import RECALIBRATE, guess_input, input_finding, peak
from unskew.diagnose.folded import before_folded, normalizes_twice
from unskew.diagnose.model_checks import visible_model
from unskew.diagnose.result import CheckFinding
from unskew.errors import UnskewError
from unskew.formats.calibration import Calibration, is_calibration, read_calibration
from unskew.formats.kinds import file_kind
from unskew.formats.model_file import read_model
from unskew.formats.pipeline import Pipeline
from unskew.graph.inspect import inspect_onnx, load_onnx
from unskew.sources import is_name, is_present, load_carried
from unskew.text import listed

if TYPE_CHECKING:
    import onnx

_DEAD = 1e-12


@dataclass(frozen=True)
class Audit:
    findings: list[CheckFinding]
    input: str | None  # the tensor whose range tells the normalisation
    compared: bool  # whether that range was held against a recipe
    remark: str  # how that went, or why it could not be done
    input_finding: CheckFinding | None = None  # also among `findings`


def holds_only_ranges(argument: object) -> bool:
    """Whether this is a cache, a scales JSON, or a Q/DQ model with no recipe of its own."""
    if is_name(argument) or not is_present(argument):
        return False
    path = Path(str(argument))
    return is_calibration(path) or (quantised_model(path) is not None and not load_carried(path))


def quantised_model(path: Path) -> "onnx.ModelProto | None":
    """The model in this file, if it is ONNX with Q/DQ nodes."""
    if file_kind(path) != "onnx":
        return None
    from unskew.graph.qdq import is_quantised  # loads onnx

    return read_model(path) if is_quantised(load_onnx(path)) else None


def read_ranges(path: Path) -> tuple[Calibration, "onnx.ModelProto | None"]:
    """From a cache, a scales JSON or a Q/DQ model, which then comes with them."""
    if model := quantised_model(path):
        from unskew.diagnose.calibration.qdq import read_qdq

        return read_qdq(model, path), model
    if file_kind(path) != "other":
        raise UnskewError("holds no INT8 ranges. Give a calibration cache, a scales JSON or a Q/DQ model.", path)
    return read_calibration(path), None


def float_model(path: Path, key: str | None = None) -> "onnx.ModelProto":
    """The model that a cache or a scales JSON is for."""
    if quantised_model(path):
        raise UnskewError("has Q/DQ nodes, so TensorRT ignores any cache. Give the float model.", path)
    return read_model(path, key)


def as_fed(train: Pipeline, model: object) -> Pipeline:
    """With the recipe of the tensor that the exported model takes, which leaves out what its graph does."""
    path = visible_model(model)
    carried = load_carried(path) if path else None
    if carried and carried.training:
        train = train.as_trained()
        return carried if carried.folded else replace(train, head=carried.head)
    inside = inspect_onnx(path).normalization if path else None
    if train.training:
        return train
    folded = (inside,) if inside and normalizes_twice(train.recipe, inside) else train.folded
    return replace(train.with_recipe(before_folded(train.recipe, folded)), folded=()) if folded else train


def audit(
    calibration: Calibration,
    fed: Pipeline | None = None,
    model: "onnx.ModelProto | None" = None,
    in_float: Collection[str] = (),
) -> Audit:
    """`fed` comes from `as_fed`, and `in_float` names the layers that the build keeps out of INT8."""
    findings = list(map(CheckFinding.of, calibration.findings))
    if model is None:
        tensor, vital = guess_input(calibration), None
    else:
        from unskew.diagnose.calibration import coverage  # loads onnx

        tensor, vital = coverage.input_tensor(model, calibration), coverage.layer_inputs(model)
        if calibration.form != "qdq":
            findings += coverage.coverage_findings(model, calibration, in_float)
        findings += coverage.shared_scale(model, calibration, in_float)
    dead = [name for name, value in calibration.ranges.items() if not _DEAD < value < math.inf]
    findings += _dead_findings(calibration, dead, tensor, vital)

    if tensor is None or tensor in dead:
        way_out = " Give --model." if model is None else ""
        return Audit(findings, tensor, False, f"No range is known for the input, so the normalisation is not.{way_out}")
    if fed is None or "normalization" in fed.unstated:
        return Audit(findings, tensor, False, "Training's normalization is unstated, so no input range is wrong.")
    wrong = input_finding(calibration, tensor, fed)
    value, most = calibration.ranges[tensor], peak(fed.recipe)
    remark = f"The input's range is {value:.5g}, and the recipe reaches {most:.5g}."
    return Audit([*filter(None, [wrong]), *findings], tensor, True, remark, wrong)


def _dead_findings(
    calibration: Calibration, dead: list[str], image: str | None, vital: list[str] | None
) -> list[CheckFinding]:
    """`vital` are the tensors that layers take, if the model is known. TensorRT gives constants ranges too."""
    if not dead:
        return []
    fatal = [name for name in dead if name == image or name in (vital or ())]
    named = fatal or dead
    summary = f"The range of {listed(named, most=4)} is zero, infinite or not a number."
    where = tuple(map(calibration.origin, named[:4]))
    if fatal:
        summary += " Calibration saw blank images or overflowed, and INT8 loses all that passes there."
        return [CheckFinding("calibration", summary, RECALIBRATE, where)]
    if vital is None and not all(name.startswith("(Unnamed") for name in dead):
        fix = "Give --model, to see whether a layer takes it."
        return [CheckFinding("calibration", summary, fix, where, verdict="unknown")]
    return [CheckFinding("calibration", summary, "None: no layer takes it.", where, verdict="harmless", note=True)]
