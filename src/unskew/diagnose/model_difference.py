"""Say how a second model differs from the first: in precision or in substance, and from which layer on."""

from collections.abc import Sequence

import numpy as np

from unskew.backends.base import ModelSource
from unskew.diagnose.result import CheckFinding
from unskew.graph.number_format import NumberFormat, number_format
from unskew.measure.divergence import Divergence, Trace, first_divergence
from unskew.runtime.predictor import Picture, Predictor
from unskew.tasks.distance import ROUNDING, SAME

# How far a healthy layer strays from its float32 twin.
_USUAL_ERROR: dict[NumberFormat, float] = {"FP32": 10 * SAME, "FP16": 5 * ROUNDING, "INT8": 0.3}
_ROUND_DIFFERENTLY = "The two models round differently."
_EXPORT_AGAIN = "Export it again from the trained weights, in evaluation mode."


def model_finding(
    sources: Sequence[ModelSource],
    predictors: Sequence[Predictor],
    pictures: Sequence[Picture],
    apart: float,
) -> tuple[CheckFinding, bool]:
    """The finding for outputs that are `apart`, and whether a layer overflows."""
    graphs = [source.graph() if source.has_graph else None for source in sources]
    first, second = (number_format(graph) if graph else None for graph in graphs)
    narrow = second if second not in (None, "FP32", first) else first if first != "FP32" and first != second else None
    found = None
    if all(graphs):
        both = zip(graphs, predictors, strict=True)
        traces = (Trace(graph, one.backend.name).watch(one, pictures) for graph, one in both if graph)
        found = first_divergence(next(traces), next(traces), _USUAL_ERROR[narrow or "FP32"])
    overflows = found is not None and found.error == np.inf

    notes = [_where(found)] if found else ["No one layer stands out."] * all(graphs)
    if apart < np.inf:
        notes.append(f"The outputs are off by {100 * apart:.3g}% of their spread.")
    if narrow or (apart < ROUNDING and not found):
        layer = f"Keep {found.layer}" if found else "Keep its most sensitive layers"
        summary = f"The {'second' if narrow == second else 'first'} model computes in {narrow}."
        code, summary = ("precision.narrower", summary) if narrow else ("precision.rounding", _ROUND_DIFFERENTLY)
        finding = CheckFinding(code, summary, f"{layer} in FP32.", notes=tuple(notes))
    else:
        fix = _EXPORT_AGAIN if second else f"{_EXPORT_AGAIN} If it is an engine, try it in FP32."
        finding = CheckFinding(
            "model.differs", "The two models answer the same tensors differently.", fix, notes=tuple(notes)
        )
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
