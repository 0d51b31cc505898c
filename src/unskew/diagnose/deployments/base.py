"""What every kind of DEPLOY offers."""

from abc import ABC, abstractmethod
from pathlib import Path

from unskew.diagnose.request import CheckRequest
from unskew.diagnose.result import CheckFinding
from unskew.diagnose.verdict import Evidence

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
