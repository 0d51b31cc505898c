"""`check` where DEPLOY holds INT8 ranges, or names a file that does."""

import os
from dataclasses import replace
from pathlib import Path

from unskew.data.files import find_files
from unskew.diagnose.calibration.audit import (
    Audit,
    as_fed,
    audit,
    float_model,
    holds_only_ranges,
    quantised_model,
    read_ranges,
)
from unskew.diagnose.model_checks import visible_model
from unskew.diagnose.request import Request
from unskew.diagnose.result import CheckFinding, CheckResult, ranked
from unskew.errors import UnskewError
from unskew.findings import Origin
from unskew.formats.calibration import is_calibration, precisions_beside, read_calibration, read_precisions
from unskew.formats.model_file import read_model
from unskew.graph.session import has_runtime
from unskew.sources import is_name, is_present

BLIND_SPOTS = "channel order, resizing, cropping, and 0 to 1 against -1 to 1: a range cannot reveal them"
_SIMULATED = "TensorRT's own kernels: the simulation rounds the inputs and weights of layers, and it may round more"


def holds_ranges(request: Request) -> bool:
    """A Q/DQ model that has a recipe or a float model to go with it takes their route, and `with_ranges` follows."""
    path = request.deploy_file
    return path is not None and holds_only_ranges(path) and (request.model is None or is_calibration(path))


def check_calibration(request: Request) -> CheckResult:
    path = Path(str(request.deploy_file))
    if request.images is not None:
        find_files(request.images)  # a slip is named even where the audit ends before they are needed
    (calibration, model), in_float = read_ranges(path), precisions_beside(path)
    source = path if model else _model_file(request)
    model = model or (float_model(source, request.key) if source else None)
    fed = as_fed(request.train, source)
    found = audit(calibration, fed, model, in_float)
    findings, not_compared, run = found.findings, [BLIND_SPOTS], None
    if model is None:
        not_compared.append("whether the ranges belong to the model and cover it: give --model")
    if model and request.images is not None and calibration.form != "qdq" and has_runtime():
        from unskew.diagnose.calibration.simulate import simulate  # loads Numba

        run = simulate(request, request.images, calibration, fed, model, in_float)
    if run is None:
        not_compared.append("what INT8 costs: give the float model as --model, and --images")
        result = request.result(findings, not_compared, None, _questions(request, found))
        return _reworded(result, found)

    findings = [*(f for f in findings if f is not found.input_finding), _blamed(run.finding, found.input_finding)]
    result = request.result(
        findings,
        [*not_compared, _SIMULATED],
        run.total,
        _questions(request, replace(found, compared=True)),
        accuracy=run.accuracy,
        unreadable=run.comparison.unreadable,
    )
    if result.verdict == "skew" and all(f.harmless or f.kind == "precision" for f in findings):
        return replace(result, reason=f"The ranges are sound, and INT8 itself has this cost. {result.reason}")
    return result


def with_ranges(request: Request, result: CheckResult) -> CheckResult:
    """Add the audit of a deployment's Q/DQ model, or of the cache that its nvinfer config names."""
    deploy = result.deploy_pipeline
    if "calibration" not in request.only or holds_ranges(request):
        return result
    given = request.model if request.model_given else None
    path = visible_model(request.deploy_file, given, deploy and deploy.model)
    cache = deploy.engine.cache if deploy and deploy.engine else None
    if path and quantised_model(path):
        calibration, model = read_ranges(path)
        found = audit(calibration, as_fed(request.train, path), model)
    elif deploy and deploy.engine and cache and is_present(cache):
        try:
            calibration, in_float = read_calibration(cache), read_precisions(deploy.engine.config)
        except UnskewError as error:
            where = (Origin("file", "", error.file, error.line),)
            return _adding(result, [CheckFinding("calibration", f"INT8 cannot be set up: {error}", "Mend it.", where)])
        found = audit(calibration, as_fed(request.train, path), read_model(path) if path else None, in_float)
    else:
        absent = (f"the INT8 ranges: {cache} is not there",) if cache else ()
        return replace(result, not_compared=(*result.not_compared, *absent))
    gap = "in calibration, " + BLIND_SPOTS if found.compared else "the normalisation that calibration saw"
    return _adding(replace(result, not_compared=(*result.not_compared, gap)), found.findings)


def _blamed(cost: CheckFinding, cause: CheckFinding | None) -> CheckFinding:
    """Calibration on other values moves every range, so the input's finding and the cost are one fault."""
    if cause is None:
        return cost
    return replace(
        cost,
        kind=cause.kind,
        summary=cause.summary,
        fix=cause.fix,
        origins=cause.origins,
        train=cause.train,
        deploy=cause.deploy,
        train_origins=cause.train_origins,
        notes=(*cause.notes, cost.summary, *cost.notes),
    )


def _adding(result: CheckResult, findings: list[CheckFinding]) -> CheckResult:
    result = replace(result, findings=ranked([*result.findings, *findings]))
    worst = next(iter(ranked(findings)), None)
    if worst is None or worst.harmless or result.verdict in ("skew", worst.verdict):
        return result
    return replace(result, verdict=worst.verdict, reason=worst.summary)


def _model_file(request: Request) -> Path | None:
    """A model that only TRAIN names is passed over if it is not ONNX."""
    if not request.model_given:
        return visible_model(request.model)
    if is_name(request.model) or not isinstance(request.model, str | os.PathLike):
        raise UnskewError("ranges name the tensors of one ONNX file. Give that file as --model.")
    return Path(request.model)


def _questions(request: Request, found: Audit) -> list[str]:
    if "calibration" not in request.only:
        return ["--only leaves out calibration, which is all that this file can show."]
    doubts = [f"{f.summary} {f.fix}" for f in found.findings if f.verdict == "unknown" and f is not found.input_finding]
    return doubts[:1] if found.compared else [found.remark]


def _reworded(result: CheckResult, found: Audit) -> CheckResult:
    if result.verdict == "skew":
        return replace(result, reason="These INT8 ranges do not fit training's recipe or the model.")
    if result.verdict == "same":
        return replace(result, reason=f"{found.remark} A range cannot reveal channel order or geometry.")
    return result
