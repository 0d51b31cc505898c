"""Find the image files that paths stand for."""

import hashlib
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from unskew.errors import UnskewError
from unskew.pixels.files import IMAGE_SUFFIXES
from unskew.read_cache import once

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def as_paths(paths: Paths) -> list[Path]:
    listed = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    if not listed:
        raise UnskewError("no images were given.")
    return listed


def find_files(paths: Paths, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Files in the order given, and each folder's files with these suffixes in sorted order, at any depth."""
    found: list[Path] = []
    for path in as_paths(paths):
        if not os.path.exists(path):  # noqa: PTH110 (Path raises for a long name)
            raise UnskewError("no such file or folder.", path)
        inside = _listed(path, frozenset(suffixes)) if path.is_dir() else [path]
        if not inside:
            raise UnskewError(f"holds no file ending in {', '.join(sorted(suffixes))}.", path)
        found += inside
    return found


@once
def _listed(folder: Path, suffixes: frozenset[str]) -> list[Path]:
    return list(_walk(folder, suffixes, ()))


def _walk(folder: Path, suffixes: Collection[str], parents: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if any(parent.is_relative_to(real) for parent in parents):  # a symbolic link back up the tree
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise UnskewError(f"cannot be listed: {error.strerror}.", folder) from error
    for entry in entries:
        path = folder / entry.name
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if os.path.isdir(path):  # noqa: PTH112 (it never raises, as for a link to itself)
            yield from _walk(path, suffixes, (*parents, real))
        elif path.suffix.lower() in suffixes and (entry.is_symlink() or entry.is_file()):  # a pipe would block
            yield path


def without_copies(files: Sequence[Path]) -> list[int]:
    """The place of the first file with each content. Only files of one size are read."""
    sizes = [_size(file) for file in files]
    times, first = Counter(sizes), dict[object, int]()
    for at, (file, size) in enumerate(zip(files, sizes, strict=True)):
        first.setdefault(digest(file) if times[size] > 1 else size, at)
    return list(first.values())


def _size(file: Path) -> int:
    return file.stat().st_size if file.is_file() else -1


def digest(file: Path) -> object:
    """Equal for files with the same content. Decoding will name a file that cannot be read."""
    with suppress(OSError), file.open("rb") as data:
        summed = hashlib.sha256()
        while block := data.read(1 << 20):
            summed.update(block)
        return summed.digest() if data.tell() else file
    return file
