"""Run a .pt2 program from its JSON graph and its raw weights.

`torch.export.load` unpickles parts of the file and evaluates others as Python, so it is not used. Here the file
only chooses among PyTorch's operators.
"""

import json
import math
import operator
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch._export.serde import serialize

from unskew.errors import UnskewError, require
from unskew.graph.signature import Signature, Tensor

Json = dict[str, Any]

_WAY_OUT = "Export the model to ONNX, or load it in your own code and pass the module to unskew.Model."
_ARITHMETIC = "add and_ eq floordiv ge getitem gt le lt mod mul ne neg or_ pos pow sub truediv"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"_operator.{name}": getattr(operator, name) for name in _ARITHMETIC.split()},
    **{f"math.{name}": getattr(math, name) for name in ("ceil", "floor", "trunc")},
    **{f"torch.sym_{name}": getattr(torch, f"sym_{name}") for name in ("float", "int", "ite", "max", "min", "not")},
    "torch.ops.higher_order.wrap_with_set_grad_enabled": lambda _enabled, graph, *values: graph(*values),
}
_ENUMS = {
    "as_scalar_type": serialize._SERIALIZE_TO_TORCH_DTYPE,
    "as_layout": serialize._SERIALIZE_TO_TORCH_LAYOUT,
    "as_memory_format": serialize._SERIALIZE_TO_TORCH_MEMORY_FORMAT,
}
_LITERALS = re.compile("as_(int|float|bool|string)(s|_lists)?")
_LISTS = ("as_sym_ints", "as_sym_floats", "as_sym_bools", "as_optional_tensors")
_WRAPPERS = ("as_sym_int", "as_sym_float", "as_sym_bool", "as_optional_tensor")


class Program(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, path: Path, device: Any) -> None:
        super().__init__()
        self.device = device
        with zipfile.ZipFile(path) as archive:
            root = archive.namelist()[0].split("/")[0]
            if f"{root}/data/weights/model_weights_config.json" not in archive.namelist():
                raise UnskewError(f"is compiled code, or has its weights in a pickle as before PyTorch 2.9. {_WAY_OUT}")
            program = json.loads(archive.read(f"{root}/models/model.json"))
            stored = {name: tensor.to(device) for name, tensor in _stored_tensors(archive, root)}
        module = program["graph_module"]
        self.graph, self.weights, inputs = module["graph"], {}, []
        for kind, spec in map(_only, module["signature"]["input_specs"]):
            if kind == "user_input":
                inputs.append(_tensor(self.graph, spec["arg"]))
            elif kind != "constant_input":  # those are built into the graph
                self.weights[spec["arg"]["name"]] = stored[spec[f"{kind}_name"]]
        self.results = [
            one["user_output"]["arg"] for one in module["signature"]["output_specs"] if "user_output" in one
        ]
        self.output_names = _output_names(module, len(self.results))
        self.signature = Signature(tuple(inputs), ())
        self.in_training_mode = any(map(_is_training, self.graph["nodes"]))
        batch = self.graph["tensor_values"][self.signature.image.name]["sizes"][0]
        limits = (span["max_val"] for name, span in program["range_constraints"].items() if f"'{name}'" in str(batch))
        self.largest_batch: int | None = next(limits, None)

    def forward(self, images: Any, **others: Any) -> dict[str, Any]:
        values = {**self.weights, self.signature.image.name: images, **others}
        return dict(zip(self.output_names, self._run(self.graph["nodes"], values, self.results), strict=True))

    def _run(self, nodes: Sequence[Json], values: Json, results: Sequence[Json]) -> list[Any]:
        last_use = {name: at for at, node in enumerate([*nodes, results]) for name in _names(node)}
        for at, node in enumerate(nodes):
            function = _function(node["target"])
            arguments = [(one["name"], one["kind"], self._value(one["arg"], values)) for one in node["inputs"]]
            positional = [value for _, kind, value in arguments if kind == 1]
            result = function(*positional, **{name: value for name, kind, value in arguments if kind != 1})
            outputs = node["outputs"]
            several = len(outputs) > 1 or node["target"].startswith("torch.ops.higher_order")
            for output, value in zip(outputs, result if several else [result], strict=False):
                values.update(zip(_names(output), value if "as_tensors" in output else [value], strict=False))
            for name in _names(node):
                if last_use[name] == at:  # or every layer's activations would stay in memory
                    values.pop(name, None)
        return [self._value(result, values) for result in results]

    def _value(self, argument: Json, values: Json) -> Any:
        kind, value = _only(argument)
        if _LITERALS.fullmatch(kind):
            return value
        if kind in ("as_tensor", "as_name", "as_tensors"):
            found = [values[name] for name in _names(argument)]
            return found if kind == "as_tensors" else found[0]
        if kind in _LISTS:
            return [self._value(item, values) for item in value]
        if kind in _WRAPPERS:
            return self._value(value, values)
        if kind in _ENUMS:
            return _ENUMS[kind][value]
        if kind == "as_graph":
            nodes, names, results = value["graph"]["nodes"], _names(value["graph"]["inputs"]), value["graph"]["outputs"]
            return lambda *given: self._run(nodes, dict(zip(names, given, strict=True)), results)
        if kind in ("as_device", "as_none"):
            return self.device if kind == "as_device" else None
        raise UnskewError(f"has an argument of the kind {kind}, which unskew does not read. {_WAY_OUT}")


def _function(target: str) -> Callable[..., Any]:
    if target in _FUNCTIONS:
        return _FUNCTIONS[target]
    if match := re.fullmatch(r"torch\.ops\.(aten|torchvision)\.(\w+)\.(\w+)", target):
        if match[1] == "torchvision":
            require("torchvision", "torch", "Running this program")
        found = getattr(getattr(getattr(torch.ops, match[1]), match[2], None), match[3], None)
        if isinstance(found, torch._ops.OpOverload) and all(a.name != "filename" for a in found._schema.arguments):
            function: Callable[..., Any] = found
            return function
    raise UnskewError(f"calls {target[:100]}, which unskew does not run. {_WAY_OUT}")


def _is_training(node: Json) -> bool:
    """Batch norm and dropout have the mode that they were exported in as an argument."""
    return any(one["name"] in ("train", "training") and one["arg"].get("as_bool") for one in node["inputs"])


def _stored_tensors(archive: zipfile.ZipFile, root: str) -> Iterator[tuple[str, Any]]:
    for part in ("weights", "constants"):
        folder = f"{root}/data/{part}"
        for name, entry in json.loads(archive.read(f"{folder}/model_{part}_config.json"))["config"].items():
            if entry["use_pickle"]:
                raise UnskewError(f"keeps {name} in a pickle, which unskew never opens. {_WAY_OUT}")
            meta, data = entry["tensor_meta"], bytearray(archive.read(f"{folder}/{entry['path_name']}"))
            dtype = _ENUMS["as_scalar_type"][meta["dtype"]]
            flat = torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)
            sizes, strides = ([length["as_int"] for length in meta[key]] for key in ("sizes", "strides"))
            yield name, flat.as_strided(sizes, strides, meta["storage_offset"]["as_int"])


def _tensor(graph: Json, argument: Json) -> Tensor:
    (name,) = _names(argument)
    meta = graph["tensor_values"][name]
    dtype = str(_ENUMS["as_scalar_type"][meta["dtype"]]).removeprefix("torch.")
    return Tensor(name, tuple(length.get("as_int") for length in meta["sizes"]), dtype)


def _output_names(module: Json, count: int) -> list[str]:
    """The keys, if the program returned a flat dict. Heads are recognised by them."""
    _, tree = json.loads(module["module_call_graph"][0]["signature"]["out_spec"])
    keys = json.loads(tree["context"]) if str(tree["context"]).startswith("[") else []
    return list(map(str, keys)) if len(keys) == count else [f"output{at}" for at in range(count)]


def _names(part: Any) -> Iterator[str]:
    """The values that a part of the graph refers to, outside its subgraphs."""
    if isinstance(part, list):
        for item in part:
            yield from _names(item)
    elif isinstance(part, dict):
        if part.keys() in ({"name"}, {"as_name"}):
            yield from part.values()
        elif "as_graph" not in part:
            yield from _names(list(part.values()))


def _only(union: Json) -> tuple[str, Any]:
    (item,) = union.items()
    return item
