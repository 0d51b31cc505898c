"""`convert`: carry INT8 ranges between a cache, a scales JSON and a Q/DQ model."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from unskew.diagnose.calibration.audit import audit, float_model, read_ranges
from unskew.errors import UnskewError
from unskew.exit_codes import exit_code
from unskew.files import atomic, refuse_overwriting
from unskew.findings import Finding
from unskew.formats.calibration import Calibration, dumps_cache, dumps_scales, precisions_beside
from unskew.read_cache import reading_once
from unskew.runtime.options import ModelOptions
from unskew.runtime.resolve import NO_RECIPE, resolve
from unskew.text import listed

if TYPE_CHECKING:
    import onnx


@dataclass(frozen=True)
class ConvertResult:
    files: tuple[str, ...]
    ranges: int
    notes: tuple[str, ...]
    findings: tuple[Finding, ...]

    @property
    def exit_code(self) -> int:
        return exit_code("skew" if any(finding.verdict == "skew" for finding in self.findings) else None)


@reading_once()
def convert(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    model: object = None,
    tensorrt: str | None = None,
    float_output: str | os.PathLike[str] | None = None,
    key: str | None = None,
    force: bool = False,
) -> ConvertResult:
    """`output` is a Q/DQ model if it ends in .onnx, a scales JSON if in .json, and otherwise a cache."""
    source, output = Path(source), Path(output)
    calibration, quantised = read_ranges(source)
    if quantised is None and float_output:
        raise UnskewError("is not a Q/DQ model, so there is no float model in it. Leave out --float-output.", source)
    given = None if model is None else resolve(model, NO_RECIPE, ModelOptions(key=key)).require_source()
    graph = float_model(given) if given else None
    in_float = precisions_beside(source)
    found = audit(calibration, None, graph or quantised, in_float)
    # The input goes first, where readers with no model look for it.
    ranges = dict(sorted(calibration.finite.items(), key=lambda item: item[0] != found.input))
    if not ranges:
        raise UnskewError("holds no usable range. Calibrate again.", source)
    notes = []
    if lost := [name for name in calibration.ranges if name not in ranges]:
        notes.append(f"Left out, as their range is not a positive number: {listed(lost, most=4)}.")

    if output.suffix.lower() == ".onnx":
        graph = graph or (quantised and _stripped(quantised))
        if graph is None:
            raise UnskewError("holds ranges but no graph. Give the float model with --model.", source)
        files = {output: _with_qdq(graph, ranges, in_float, source)}
    else:
        is_json = output.suffix.lower() == ".json"
        files = {output: dumps_scales(ranges) if is_json else dumps_cache(ranges, tensorrt or _version(calibration))}
        if quantised and not (model or float_output):
            notes.append("TensorRT ignores a cache for a Q/DQ model. --float-output writes the model to use it with.")
    if float_output and quantised:
        if Path(float_output).resolve() == output.resolve():
            raise UnskewError("is named for both outputs. Give --float-output a name of its own.", output)
        files[Path(float_output)] = _stripped(quantised).SerializeToString()
    refuse_overwriting(Path(), files, force, [source, given and given.name])
    with ExitStack() as together:  # no file takes its name until all are written
        for path, data in files.items():
            together.enter_context(atomic(path)).write_bytes(data)
    problems = tuple(finding for finding in found.findings if not finding.harmless)
    return ConvertResult(tuple(map(str, files)), len(ranges), tuple(notes), problems)


def _version(calibration: Calibration) -> str:
    if calibration.tensorrt is None:
        raise UnskewError("a cache is for one TensorRT version. Give the device's, as in --tensorrt 10.3.")
    return str(calibration.tensorrt)


def _stripped(model: "onnx.ModelProto") -> "onnx.ModelProto":
    from unskew.diagnose.calibration.qdq import without_qdq  # loads onnx

    return without_qdq(model)


def _with_qdq(model: "onnx.ModelProto", ranges: dict[str, float], in_float: dict[str, str], source: Path) -> bytes:
    from unskew.graph.qdq import insert_qdq, is_quantised

    result = insert_qdq(model, ranges, in_float)
    if not is_quantised(result):
        raise UnskewError("has a range for no layer's input. Give the model that it was made for as --model.", source)
    return result.SerializeToString()
