"""Read the input tensors that a program wrote: a .npy file, or bare values with no shape and no type."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unskew.errors import UnskewError
from unskew.formats.kinds import file_kind, opened
from unskew.pixels.decode import decode
from unskew.probe.layout import Arrangement, flat_readings, readings, roughness, smoothest
from unskew.recipe.steps import Decode
from unskew.recipe.values import Array

_ANY_DEPTH = Decode(depth="high_byte")
_RAW_TYPES = ("float32", "float16", "uint8", "float64")


class DumpLayout(NamedTuple):
    """The tensors in order, each flat, without the empty ones that fill a batch."""

    arrangement: Arrangement
    tensors: list[Array]
    slots: int  # with the empty ones


def read_tensors(path: Path, expected: Arrangement | None, images: Sequence[Path]) -> list[DumpLayout]:
    """The ways to read the file, likeliest first. `expected` is the shape of training's tensor."""
    options = _from_npy(path, expected) if file_kind(path) == "npy" else _from_raw(path, expected, len(images))
    if not options:
        like = f"tensors of {list(expected.shape)}, or of another picture's shape" if expected else "a picture"
        raise UnskewError(
            f"its {path.stat().st_size} bytes are not {like}. Dump the model's input, whole and with no header.", path
        )
    ranked = []
    with np.errstate(all="ignore"):  # values that are read as the wrong type
        for values, candidates in options:
            rows = values.reshape(-1, math.prod(candidates[0].shape))
            tensors = _filled(rows, images) or [rows[0]]
            first = np.nan_to_num(next((one for one in tensors if one.any()), tensors[0]))
            arrangement = smoothest(first, candidates, expected)
            usual = 1e-4 < np.abs(first[::7].astype(np.float64)).max() < 7e4
            rank = not usual, candidates[0] != expected, roughness(arrangement.picture(first), relative=True)
            ranked.append((rank, DumpLayout(arrangement, tensors, len(rows))))
    return [reading for _, reading in sorted(ranked, key=lambda one: one[0])]


def _filled(rows: Array, images: Sequence[Path]) -> list[Array]:
    """A tensor of zeros fills a batch, unless it is that of a black image."""
    tensors: list[Array] = []
    for row in rows:
        if row.any() or (len(tensors) < len(images) and decode(images[len(tensors)], _ANY_DEPTH).max() <= 1):
            tensors.append(row)
    return tensors


def _from_npy(path: Path, expected: Arrangement | None) -> list[tuple[Array, list[Arrangement]]]:
    try:
        values = np.load(path, mmap_mode="r", allow_pickle=False).squeeze()
    except (ValueError, OSError) as error:
        raise UnskewError(f"is not a readable .npy file of numbers ({error}).", path) from error
    if values.dtype.kind not in "fiu":
        raise UnskewError(f"holds {values.dtype} values, not a model's input.", path)
    shape = values.shape[-3:]
    if len(shape) == 3 and 3 in (shape[0], shape[2]):
        claimed = Arrangement.declared(shape)
    elif len(shape) > 1 and (values.ndim > 2 or expected is None or shape[-1] != math.prod(expected.shape)):
        claimed = Arrangement.declared(shape[-2:])
    else:
        return _shaped(values.ravel(), expected) or _unshaped(values.ravel(), 1)
    return [(values, [claimed, *readings(claimed.size, claimed.channels)])] if min(claimed.size) > 1 else []


def _from_raw(path: Path, expected: Arrangement | None, images: int) -> list[tuple[Array, list[Arrangement]]]:
    with opened(path) as file:
        size = file.seek(0, os.SEEK_END)
    typed = [np.memmap(path, dtype, "r") for dtype in _RAW_TYPES if size % np.dtype(dtype).itemsize == 0]
    options = [option for values in typed for option in _shaped(values, expected)]
    # A deployment may use another size than training did.
    return options + [option for values in typed for option in _unshaped(values, images)]


def _shaped(values: Array, expected: Arrangement | None) -> list[tuple[Array, list[Arrangement]]]:
    if expected is None or values.size % math.prod(expected.shape):
        return []
    return [(values, [expected, *readings(expected.size, expected.channels)])]


def _unshaped(values: Array, images: int) -> list[tuple[Array, list[Arrangement]]]:
    candidates = [] if values.size % images else flat_readings(values.size // images, 3)
    return [(values, candidates)] if candidates else []
