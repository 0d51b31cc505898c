"""Keep this process from changing the user's files, while the code that it runs believes that it did.

Python's own writes go to a scratch folder. On Linux 5.13 and later, the kernel's Landlock also stops those of
compiled code and of other programs. This guards against accidents, and not against code that means harm.
"""

import builtins
import ctypes
import io
import os
import pathlib
import shutil
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

_CACHE_VARIABLES = ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "NUMBA_CACHE_DIR", "TRITON_CACHE_DIR")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# Functions that change a file, with the places of their path arguments. The last ones write from compiled code.
_CHANGES_FILES: dict[str, dict[str, tuple[int, ...]]] = {
    "os": {
        **dict.fromkeys(("remove", "unlink", "rmdir", "mkdir", "truncate", "chmod", "chown", "utime"), (0,)),
        **dict.fromkeys(("rename", "replace"), (0, 1)),
        **dict.fromkeys(("link", "symlink"), (1,)),
    },
    "shutil": {"rmtree": (0,)},
    "cv2": {"imwrite": (0,), "VideoWriter": (0,)},
    "torch": {"save": (1,)},
    "sqlite3": {"connect": (0,)},
}
_PATH_KEYWORDS = {"path", "src", "dst", "filename", "f", "database"}
_STARTS_PROGRAMS = ("subprocess.Popen", "os.system", "os.exec", "os.spawn", "os.posix_spawn")

# From linux/landlock.h and linux/prctl.h. The calls have these numbers on x86-64 and Arm.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _NO_NEW_PRIVILEGES = 1, 1, 38
_WRITE_RIGHTS = {1: 0x1FF2, 2: 0x3FF2, 3: 0x7FF2}  # by version: writing, removing and making; moving; truncating


def protect_files(scratch: Path, script: Path) -> None:
    """For the rest of this process. Libraries may still fill their caches, unless the script lies in one."""
    caches = [Path.home() / ".cache", *(Path(os.environ[name]) for name in _CACHE_VARIABLES if os.environ.get(name))]
    own = (script.resolve(), Path.cwd())
    caches = [cache for cache in map(Path.resolve, caches) if not any(path.is_relative_to(cache) for path in own)]
    for cache in caches:
        with suppress(OSError):
            cache.mkdir(parents=True, exist_ok=True)  # Landlock can allow only a folder that is there
    writable = [scratch.resolve(), *caches, Path("/dev"), Path("/proc")]
    _Redirector(scratch.resolve() / "written", writable).install(may_start_programs=_landlock(writable))


class _Redirector:
    def __init__(self, folder: Path, writable: list[Path]) -> None:
        self.folder, self.writable = folder, writable
        self._waiting = dict(_CHANGES_FILES)

    def install(self, may_start_programs: bool) -> None:
        real_open, real_os_open, real_import = io.open, os.open, builtins.__import__

        def open_file(file: Any, mode: str = "r", *arguments: Any, **keywords: Any) -> Any:
            writes = bool(set(mode) & set("wax+"))
            return real_open(self._opened(file, writes, keeps="w" not in mode), mode, *arguments, **keywords)

        def open_descriptor(path: Any, flags: int, *arguments: Any, **keywords: Any) -> int:
            path = self._opened(path, True, keeps=not flags & os.O_TRUNC) if flags & _WRITING else path
            return real_os_open(path, flags, *arguments, **keywords)

        def import_module(*arguments: Any, **keywords: Any) -> Any:
            module = real_import(*arguments, **keywords)
            self._patch_imported()
            return module

        def refuse(event: str, arguments: tuple[Any, ...]) -> None:
            writes = event == "open" and arguments[2] & _WRITING and self._copy_of(arguments[0])
            if writes or (event in _STARTS_PROGRAMS and not may_start_programs):
                raise PermissionError("unskew lets the code that it probes change no file")

        _patch(os, "open", open_descriptor)
        _patch(io, "open", open_file)
        vars(builtins).update(open=open_file, __import__=import_module)
        self._patch_imported()
        sys.addaudithook(refuse)

    def _patch_imported(self) -> None:
        for name in [name for name in self._waiting if name in sys.modules]:
            module = sys.modules[name]
            if all(function in vars(module) for function in self._waiting[name] if function != "chown"):
                for function, places in self._waiting.pop(name).items():
                    _patch(
                        module, function, self._redirected(getattr(module, function, None), places, name == "sqlite3")
                    )

    def _redirected(self, function: Any, places: tuple[int, ...], also_reads: bool) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            if also_reads and arguments:
                self._opened(arguments[0], writes=True, keeps=True)
            in_folder = any(name.endswith("dir_fd") and value is not None for name, value in keywords.items())
            named = {name: self._copy_of(keywords[name]) for name in _PATH_KEYWORDS & keywords.keys()}
            copies = {at: self._copy_of(arguments[at]) for at in places if at < len(arguments) and not in_folder}
            if not any([*copies.values(), *named.values()]):
                return function(*arguments, **keywords)
            with suppress(OSError):  # as when it removes a file that it never wrote
                for copy in filter(None, [*copies.values(), *named.values()]):
                    Path(copy).parent.mkdir(parents=True, exist_ok=True)
                moved = (copies.get(at) or one for at, one in enumerate(arguments))
                return function(*moved, **{name: named.get(name) or one for name, one in keywords.items()})
            return None

        return call

    def _opened(self, file: Any, writes: bool, keeps: bool) -> Any:
        """What the code has written, it reads back. A file that it adds to is copied first."""
        copy = self._copy_of(file) if writes or self.folder.exists() else None
        if copy and writes and not Path(copy).exists():
            Path(copy).parent.mkdir(parents=True, exist_ok=True)
            if keeps and os.path.isfile(file):  # noqa: PTH113 (it may be bytes)
                with io.FileIO(file) as original, io.FileIO(copy, "w") as new:
                    shutil.copyfileobj(original, new)
        return copy if copy and (writes or Path(copy).is_file()) else file

    def _copy_of(self, file: object) -> str | None:
        """Where writes to this file go instead. None if it may be written, or is no path."""
        if not isinstance(file, str | bytes | os.PathLike) or file == ":memory:":
            return None
        path = Path(os.path.realpath(os.fsdecode(file)))
        return None if any(map(path.is_relative_to, self.writable)) else str(self.folder.joinpath(*path.parts[1:]))


def _patch(module: Any, name: str, function: Callable[..., Any]) -> None:
    """Python 3.10's pathlib keeps its own references to these functions."""
    accessor = getattr(pathlib, "_normal_accessor", None)
    if getattr(accessor, name, _patch) is getattr(module, name, None):
        setattr(accessor, name, function)
    setattr(module, name, function)


def _landlock(writable: list[Path]) -> bool:
    """Whether the kernel now keeps this thread, and all that it starts, from writing anywhere else."""
    if sys.platform != "linux":
        return False
    libc = ctypes.CDLL(None)
    if (version := libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)) < 1:
        return False
    rights = _WRITE_RIGHTS[min(version, max(_WRITE_RIGHTS))]
    ruleset = libc.syscall(_CREATE_RULESET, struct.pack("=Q", rights), ctypes.c_size_t(8), 0)
    for folder in filter(Path.is_dir, writable):
        descriptor = os.open(folder, os.O_PATH)
        libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    return bool(libc.syscall(_RESTRICT_SELF, ruleset, 0) == 0)
