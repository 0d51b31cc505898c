"""Write a batch tensor without ever holding all of it."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unskew.data.stream import chunks, with_progress
from unskew.errors import UnskewError
from unskew.files import atomic, refuse_replacing
from unskew.formats.own_outputs import NPY_END, is_batch
from unskew.formats.pipeline import Pipeline

_CHUNK = 32


@dataclass(frozen=True)
class PrepResult:
    output: str
    shape: tuple[int, ...]
    dtype: str
    images: tuple[str, ...]


def write_batch(pipeline: Pipeline, images: Sequence[Path], output: Path, force: bool) -> PrepResult:
    """All or nothing: with a row missing, the others would no longer line up with the images."""
    if output.suffix.lower() not in (".npy", ".bin", ".raw"):
        raise UnskewError("name it x.npy, or x.bin for the bare values.", output)
    first = pipeline(images[0])
    shape = (len(images), *first.shape)
    # Bare values have no header to know them by, so those are replaced only if they start with the same tensor.
    refuse_replacing(output, force, is_earlier=lambda path: is_batch(path) or _starts_with(path, first.tobytes()))
    with atomic(output) as temporary, temporary.open("wb") as file:
        if output.suffix.lower() == ".npy":
            file.write(_npy_header(shape, first.dtype.str))
        file.write(first.data)
        for chunk in chunks(with_progress(images[1:], "Preparing"), _CHUNK):
            batch = pipeline.batch(chunk)
            if batch.shape[1:] != first.shape:
                pipeline.batch([images[0], chunk[0]])  # raises the error that names both
            file.write(batch.data)
    return PrepResult(str(output), shape, first.dtype.name, tuple(map(str, images)))


def _npy_header(shape: tuple[int, ...], dtype: str) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype, "fortran_order": False, "shape": shape})
    return header.getvalue().replace(b"), } ", NPY_END.encode())


def _starts_with(path: Path, values: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(values)) == values
