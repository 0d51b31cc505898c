"""A recipe as a function from frames on a GPU to a batch on that GPU."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch

from unskew.errors import UnskewError
from unskew.pixels.batches import check_shape
from unskew.pixels.gpu.frames import as_tensor, decoded, upload
from unskew.pixels.gpu.launch import ImageJob, current_stream, launch_alike, launch_each
from unskew.pixels.gpu.passes import Kind, Pass, passes
from unskew.pixels.gpu.values import mapped, mean_colour
from unskew.recipe.plan import Plan
from unskew.recipe.sizes import Size
from unskew.recipe.steps import Pixels, Recipe, SubtractImage

_SIZES_KEPT = 1024


class _Program(NamedTuple):
    shape: tuple[int, int, int]
    dtype: Any
    kinds: tuple[Kind, ...]
    passes: list[Pass]
    tables: list[Any]  # each pass's, on the GPU

    def job(self, index: int, picture: tuple[int, ...], out: int) -> ImageJob:
        """`picture` is an address and three strides."""
        table, colour = self.tables[index].data_ptr(), self.passes[index].colour
        return ImageJob._make((*picture, out, table, table + colour if colour else 0))


def _prepare(planner: Callable[[Size], Plan], start: Pixels, size: Size, device: Any, _stream: int) -> _Program:
    """Each stream has its own tables, so that their upload and their release are in order with its kernels."""
    plan = planner(Size(*size))
    for stage in plan.stages:
        if any(isinstance(step, SubtractImage) and step.size != stage.content.size for step in stage.values.steps):
            stage.values(np.zeros((*stage.content.size, stage.values.start.channels), np.uint8))  # it says why not
    steps = passes(plan, start)
    tables = [upload(one.table, device) for one in steps]
    return _Program(plan.shape, getattr(torch, plan.dtype), tuple(one.kind for one in steps), steps, tables)


class Executor:
    """Nothing here waits for the GPU. Threads can share one."""

    def __init__(self, recipe: Recipe, planner: Callable[[Size], Plan]) -> None:
        self._decode = recipe.decode
        self._program = lru_cache(maxsize=_SIZES_KEPT)(partial(_prepare, planner, recipe.decoded))

    def one(self, frame: Any) -> Any:
        frame = as_tensor(frame)
        if frame.ndim > 3:
            raise UnskewError(f"one image is HxWx3, not of shape {tuple(frame.shape)}. Give a stack to batch().")
        return self._alike(decoded(frame, self._decode))

    def stack(self, frames: Any) -> Any:
        frames = as_tensor(frames)
        if frames.ndim != 4 or not len(frames):
            raise UnskewError(f"a batch is NxHxWx3 or a list of images, not of shape {tuple(frames.shape)}.")
        return self._alike(decoded(frames, self._decode))

    def each(self, frames: Sequence[Any]) -> Any:
        frames = [decoded(frame, self._decode) for frame in frames]
        device = frames[0].device
        if any(frame.device != device or frame.ndim != 3 for frame in frames):
            raise UnskewError("the frames in a list must be single images, all on one GPU.")
        with torch.cuda.device(frames[0].get_device()):
            stream = current_stream(device)
            programs = [self._program(frame.shape[:2], device, stream) for frame in frames]
            out = torch.empty((len(frames), *programs[0].shape), dtype=programs[0].dtype, device=device)
            address, step = out.data_ptr(), out.nbytes // len(frames)
            groups = defaultdict(list)
            for index, (frame, program) in enumerate(zip(frames, programs, strict=True)):
                check_shape(programs[0].shape, program.shape, frames, index)
                groups[program.kinds].append((frame, program, address + index * step))
            for group in groups.values():
                _run(*zip(*group, strict=True))
        return out

    def _alike(self, frames: Any) -> Any:
        """One frame or a stack. With a single pass, the cost in Python does not grow with the stack."""
        *count, height, width, _ = frames.shape
        device = frames.device
        with torch.cuda.device(frames.get_device()):
            program = self._program((height, width), device, current_stream(device))
            first, *others = program.passes
            if others or first.mean:
                return self.each(frames.unbind()) if count else self.each([frames])[0]
            out = torch.empty((*count, *program.shape), dtype=program.dtype, device=device)
            job, length = program.job(0, _picture(frames), out.data_ptr()), math.prod(count)
            launch_alike(first, job, length, (frames.stride(0) * frames.itemsize, out.nbytes // length), device)
        return out


def _picture(frame: Any) -> tuple[int, ...]:
    row, pixel, channel = frame.stride()[-3:]
    # The kernel always reads three channels, so a single one is read three times.
    return frame.data_ptr(), row, pixel, channel * (frame.shape[-1] > 1)


def _run(frames: Sequence[Any], programs: Sequence[_Program], outs: Sequence[int]) -> None:
    """Programs with the same kinds of pass. The canvases between two passes lie end to end in one tensor."""
    device, kinds = frames[0].device, programs[0].kinds
    pictures = [_picture(frame) for frame in frames]
    held = []  # memory that the kernels reach only by address
    for index, kind in enumerate(kinds):
        steps, last = [program.passes[index] for program in programs], index == len(kinds) - 1
        targets = outs
        if not last:
            *starts, total = accumulate((math.prod(one.canvas) for one in steps), initial=0)
            canvases = torch.empty((total, len(kind.planes)), dtype=getattr(torch, kind.out), device=device)
            targets = _addresses(canvases, starts)
        jobs = [program.job(index, pictures[at], targets[at]) for at, program in enumerate(programs)]
        for at, one in enumerate(steps):
            if one.mean:
                held.append(mean_colour(frames[at], one.mean))
                jobs[at] = jobs[at]._replace(fill=held[-1].data_ptr())
        launch_each(steps, jobs, device)
        if not last:
            held = [mapped(kind.then, canvases) if kind.then else canvases]
            channels = held[0].shape[1]
            pictures = [
                (address, one.canvas.width * channels, channels, int(channels > 1))
                for address, one in zip(_addresses(held[0], starts), steps, strict=True)
            ]


def _addresses(canvases: Any, starts: Sequence[int]) -> list[int]:
    address, pixel = canvases.data_ptr(), canvases.shape[1] * canvases.itemsize
    return [address + start * pixel for start in starts]
