"""Work through a stream here, or part by part on a Ray cluster, with the same function."""

import io
import os
import pickle
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from unskew.data.samples import Sample
from unskew.data.stream import chunks
from unskew.errors import UnskewError, require

T = TypeVar("T")
R = TypeVar("R")

_RETRIES = 3
_PARTS_PER_WORKER = 2  # one at work, and one on its way
_LARGEST_FILE = 1 << 28
_CONNECT_SECONDS = 10

_joined: list[Any] = []  # the ray module, while inside `on_ray`


@contextmanager
def on_ray(address: str | None) -> Iterator[None]:
    """Run models on the Ray cluster at HOST:PORT, or at `auto` for the one on this machine. None runs them here."""
    if address is None:
        yield
        return
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray = require("ray", "ray", "Running on a cluster")
    connects = not (address == "auto" and ray.is_initialized())
    if connects:
        _connect(ray, address)
    _joined.append(ray)
    try:
        yield
    finally:
        _joined.pop()
        if connects:
            ray.shutdown()


def spread(work: Callable[[Iterable[T]], Iterable[R]], items: Iterable[T], part: int, gpu: bool = False) -> Iterator[R]:
    """What `work` gives for the items, in order. On a cluster, each worker's copy of it gets `part` at a time."""
    return _on_workers(_joined[-1], work, chunks(items, part), gpu) if _joined else iter(work(items))


def _connect(ray: Any, address: str) -> None:
    try:
        if address != "auto":
            place = urlsplit(f"//{address}")
            if not (place.hostname and place.port):  # given "local" or "", Ray would start a cluster
                raise ValueError("an address is HOST:PORT or auto")
            socket.create_connection((place.hostname, place.port), _CONNECT_SECONDS).close()  # Ray tries for minutes
        ray.init(address, log_to_driver=False, logging_level="ERROR")
    except (OSError, RuntimeError, ValueError) as error:
        cause = f"cannot join the Ray cluster at {address!r}: {str(error).strip().rstrip('.')}."
        raise UnskewError(f"{cause} Run unskew on one of its machines, with the address of `ray start`.") from error


def _on_workers(ray: Any, work: Callable[[Any], Iterable[R]], parts: Iterable[list[T]], gpu: bool) -> Iterator[R]:
    resource = "GPU" if gpu else "CPU"
    if not (workers := int(ray.cluster_resources().get(resource, 0))):
        raise UnskewError(f"the Ray cluster has no {resource}. Add a worker that has one, or drop --ray.")
    # Left to itself, Ray ends a GPU's worker after each task, and the model would be loaded for each part.
    task = ray.remote(num_gpus=int(gpu), max_retries=_RETRIES, max_calls=0)(_work_on)
    try:
        stored = ray.put(ray.cloudpickle.dumps(work))
    except (TypeError, pickle.PicklingError) as error:
        raise UnskewError(f"the model cannot be sent to a cluster: {error}. Export it to ONNX.") from error

    def start(part: list[T]) -> Callable[[], Iterable[R]]:
        try:
            future = task.remote((stored,), list(map(_with_content, part)))  # in a tuple, Ray does not fetch it
        except OSError:
            return partial(work, part)  # which names the file and the cause
        return lambda: _unpacked(ray.get(future), part)

    pending: deque[Callable[[], Iterable[R]]] = deque()
    try:
        for part in parts:
            pending.append(start(part))
            if len(pending) > workers * _PARTS_PER_WORKER:
                yield from pending.popleft()()
        for finish in pending:
            yield from finish()
    except ray.exceptions.RayError as error:
        if isinstance(cause := getattr(error, "cause", error), UnskewError):
            raise cause from None
        raise UnskewError(
            f"a Ray worker failed: {cause!s:.400}\nEach needs this version of unskew, and memory for the model."
        ) from error


def _with_content(item: object) -> object:
    """Workers need not share a disk with this machine."""
    if not (isinstance(item, Sample) and isinstance(item.image, Path)):
        return item
    if item.image.stat().st_size > _LARGEST_FILE:
        raise OSError("too large to send")
    return replace(item, image=item.image.read_bytes())


@lru_cache(maxsize=1)
def _built(stored: Any) -> Any:
    import ray

    return pickle.loads(ray.get(stored))


def _work_on(stored: tuple[Any], part: Sequence[object]) -> bytes:
    """Where a result holds one of the inputs, only its place is sent back."""
    places = {id(one): at for at, one in enumerate(_inputs(part))}

    class Packer(pickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            return places.get(id(value))

    packed = io.BytesIO()
    Packer(packed).dump(list(_built(*stored)(part)))
    return packed.getvalue()


def _unpacked(packed: bytes, part: Sequence[object]) -> Any:
    inputs = _inputs(part)

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, place: int) -> object:
            return inputs[place]

    return Unpacker(io.BytesIO(packed)).load()


def _inputs(part: Sequence[object]) -> list[object]:
    return [one for item in part if isinstance(item, Sample) for one in (item, item.image)]
