"""Weights that an ONNX model keeps in files beside it."""

import copy
from collections.abc import Iterator
from pathlib import Path

import onnx

from unskew.errors import UnskewError
from unskew.graph.inspect import load_onnx
from unskew.graph.walk import parts

_WAY_OUT = "Copy the model together with its weight files, or export it again."


def check_weights(model: onnx.ModelProto, path: Path) -> None:
    """Refuse a model that names a weight file which is absent, or outside the model's folder."""
    for location in {entry.value for t in _external(model) for entry in t.external_data if entry.key == "location"}:
        _weight_file(location, path)


def read_with_weights(path: Path) -> onnx.ModelProto:
    """A copy of the model with its weights inside. onnx's own loader refuses the links of the Hugging Face cache."""
    model = copy.deepcopy(load_onnx(path))
    for tensor in _external(model):
        fields = {entry.key: entry.value for entry in tensor.external_data}
        file = _weight_file(fields.get("location", ""), path)
        try:
            size, offset = file.stat().st_size, int(fields.get("offset", 0))
            length = int(fields.get("length", size - offset))
            if not 0 <= offset <= offset + length <= size:
                raise ValueError("the file is cut short")
            with file.open("rb") as data:
                data.seek(offset)
                tensor.raw_data = data.read(length)
        except (OSError, ValueError) as error:
            raise UnskewError(f"cannot read {tensor.name} from {file}: {error}. {_WAY_OUT}", path) from error
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return model


def _external(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    return (tensor for tensor in parts(model, onnx.TensorProto) if tensor.data_location == tensor.EXTERNAL)


def _weight_file(location: str, model: Path) -> Path:
    try:
        file = (model.parent / location).resolve()
        # In the Hugging Face cache, the model and its weights are both links into one folder of blobs.
        inside = file.is_relative_to(model.parent.resolve()) or file.parent == model.resolve().parent
        present = inside and file.is_file()
    except (OSError, RuntimeError, ValueError):  # too long a name, a loop of links, a null character
        inside, present = True, False
    if not present:
        problem = "is not there" if inside else "is outside the model's folder"
        raise UnskewError(f"keeps weights in {location[:200]!r}, which {problem}. {_WAY_OUT}", model)
    return file
