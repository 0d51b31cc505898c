"""How the evidence about a deployment adds up to a verdict."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from unskew.codes import Kind
from unskew.diagnose.result import CheckFinding, Verdict, judge
from unskew.errors import UnskewError
from unskew.formats.pipeline import Pipeline
from unskew.measure.compare import MetricChange, Tally
from unskew.recipe.facets import FACETS
from unskew.tasks.share import Share

# Unmeasured findings are ranked by how much their kind usually costs.
_USUAL_HARM: tuple[Kind, ...] = (
    "config", "model", "layout", "normalization", "labels", "head", "calibration", "channels", "geometry", "precision",
    "filter", "padding", "decode",
)  # fmt: skip


@dataclass(frozen=True)
class Evidence:
    """What examining a deployment gave."""

    findings: Sequence[CheckFinding]
    not_compared: Sequence[str]
    questions: Sequence[str] = ()  # what is still open. Any of them bars an all-clear.
    total: Tally | None = None  # the whole deployment against training, if that was measured
    accuracy: MetricChange | None = None
    unreadable: Sequence[UnskewError] = ()
    images: int = 0  # those that were measured on, where there is no total
    train: Pipeline | None = None  # the two sides as they were compared
    deploy: Pipeline | None = None
    reasons: Mapping[Verdict, str] = field(
        default_factory=dict
    )  # better words for a verdict; {usual} is the usual ones


def conclude(evidence: Evidence, tolerance: float) -> tuple[Verdict, str]:
    """The verdict and its reason."""
    total = evidence.total.share if evidence.total else None
    verdict, usual = _decide(evidence.findings, total, tolerance, evidence.questions)
    return verdict, evidence.reasons.get(verdict, usual).replace("{usual}", usual)


def _decide(
    findings: Sequence[CheckFinding], total: Share | None, tolerance: float, questions: Sequence[str]
) -> tuple[Verdict, str]:
    """`total` covers the findings that were measured."""
    differences = [finding for finding in findings if not finding.note]
    unmeasured = {f.verdict for f in differences if f.changed is None or total is None}
    measured = judge(total, tolerance) if total else None
    limit = _limit(tolerance)
    measurable = not total and any(f.kind in FACETS and not f.harmless for f in differences)
    how = " Give --model and --images to measure what it costs." if measurable else ""
    if measured == "skew":
        return "skew", f"More decisions change than {limit} allows."
    if "skew" in unmeasured:
        return "skew", " ".join([f"The deployment really differs from training.{how}", *questions])
    if questions:
        return "unknown", " ".join(questions)
    if "unknown" in unmeasured:
        return "unknown", f"A difference may or may not matter.{how}"
    if not differences and not (total and total.changed):
        return "same", "Both sides do the same in all that was compared."
    if measured == "harmless":
        return "harmless", f"The differences change fewer decisions than {limit}."
    if total and not (differences and all(finding.harmless and not finding.cleared for finding in differences)):
        return "unknown", unsettled(total, tolerance)
    return "harmless", "The two sides differ by rounding only."


def ranked(findings: Iterable[CheckFinding]) -> tuple[CheckFinding, ...]:
    """Worst first."""

    def rank(finding: CheckFinding) -> tuple[object, ...]:
        severity = ("skew", "unknown", "harmless").index(finding.verdict)
        return severity, finding.note, -(finding.changed or 0), finding.slight, _USUAL_HARM.index(finding.kind)

    return tuple(sorted(findings, key=rank))


def unsettled(total: Share, tolerance: float) -> str:
    """Why this share gives no verdict, and what would."""
    if not total.decisions:
        return "Neither side finds anything in these images. Give images that the model is meant for."
    images = total.images_to_settle(tolerance)
    way_out = f"About {images - total.images} more images would settle it." if images else "The cost is very near it."
    return f"The cost may be on either side of {_limit(tolerance)}. {way_out}"


def _limit(tolerance: float) -> str:
    return f"the tolerance of {100 * tolerance:.3g}%"
