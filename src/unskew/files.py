"""Write files whole or not at all, and never over a file that is the user's."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from unskew.errors import UnskewError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path with the same suffix, which replaces `path` if the block succeeds."""
    if path.is_dir():
        raise UnskewError("is a folder. Name a file to write.", path)
    temporary = path.with_name(f".{path.stem}.{os.getpid()}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            _replace(path, temporary)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise UnskewError(f"cannot be written: {error.strerror or error}.", path) from error


@contextmanager
def atomic_folder(folder: Path, force: bool, inputs: list[object]) -> Iterator[Path]:
    """A temporary folder, whose files go into `folder` if the block succeeds. Other files there are left alone."""
    exists = folder.is_dir()
    temporary = (folder if exists else folder.absolute().parent) / f".unskew.{os.getpid()}"
    try:
        temporary.mkdir(parents=True)
        try:
            yield temporary
            names = sorted(path.relative_to(temporary) for path in temporary.rglob("*") if path.is_file())
            refuse_overwriting(folder, names, force, inputs)
            if not exists:
                temporary.rename(folder)
            for name in names if exists else ():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                _replace(folder / name, temporary / name)
        finally:
            shutil.rmtree(temporary, ignore_errors=True)
    except OSError as error:
        raise UnskewError(f"cannot be written: {error.strerror or error}.", folder) from error


def _replace(path: Path, new: Path) -> None:
    """A file that was private stays private."""
    if path.is_file():
        shutil.copymode(path, new)
    new.replace(path)


def refuse_overwriting(folder: Path, names: Iterable[str | Path], force: bool, inputs: list[object]) -> None:
    for name in names:
        refuse_replacing(folder / name, force, inputs)


def refuse_replacing(
    path: Path, force: bool, inputs: Iterable[object] = (), is_earlier: Callable[[Path], bool] | None = None
) -> None:
    """An input is never replaced. Another file is, with `force`, or if it `is_earlier` output of the same kind."""
    refuse_inputs(path, inputs)
    if blocked := next((one for one in path.parents if os.path.isfile(one)), None):  # noqa: PTH113
        raise UnskewError("is a file, where a folder has to go. Give the output another name.", blocked)
    if path.is_dir():
        raise UnskewError("is a folder, where a file has to go. Give the output another name.", path)
    if force or not os.path.lexists(path) or path.is_char_device() or path.is_fifo():
        return
    if not (is_earlier and path.is_file() and is_earlier(path)):
        what = "exists, and is no earlier output of this kind" if is_earlier else "exists"
        raise UnskewError(f"{what}. Give --force to replace it, or give the output another name.", path)


def refuse_inputs(output: Path, inputs: Iterable[object]) -> None:
    """Stop an output from replacing a file that the command was given to read."""
    for given in inputs if output.exists() else ():
        if isinstance(given, str | Path) and os.path.exists(given) and output.samefile(given):  # noqa: PTH110
            raise UnskewError("is also an input, and would be overwritten. Give another name to -o.", output)
