"""What is to be built, and how each TensorRT release is told a precision."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from unskew.build.profiles import Profile
from unskew.errors import UnskewError
from unskew.formats.calibration import Calibration, Version

Precision = Literal["fp32", "fp16", "int8", "int8+fp16"]

OLDEST = Version(8, 5)


class TensorRT(NamedTuple):
    version: Version | None  # None for TensorRT-RTX
    assumed: bool = False  # neither installed nor named by the user

    @classmethod
    def parse(cls, text: str) -> "TensorRT":
        return cls(None if text.strip().lower() == "rtx" else Version.parse(text))

    @property
    def has_flags(self) -> bool:
        """Whether the builder can be told a precision. Otherwise the graph's own types decide."""
        return self.version is not None and self.version.reads_caches

    def __str__(self) -> str:
        return f"TensorRT {self.version}" if self.version else "TensorRT-RTX"


@dataclass(frozen=True)
class BuildPlan:
    model: Path
    engine: Path
    target: TensorRT
    precision: Precision
    flags: tuple[str, ...] = ()  # of fp16 and int8
    strongly_typed: bool = False
    profiles: tuple[Profile, ...] = ()
    calibration: Calibration | None = None
    layers: Mapping[str, str] = field(default_factory=dict)  # the precision of those that are held to one
    workspace: int | None = None  # bytes
    dla_core: int | None = None
    timing_cache: Path | None = None


def builder_flags(asked: Precision, graph: Precision, target: TensorRT, has_cache: bool) -> tuple[str, ...]:
    """The flags that give this precision from a graph of that one. Whatever would give another is an error."""
    int8 = "int8" in asked
    if "int8" in graph and has_cache:
        raise UnskewError("has Q/DQ nodes, so TensorRT would ignore the cache. Leave it out.")
    if "int8" in graph and not int8:
        raise UnskewError(f"has Q/DQ nodes, so it builds as int8. For {asked}, give the float model.")
    if "fp16" in graph and "fp16" not in asked:
        raise UnskewError(f"holds FP16 layers, so it cannot be built as {asked}. Give the FP32 model.")
    if has_cache and not int8:
        raise UnskewError(f"a calibration cache is for int8, and would do nothing in {asked}. Leave one of them out.")
    if int8 and "int8" not in graph and not has_cache:
        raise UnskewError(
            "has no INT8 ranges, and TensorRT would make some up. Give --cache, or build what unskew quantize writes."
        )
    if target.has_flags:
        return tuple(flag for flag in ("fp16", "int8") if flag in asked)
    if has_cache:
        raise UnskewError(
            f"{target} reads no calibration cache. Put its ranges into the graph, and build that: "
            "unskew convert CACHE --model MODEL -o int8.onnx"
        )
    if asked != graph:
        way_out = "For FP16 layers, see unskew quantize --precision fp16."
        raise UnskewError(f"is {graph}, and {target} builds a graph only in its own types. {way_out}")
    return ()
