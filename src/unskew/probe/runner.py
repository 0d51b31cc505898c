"""Run the user's code: one call at a time, in silence, within a time limit, and leaving nothing behind."""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from traceback import FrameSummary, extract_stack, extract_tb
from types import ModuleType, TracebackType
from typing import Any, TextIO, TypeVar, cast

from unskew.errors import UnskewError
from unskew.probe.stand_ins import StandIns

T = TypeVar("T")

CALL_SECONDS = 30.0
LOAD_SECONDS = 120.0

_ONE_AT_A_TIME = threading.Lock()


class Raised(UnskewError):
    """The user's code raised or exited. The further it got, the greater is `progress`."""

    def __init__(self, cause: str, file: object, line: int | None = None, progress: tuple[int, ...] = ()) -> None:
        super().__init__(cause, file, line)
        self.progress = progress


class _CallThread(threading.Thread):
    """A thread that runs the user's code."""


class _Muted:
    """A stream that drops what the user's code writes. Other threads may be printing results meanwhile."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return len(text) if isinstance(threading.current_thread(), _CallThread) else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Runner:
    """Errors name `file`. A `script` also gets its own sys.path, sys.argv and neighbouring modules."""

    def __init__(self, file: str, script: bool = False) -> None:
        self.file = file
        self.stand_ins = StandIns()
        self.modules: dict[str, ModuleType] = {}
        self._folders = [str(Path(file).resolve().parent)] if script else []

    def __call__(self, work: Callable[[], T], loading: bool = False) -> T:
        if isinstance(threading.current_thread(), _CallThread):  # the user's function wraps another probed one
            return work()
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                with self.stand_ins.for_cuda():
                    result = work()
                outcome.set_result(result)
            except BaseException as error:  # sys.exit too
                outcome.set_exception(error)

        worker, seconds = _CallThread(target=run, daemon=True), LOAD_SECONDS if loading else CALL_SECONDS
        out, err = (cast(TextIO, _Muted(stream)) for stream in (sys.stdout, sys.stderr))
        with (
            _ONE_AT_A_TIME,
            self.stand_ins.installed(),
            self._own_imports(),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            worker.start()
            worker.join(seconds)
            if not outcome.done():
                raise self._stopped(worker, seconds)
        if (error := outcome.exception()) is None:
            return outcome.result()
        frames = self._own(extract_tb(error.__traceback__))
        what = f"exits with {error.code!r}" if isinstance(error, SystemExit) else f"raises {_in_words(error)}"
        line = frames[-1].lineno if frames else None
        raise Raised(what + _quoted(frames), self.file, line, tuple(self._offsets(error.__traceback__))) from error

    def _offsets(self, trace: TracebackType | None) -> Iterator[int]:
        """The instruction that each of the user's own frames had reached."""
        while trace:
            if trace.tb_frame.f_code.co_filename == self.file:
                yield trace.tb_lasti
            trace = trace.tb_next

    def _stopped(self, worker: _CallThread, seconds: float) -> UnskewError:
        assert worker.ident
        frames = self._own(extract_stack(sys._current_frames().get(worker.ident)))
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(worker.ident), ctypes.py_object(SystemExit))
        cause = f"is still running after the limit of {seconds:g} s{_quoted(frames)}"
        way_out = "Name a function that only prepares one image, and waits for nothing."
        return UnskewError(f"{cause}\n{way_out}", self.file, frames[-1].lineno if frames else None)

    def _own(self, frames: Iterable[FrameSummary]) -> list[FrameSummary]:
        return [frame for frame in frames if frame.filename == self.file]

    @contextmanager
    def _own_imports(self) -> Iterator[None]:
        """Training and deployment often each have a utils.py, and neither may be given the other's."""
        path, argv, before = sys.path[:], sys.argv, dict(sys.modules)
        sys.modules.update(self.modules)
        if self._folders:
            sys.path[:0], sys.argv = self._folders, [self.file]
        try:
            yield
        finally:
            if self._folders:
                self._folders += [entry for entry in sys.path if entry not in (*path, *self._folders)]
                sys.path[:], sys.argv = path, argv
            self.modules |= {name: sys.modules[name] for name in sys.modules.keys() - before if self._is_own(name)}
            for name in self.modules:
                sys.modules.pop(name, None)
            sys.modules.update({name: before[name] for name in self.modules if name in before})

    def _is_own(self, name: str) -> bool:
        root = name.partition(".")[0]
        spec = getattr(sys.modules.get(root), "__spec__", None)
        if spec is None or spec.loader is self.stand_ins:
            return spec is not None
        places = spec.submodule_search_locations or [spec.origin or ""]
        homes = {Path(folder).resolve() for folder in self._folders}
        return root != "unskew" and any(Path(place).resolve().parent in homes for place in places if place)


def _in_words(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip()[:600]}".removesuffix(": ")


def _quoted(frames: list[FrameSummary]) -> str:
    return f"\n    {frames[-1].line}" if frames and frames[-1].line else ""
