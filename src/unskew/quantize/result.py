"""What `quantize` returns."""

from dataclasses import dataclass, field
from typing import Literal

from unskew.exit_codes import SUCCESS, exit_code
from unskew.tasks.share import Share

Verdict = Literal["met", "missed", "unknown", "unmeasured"]

CACHE, FLOAT_MODEL = "calibration.cache", "float.onnx"


@dataclass(frozen=True)
class Outcome:
    """One way to deploy, against the float model on images that had no part in making it."""

    verdict: Verdict
    agreement: float | None
    interval: tuple[float, float] | None
    decisions: int
    int8_share: float  # of the multiply-adds
    in_float: tuple[str, ...]  # the nodes that were kept in FP32

    @classmethod
    def of(
        cls, share: Share | None, tolerance: float, int8_share: float, in_float: tuple[str, ...], is_weak: bool
    ) -> "Outcome":
        """`is_weak` says that the images cannot show a fault."""
        if share is None or not share.decisions:
            return cls("unknown" if share else "unmeasured", None, None, 0, int8_share, in_float)
        low, high = share.interval
        verdict: Verdict = "missed" if share.value > tolerance else "unknown" if is_weak else "met"
        return cls(verdict, 1 - share.value, (1 - high, 1 - low), share.decisions, int8_share, in_float)


@dataclass(frozen=True)
class LayerReport:
    """A layer of model.onnx. `peak` and `histogram` are those of its input's magnitudes in the float model."""

    name: str
    op: str
    work: float  # its share of the multiply-adds
    precision: Literal["int8", "fp16", "fp32"]
    peak: float
    range: float | None = None
    error: float | None = None  # in the last layers' outputs with it alone in INT8, as a share of their spread
    equalised: bool = False
    histogram: tuple[float, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class ImageCounts:
    """No image is in two parts."""

    calibration: int
    tuning: int
    held_out: int
    views: int  # of each held-out image: itself, and shifted copies


@dataclass(frozen=True)
class QuantizeResult(Outcome):
    """The fields of `Outcome` are those of model.onnx. True in a test unless the exit code says otherwise."""

    precision: str
    tolerance: float
    folder: str
    files: tuple[str, ...]
    cache: Outcome | None  # for calibration.cache with precision.txt, on the float model
    images: ImageCounts
    layers: tuple[LayerReport, ...]
    notes: tuple[str, ...]
    unreadable: tuple[str, ...]
    device: str = field(default="cpu", repr=False)  # where the figures were measured

    def __bool__(self) -> bool:
        return self.exit_code == SUCCESS

    @property
    def exit_code(self) -> int:
        return exit_code(self.verdict, self.unreadable)
