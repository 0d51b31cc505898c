"""What every kind of DEPLOY offers."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path

from unskew.diagnose.request import CheckRequest
from unskew.diagnose.result import CheckFinding
from unskew.diagnose.verdict import Evidence
from unskew.measure.compare import Tally

_FAR, _UNRELATED = 0.4, 1.0

UPSTREAM = CheckFinding(
    "model.unexplained",
    "The cause lies before the model's outputs: in the tensor that it is fed, or in the deployed model itself.",
    "Save the tensor that the deployment feeds the model for one image, with numpy.save or as raw bytes, and run: "
    "unskew check TRAIN input.npy --images IMAGE. If that is right, give the deployed model as DEPLOY.",
)


class Deployment(ABC):
    """It gathers evidence, and never gives a verdict itself: `conclude` does that."""

    def __init__(self, request: CheckRequest) -> None:
        self.request = request

    @classmethod
    @abstractmethod
    def claims(cls, request: CheckRequest) -> bool:
        """Asked of every DEPLOY, so it has to be quick. Two configs must not make it import onnx or Numba."""

    @abstractmethod
    def examine(self) -> Evidence: ...

    @property
    def path(self) -> Path:
        """DEPLOY, for a kind that is a file."""
        return Path(self.request.deploy.name)


def with_distance(finding: CheckFinding, tally: Tally, distance: float) -> CheckFinding:
    """A measured finding, where raw class scores may be further apart than INT8 puts them. A softmax can hide that."""
    if not (tally.changes.task.gives_class_scores and _FAR < distance < math.inf) or finding.verdict == "skew":
        return finding
    words = f"The best class holds, but the outputs are off by {distance:.0%} of their spread."
    if distance > _UNRELATED and tally.changes.has_one_answer:  # then the best class says nothing
        return replace(
            finding, verdict="skew", cleared=False, changed=None, interval=None, notes=(*finding.notes, words)
        )
    return finding.doubted([words])
