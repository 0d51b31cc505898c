"""Say how a second model differs from the first: in precision or in substance, and from which layer on."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from unskew.diagnose.result import CheckFinding
from unskew.formats.kinds import file_kind
from unskew.formats.model_file import read_graph
from unskew.graph.number_format import NumberFormat, number_format
from unskew.measure.divergence import Divergence, Trace, first_divergence
from unskew.runtime.predictor import Picture, Predictor
from unskew.sources import is_name
from unskew.tasks.distance import ROUNDING, SAME

# How far a healthy layer strays from its float32 twin.
_USUAL_ERROR: dict[NumberFormat, float] = {"FP32": 10 * SAME, "FP16": 5 * ROUNDING, "INT8": 0.3}
_EXPORT_AGAIN = "Export it again from the trained weights, in evaluation mode."


def graph_path(model: object) -> Path | None:
    is_file = isinstance(model, str | os.PathLike) and not is_name(model)
    return Path(str(model)) if is_file and file_kind(Path(str(model))) in ("onnx", "etlt") else None


def model_finding(
    models: tuple[object, object],
    predictors: Sequence[Predictor],
    pictures: Sequence[Picture],
    apart: float,
    key: str | None,
) -> tuple[CheckFinding, bool]:
    """The finding for outputs that are `apart`, and whether a layer overflows."""
    paths = list(map(graph_path, models))
    first, second = (number_format(read_graph(path, key)) if path else None for path in paths)
    narrow = second if second not in (None, "FP32", first) else first if first != "FP32" and first != second else None
    found = None
    if paths[0] and paths[1]:
        traces = (Trace(path, key).watch(one, pictures) for path, one in zip(paths, predictors, strict=True) if path)
        found = first_divergence(next(traces), next(traces), _USUAL_ERROR[narrow or "FP32"])
    overflows = found is not None and found.error == np.inf

    notes = [_where(found)] if found else ["No one layer stands out."] * all(paths)
    if apart < np.inf:
        notes.append(f"The outputs are off by {100 * apart:.3g}% of their spread.")
    if narrow or (apart < ROUNDING and not found):
        layer = f"Keep {found.layer}" if found else "Keep its most sensitive layers"
        summary = f"The {'second' if narrow == second else 'first'} model computes in {narrow}."
        summary = summary if narrow else "The two models round differently."
        finding = CheckFinding("precision", summary, f"{layer} in FP32.", notes=tuple(notes))
    else:
        fix = _EXPORT_AGAIN if second else f"{_EXPORT_AGAIN} If it is an engine, try it in FP32."
        finding = CheckFinding("model", "The two models answer the same tensors differently.", fix, notes=tuple(notes))
    return finding, overflows


def _where(found: Divergence) -> str:
    if found.error == np.inf:
        return (
            f"The first layer that diverges is {found.layer}: it overflows, and {found.tensor} holds infinity or NaN."
        )
    how = (
        f"{100 * found.error:.3g}% off the first model's {found.twin}"
        if found.twin
        else "like none of the first model's"
    )
    return f"The first layer that diverges is {found.layer}: its tensor {found.tensor} is {how}."
