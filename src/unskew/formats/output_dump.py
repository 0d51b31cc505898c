"""A model's outputs, saved by name with `numpy.savez`."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from unskew.errors import UnskewError
from unskew.recipe.values import Array
from unskew.text import listed

MAX_BYTES = 1 << 30

_HOW = "Save the outputs with numpy.savez(path, **{name: array})."


def read_outputs(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            entries, arrays = archive.infolist(), {}
            if sum(entry.file_size for entry in entries) > MAX_BYTES:
                raise UnskewError(f"holds more than {MAX_BYTES >> 30} GB. Dump fewer images.", path)
            for entry in entries:
                with archive.open(entry) as file:
                    arrays[entry.filename.removesuffix(".npy")] = np.lib.format.read_array(file, allow_pickle=False)
    except UnskewError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise UnskewError(f"cannot be read as arrays of numbers ({error}). {_HOW}", path) from error
    numbers = {name: array for name, array in arrays.items() if array.dtype.kind in "biuf"}
    if not any(array.size for array in numbers.values()):
        raise UnskewError(f"holds no numbers. {_HOW}", path)
    return numbers


def match_outputs(dump: Mapping[str, Array], names: Sequence[str]) -> dict[str, str]:
    """The dump's name for each output that it has: the same but for TensorFlow's `:0`, or else by order."""
    keys = {key.removesuffix(":0"): key for key in dump}
    found = {name: keys[plain] for name in names if (plain := name.removesuffix(":0")) in keys}
    if found:
        return found
    if len(dump) != len(names):
        raise UnskewError(f"holds {listed(dump, most=8)}, but the model's outputs are {listed(names)}. {_HOW}")
    return dict(zip(names, dump, strict=True))
