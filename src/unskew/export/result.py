"""What `export` returns."""

from dataclasses import dataclass

from unskew.diagnose.result import CheckResult, Verdict
from unskew.exit_codes import exit_code
from unskew.measure.compare import MetricChange


@dataclass(frozen=True)
class SideBySide:
    """The original model with training's recipe, against the deployment as it was read back."""

    images: int
    drawn: bool  # whether they are the export's own test images, and not the user's
    decisions: int
    changed: float
    interval: tuple[float, float]
    accuracy: MetricChange | None


@dataclass(frozen=True)
class ExportResult:
    target: str
    folder: str
    files: tuple[str, ...]
    folded: tuple[str, ...]  # in words, what the exported model does for itself
    notes: tuple[str, ...]
    verdict: Verdict  # that of `check`
    check: CheckResult  # training against what was written
    score_gap: float | None  # the most that rewriting the graph moved a score on the test images
    side_by_side: SideBySide | None
    to_do: str | None  # None if nothing remains that the user has to act on
    unreadable: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        """Writing the closest possible deployment succeeds, whatever remains. `check` is the gate."""
        return exit_code(None, self.unreadable)
