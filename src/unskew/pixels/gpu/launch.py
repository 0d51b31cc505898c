"""Cut canvases into tiles and start the kernel, on the current stream."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
import triton.language as tl
from triton.runtime import driver

from unskew.errors import UnskewError
from unskew.pixels.gpu.frames import upload
from unskew.pixels.gpu.kernel import paint
from unskew.pixels.gpu.passes import Kind, Pass

_ROWS, _COLUMNS, _WARPS, _REGISTERS = 8, 32, 4, 64
_TALLEST_BAND = 32
_ENOUGH_TILES = 2048  # to fill a large GPU
_SCRATCH_WORDS = 1 << 25


class ImageJob(NamedTuple):
    """One picture: addresses, and strides in elements."""

    source: int
    row: int
    pixel: int
    channel: int
    out: int
    table: int
    fill: int  # 0 for none


class Tiling(NamedTuple):
    programs: int
    slot: int
    band: int
    across: int
    down: int
    pictures: int


def current_stream(device: Any) -> int:
    """0 in Triton's interpreter, which runs on the CPU."""
    return 0 if device.index is None else int(driver.active.get_current_stream(device.index))


def launch_alike(one: Pass, job: ImageJob, count: int, steps: tuple[int, int], device: Any) -> None:
    """`job` is the first picture. `steps` are the bytes to the next source and the next canvas."""
    _launch(one.kind, 0, job, steps, _tiling(one.kind.arithmetic, count, *one.tiled, one.span, one.stride), device)


def launch_each(passes: Sequence[Pass], jobs: Sequence[ImageJob], device: Any) -> None:
    """The passes are of one kind."""
    kind, listed = passes[0].kind, upload(np.array(jobs, np.int64), device)
    largest = map(max, zip(*((*one.tiled, one.span, one.stride) for one in passes), strict=True))
    _launch(kind, listed.data_ptr(), jobs[0], (0, 0), _tiling(kind.arithmetic, len(jobs), *largest), device)


def _launch(kind: Kind, jobs: int, job: ImageJob, steps: tuple[int, int], tiling: Tiling, device: Any) -> None:
    scratch = torch.empty(tiling.programs * tiling.slot, dtype=torch.int32, device=device)
    constants, compiled = _variant(kind)
    arguments = jobs, *job, *steps, scratch.data_ptr(), *tiling[1:], *constants
    grid = tiling.programs, 1, 1
    # Triton takes longer to find its compiled kernel from the arguments than a frame takes to paint.
    if kernel := compiled.get(device):
        kernel[grid](*arguments, stream=current_stream(device))
    else:
        # A fused multiply-add would round once where the CPU rounds twice.
        compiled[device] = paint[grid](*arguments, num_warps=_WARPS, maxnreg=_REGISTERS, enable_fp_fusion=False)


@lru_cache(maxsize=256)
def _tiling(arithmetic: str, count: int, height: int, width: int, span: int, stride: int) -> Tiling:
    """Tall bands repeat less work at their edges, and short ones spread a small job over the GPU."""
    across, band = -(-width // _COLUMNS), _TALLEST_BAND
    while band > _ROWS and count * across * -(-height // band) < _ENOUGH_TILES:
        band //= 2
    down = -(-height // band)
    slot = (span + (min(band, height) - 1) * stride + _ROWS) * _COLUMNS if arithmetic == "fixed" else 0
    if slot >> 31:  # the kernel counts these words in 32 bits
        raise UnskewError("the frame is too long to shrink this much on a GPU. Pass it as a NumPy array.")
    programs = min(count * across * down, max(1, _SCRATCH_WORDS // max(slot, 1)))
    return Tiling(programs, slot, band, across, down, count)


@lru_cache(maxsize=64)
def _variant(kind: Kind) -> tuple[tuple[Any, ...], dict[Any, Any]]:
    """The kernel's constants, and a place for its compiled form on each GPU."""
    source, weight, out = (getattr(tl, name) for name in (kind.source.dtype, kind.weight, kind.out))
    most = int(np.iinfo(kind.resampled).max) if kind.resampled.startswith("uint") else 0
    return (kind.arithmetic, source, weight, most, kind.rounds, kind.planes, out, _ROWS, _COLUMNS), {}
