"""A recipe as a function from images to tensors."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache, partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from unskew.errors import UnskewError, require
from unskew.pixels.batches import Frame, check_shape, on_gpu
from unskew.pixels.decode import Source, decode
from unskew.pixels.memory import aligned
from unskew.pixels.stages import StageRunner
from unskew.recipe.plan import Plan, make_plan
from unskew.recipe.sizes import Size
from unskew.recipe.steps import Recipe
from unskew.recipe.values import Array

if TYPE_CHECKING:
    from unskew.pixels.gpu.executor import Executor

_SIZES_KEPT = 256


class CompiledPlan(NamedTuple):
    plan: Plan
    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    stages: tuple[StageRunner, ...]

    def run(self, decoded: Array, out: Array) -> None:
        picture = decoded
        for stage in self.stages[:-1]:
            canvas = stage.new_canvas()
            stage(picture, decoded, canvas)
            picture = canvas
        self.stages[-1](picture, decoded, out.transpose(1, 2, 0) if self.plan.layout == "CHW" else out)


def _prepare(planner: Callable[[Size], Plan], height: int, width: int) -> CompiledPlan:
    plan = planner(Size(height, width))
    return CompiledPlan(plan, plan.shape, np.dtype(plan.dtype), tuple(map(StageRunner, plan.stages)))


class Preprocessor:
    """Runs a recipe where the pixels are: on the CPU, or on their GPU. Threads can share one, and it can be pickled."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.plan: Callable[[Size], Plan] = lru_cache(maxsize=_SIZES_KEPT)(partial(make_plan, recipe))
        self._program = lru_cache(maxsize=_SIZES_KEPT)(partial(_prepare, self.plan))

    def __reduce__(self) -> tuple[type["Preprocessor"], tuple[Recipe]]:
        return type(self), (self.recipe,)

    @overload
    def __call__(self, source: Source) -> Array: ...
    @overload
    def __call__(self, source: Frame) -> Any: ...
    def __call__(self, source: Any) -> Any:
        """One new tensor, with no batch axis. A frame on a GPU gives a torch tensor there."""
        if on_gpu(source):
            return self._gpu.one(source)
        decoded, program = self.open(source)
        out = aligned(program.shape, program.dtype)
        program.run(decoded, out)
        return out

    @overload
    def batch(self, sources: Iterable[Source], device: None = None) -> Array: ...
    @overload
    def batch(self, sources: Iterable[Source | Frame] | Frame, device: object = None) -> Any: ...
    def batch(self, sources: Any, device: object = None) -> Any:
        """The tensors in order along a new first axis, on `device` or else where the images are.

        On a GPU that is a torch tensor. Files and arrays are worked on by all the cores that the process may use.
        """
        if isinstance(sources, str | bytes | os.PathLike):
            raise UnskewError("a batch takes several images. Put this one in a list.")
        target = None if device is None or str(device) == "cpu" else gpu_frames().cuda_device(device)
        if on_gpu(sources):
            out = self._gpu.stack(sources)
        elif not (images := list(sources)):
            raise UnskewError("a batch needs at least one image")
        elif all(map(on_gpu, images)):
            out = self._gpu.each(images)
        elif any(map(on_gpu, images)):
            raise UnskewError("some of these images are on a GPU and some are not. Make a batch of each kind.")
        else:
            return self._from_host(images, target)
        return out if device is None else out.to(target) if target else out.cpu().numpy()

    def _from_host(self, images: list[Source], gpu: Any) -> Any:
        """For a GPU the threads write to pinned memory. Uploading whole images to resize there is no faster."""
        opened = self.open(images[0])
        shape, dtype = (len(images), *opened[1].shape), opened[1].dtype
        pinned = gpu_frames().staging(shape, dtype, gpu) if gpu else None
        out = aligned(shape, dtype) if pinned is None else pinned.numpy()

        def fill(index: int) -> None:
            decoded, program = self.open(images[index]) if index else opened
            check_shape(shape[1:], program.shape, images, index)
            program.run(decoded, out[index])

        if len(images) == 1:
            fill(0)
        else:
            with ThreadPoolExecutor(min(len(images), cores())) as pool:
                list(pool.map(fill, range(len(images))))
        return out if pinned is None else pinned.to(gpu, non_blocking=True)

    @cached_property
    def _gpu(self) -> "Executor":
        for library in ("torch", "triton"):
            require(library, "torch", "Preprocessing on a GPU")
        from unskew.pixels.gpu.executor import Executor

        return Executor(self.recipe, self.plan)

    def open(self, source: Source) -> tuple[Array, CompiledPlan]:
        """The pixels, and what makes a tensor of them in memory of the caller's choosing."""
        decoded = decode(source, self.recipe.decode)
        return decoded, self._program(*decoded.shape[:2])


def gpu_frames() -> ModuleType:
    """`gpu/frames.py`, which needs torch."""
    return require("unskew.pixels.gpu.frames", "torch", "Working on a GPU")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
