"""The processes that train together: one, those that `torchrun` started, or one for each of `--gpus`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeVar

import torch
from torch import distributed, multiprocessing

from unskew.backends.device import Device
from unskew.backends.pytorch import torch_device
from unskew.errors import UnskewError

T = TypeVar("T")


class ProcessGroup(NamedTuple):
    device: Any
    rank: int = 0
    size: int = 1
    here: int = 1  # how many share this machine

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share(self, items: list[T]) -> list[T]:
        """This process's part. Nothing is repeated to make the parts equal."""
        return items[self.rank :: self.size]

    def gather(self, value: T) -> list[T]:
        """Every process's value, in every process."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values


def pick_device(name: str | None, gpus: int) -> Device:
    """The first of the devices, by default a GPU if there is one."""
    if gpus < 1:
        raise UnskewError(f"--gpus must be 1 or more, not {gpus}.")
    device = Device.parse(name or "auto") or Device("cuda" if gpus > 1 or torch.cuda.is_available() else "cpu")
    if device.kind == "cuda" and device.number + gpus > (found := torch.cuda.device_count()):
        raise device.absent(f"training needs {device.number + gpus} GPU(s) and PyTorch finds {found}.")
    return device


@contextmanager
def joined(device: Device) -> Iterator[ProcessGroup]:
    """The process group that torchrun's environment describes, or else this process alone."""
    rank, local = (int(os.environ.get(name, 0)) for name in ("RANK", "LOCAL_RANK"))
    size, here = (int(os.environ.get(name, 1)) for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"))
    with _initialised(ProcessGroup(_nth(device, local), rank, size, here), "env://") as group:
        yield group


def spawn(work: Callable[[ProcessGroup], object], device: Device, processes: int) -> None:
    """Run `work` in that many new processes on this machine."""
    with TemporaryDirectory() as folder:
        try:
            multiprocessing.spawn(_worker, (work, device, processes, Path(folder, "rendezvous").as_uri()), processes)
        except (multiprocessing.ProcessRaisedException, multiprocessing.ProcessExitedException) as error:
            cause = str(error).strip().rpartition(f"{UnskewError.__name__}: ")[2]
            raise UnskewError(cause) from error


def _worker(rank: int, work: Callable[[ProcessGroup], object], device: Device, size: int, address: str) -> None:
    torch.set_num_threads(max(1, torch.get_num_threads() // size))
    with _initialised(ProcessGroup(_nth(device, rank), rank, size, size), address) as group:
        work(group)


def _nth(first: Device, index: int) -> Any:
    return torch_device(first._replace(number=first.number + index))


@contextmanager
def _initialised(group: ProcessGroup, address: str) -> Iterator[ProcessGroup]:
    on_gpu = group.device.type == "cuda"
    if on_gpu:
        torch.cuda.set_device(group.device)
    if group.size == 1 or distributed.is_initialized():
        yield group
        return
    distributed.init_process_group("nccl" if on_gpu else "gloo", address, world_size=group.size, rank=group.rank)
    try:
        yield group
    finally:
        distributed.destroy_process_group()
