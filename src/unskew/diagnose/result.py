"""What `check` returns, and how findings add up to a verdict."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Literal

from unskew.findings import Finding, Kind, Origin, Severity
from unskew.formats.pipeline import Pipeline
from unskew.recipe.facets import FACETS
from unskew.tasks.share import Share

if TYPE_CHECKING:
    from unskew.measure.compare import Example

Verdict = Literal["same", "harmless", "skew", "unknown"]

TOLERANCE = 0.02

# Unmeasured findings are ranked by how much their kind usually costs.
_USUAL_HARM: tuple[Kind, ...] = (
    "config", "model", "layout", "normalization", "labels", "head", "calibration", "channels", "geometry", "precision",
    "filter", "padding", "decode",
)  # fmt: skip


@dataclass(frozen=True)
class CheckFinding(Finding):
    """A finding with both sides' values and, once measured, what it alone costs. `origins` are DEPLOY's."""

    train: str | None = None
    deploy: str | None = None
    train_origins: tuple[Origin, ...] = ()
    notes: tuple[str, ...] = ()
    changed: float | None = None
    interval: tuple[float, float] | None = None
    boxes: dict[str, int] | None = None  # how many were lost, new, moved and relabelled
    accuracy: float | None = None
    slight: bool = field(default=False, repr=False)  # real, but ranked last until measured
    needs_export: bool = field(default=False, repr=False)  # its lines, if any, only come close
    cleared: bool = field(default=False, repr=False)  # more than rounding, and harmless only as measured alone
    note: bool = field(default=False, repr=False)  # about one side alone, and so no difference

    @classmethod
    def of(cls, finding: Finding) -> "CheckFinding":
        if isinstance(finding, CheckFinding):
            return finding
        values = {one.name: getattr(finding, one.name) for one in fields(finding) if one.init}
        note = finding.harmless and finding.kind != "filter"  # a filter matched only up to rounding is a difference
        return cls(**values, deploy=finding.origins[0].text if finding.origins else None, note=note)

    def costing(self, share: Share, tolerance: float) -> "CheckFinding":
        verdict = judge(share, tolerance)
        if verdict == "unknown" and self.harmless:
            verdict = "harmless"
        return replace(
            self,
            cleared=verdict == "harmless" != self.verdict,
            verdict=verdict,
            changed=share.value,
            interval=share.interval,
        )


@dataclass(frozen=True)
class Accuracy:
    metric: Literal["top1", "map"]
    train: float
    deploy: float | None


@dataclass(frozen=True)
class Patch:
    diff: str  # for `patch -p1` or `git apply`
    folder: str  # where to apply it
    left: tuple[str, ...]  # the fixes that it does not hold, or only in part


@dataclass(frozen=True)
class CheckResult:
    """True in a test if the deployment is `same` or `harmless`: `assert unskew.check(train, deploy)`."""

    verdict: Verdict
    reason: str
    train: str
    deploy: str
    findings: tuple[CheckFinding, ...]
    not_compared: tuple[str, ...]
    tolerance: float = TOLERANCE
    changed: float | None = None  # the share of decisions that all the differences together change
    interval: tuple[float, float] | None = None
    images: int = 0
    decisions: int = 0
    accuracy: Accuracy | None = None
    unreadable: tuple[str, ...] = ()
    export: str | None = None  # the command that does what the deployment's config cannot
    patch: Patch | None = None  # if one was asked for
    # For views that draw pictures. A file of outputs or predictions has no pipeline.
    examples: "tuple[Example, ...]" = field(default=(), repr=False, compare=False)  # the images that changed most
    train_pipeline: Pipeline | None = field(default=None, repr=False, compare=False)
    deploy_pipeline: Pipeline | None = field(default=None, repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.exit_code == 0

    @property
    def exit_code(self) -> int:
        return 2 if self.unreadable else {"same": 0, "harmless": 0, "skew": 1, "unknown": 3}[self.verdict]


def judge(share: Share, tolerance: float) -> Severity:
    low, high = share.interval
    return "harmless" if high <= tolerance else "skew" if low > tolerance else "unknown"


def ranked(findings: Iterable[CheckFinding]) -> tuple[CheckFinding, ...]:
    """Worst first."""

    def rank(finding: CheckFinding) -> tuple[object, ...]:
        severity = ("skew", "unknown", "harmless").index(finding.verdict)
        return severity, finding.note, -(finding.changed or 0), finding.slight, _USUAL_HARM.index(finding.kind)

    return tuple(sorted(findings, key=rank))


def conclude(
    findings: Sequence[CheckFinding], total: Share | None, tolerance: float, open_questions: Sequence[str] = ()
) -> tuple[Verdict, str]:
    """The verdict and its reason. `total` covers the measured findings; `open_questions` bar an all-clear."""
    differences = [finding for finding in findings if not finding.note]
    unmeasured = {f.verdict for f in differences if f.changed is None or total is None}
    measured = judge(total, tolerance) if total else None
    limit = _limit(tolerance)
    measurable = not total and any(f.kind in FACETS and not f.harmless for f in differences)
    how = " Give --model and --images to measure what it costs." if measurable else ""
    if measured == "skew":
        return "skew", f"More decisions change than {limit} allows."
    if "skew" in unmeasured:
        return "skew", " ".join([f"The deployment really differs from training.{how}", *open_questions])
    if open_questions:
        return "unknown", " ".join(open_questions)
    if "unknown" in unmeasured:
        return "unknown", f"A difference may or may not matter.{how}"
    if not differences and not (total and total.changed):
        return "same", "Both sides do the same in all that was compared."
    if measured == "harmless":
        return "harmless", f"The differences change fewer decisions than {limit}."
    if total and not (differences and all(finding.harmless and not finding.cleared for finding in differences)):
        return "unknown", unsettled(total, tolerance)
    return "harmless", "The two sides differ by rounding only."


def unsettled(total: Share, tolerance: float) -> str:
    """Why this share gives no verdict, and what would."""
    if not total.decisions:
        return "Neither side finds anything in these images. Give images that the model is meant for."
    images = total.images_to_settle(tolerance)
    way_out = f"About {images - total.images} more images would settle it." if images else "The cost is very near it."
    return f"The cost may be on either side of {_limit(tolerance)}. {way_out}"


def _limit(tolerance: float) -> str:
    return f"the tolerance of {100 * tolerance:.3g}%"
