"""Write a batch tensor without ever holding all of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unskew.data.stream import chunks, with_progress
from unskew.errors import UnskewError
from unskew.files import atomic
from unskew.formats.pipeline import Pipeline

_CHUNK = 32


@dataclass(frozen=True)
class PrepResult:
    output: str
    shape: tuple[int, ...]
    dtype: str
    images: tuple[str, ...]


def write_batch(pipeline: Pipeline, images: Sequence[Path], output: Path) -> PrepResult:
    """All or nothing: with a row missing, the others would no longer line up with the images."""
    if output.suffix.lower() not in (".npy", ".bin", ".raw"):
        raise UnskewError("name it x.npy, or x.bin for the bare values.", output)
    first = pipeline(images[0])
    shape = (len(images), *first.shape)
    with atomic(output) as temporary, temporary.open("wb") as file:
        if output.suffix.lower() == ".npy":
            np.lib.format.write_array_header_1_0(
                file, {"descr": first.dtype.str, "fortran_order": False, "shape": shape}
            )
        file.write(first.data)
        for chunk in chunks(with_progress(images[1:], "Preparing"), _CHUNK):
            batch = pipeline.batch(chunk)
            if batch.shape[1:] != first.shape:
                pipeline.batch([images[0], chunk[0]])  # raises the error that names both
            file.write(batch.data)
    return PrepResult(str(output), shape, first.dtype.name, tuple(map(str, images)))
