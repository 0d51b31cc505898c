"""What real scripts use and a probe may lack: a GPU and its libraries, a command line, Pillow's old filter names."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

_GPU_LIBRARIES = ("tensorrt", "pycuda")

_TYPES = {name: np.dtype(name) for name in ("float32", "float16", "int8", "uint8", "int32")}
_NAMES: dict[str, dict[str, object]] = {
    "tensorrt": {**_TYPES, "nptype": lambda dtype: dtype.type, "volume": lambda shape: int(np.prod(shape))},
    "pycuda.driver": {"pagelocked_empty": np.empty, "pagelocked_zeros": np.zeros},
}
_OLD_FILTERS = {"ANTIALIAS": "LANCZOS", "LINEAR": "BILINEAR", "CUBIC": "BICUBIC"}


class StandIns(MetaPathFinder, Loader):
    """`used` lists what has been stood in for."""

    def __init__(self) -> None:
        self.used: set[str] = set()
        self.options: set[str] = set()  # of the command line, whose defaults the code has read

    @contextmanager
    def installed(self) -> Iterator[None]:
        parse = ArgumentParser.parse_known_args

        def parse_nothing(parser: ArgumentParser, *arguments: Any, **keywords: Any) -> Any:
            for action in parser._actions:
                action.required = False
            values, rest = parse(parser, *arguments, **keywords)
            watched = Watched()
            object.__setattr__(watched, "__dict__", vars(values))
            return watched, rest

        read = self.options

        class Watched(Namespace):
            def __getattribute__(self, name: str) -> Any:
                values = super().__getattribute__("__dict__")
                read.update(values if name == "__dict__" else {name} & values.keys())
                return super().__getattribute__(name)

        sys.meta_path.append(self)  # last, so that a real library wins
        vars(Image)["__getattr__"] = self._old_filter
        ArgumentParser.parse_known_args = parse_nothing  # type: ignore[method-assign, assignment]
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            for name in [name for name in sys.modules if name.partition(".")[0] in self.used]:
                del sys.modules[name]
            del vars(Image)["__getattr__"]
            ArgumentParser.parse_known_args = parse  # type: ignore[method-assign]

    def for_cuda(self) -> AbstractContextManager[object]:
        """With no GPU, what this thread sends to one with torch stays on the CPU."""
        torch: Any = sys.modules.get("torch")
        if torch is None or torch.cuda.is_available():
            return nullcontext()

        def moved(value: object) -> object:
            if not (isinstance(value, str | torch.device) and str(value).startswith("cuda")):
                return value
            self.used.add("GPU")
            return "cpu"

        class OnCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
            def __torch_function__(self, function: Any, _: Any, arguments: Any = (), keywords: Any = None) -> Any:
                if function is torch.Tensor.cuda:
                    return arguments[0].to(moved("cuda"))
                return function(*map(moved, arguments), **{name: moved(one) for name, one in (keywords or {}).items()})

        return OnCpu()

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        root = fullname.partition(".")[0]
        if root not in _GPU_LIBRARIES or (root != fullname and root not in self.used):
            return None
        return ModuleSpec(fullname, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        def missing(name: str) -> object:
            raise AttributeError(f"{module.__name__}.{name} needs the real library, which is not installed")

        self.used.add(module.__name__.partition(".")[0])
        vars(module).update(_NAMES.get(module.__name__, {}), __getattr__=missing)

    def _old_filter(self, name: str) -> object:
        if name not in _OLD_FILTERS:
            raise AttributeError(f"module 'PIL.Image' has no attribute {name!r}")
        self.used.add(f"Image.{name} (now Image.{_OLD_FILTERS[name]})")
        return getattr(Image, _OLD_FILTERS[name])
