"""What the sources of PyTorch models share. torch is imported only once one of them is opened."""

from abc import abstractmethod
from typing import TYPE_CHECKING

from unskew.backends.base import Backend, ModelSource, blamed
from unskew.backends.device import CPU, Device
from unskew.errors import UnskewError, require
from unskew.recipe.facets import COMMON_SIZES, fixed_size
from unskew.recipe.plan import make_plan
from unskew.recipe.sizes import Size
from unskew.recipe.steps import Recipe

if TYPE_CHECKING:
    import onnx


TRAINING_MODE = "in training mode, where dropout is active and batch norm uses each batch's own statistics."


class TorchSource(ModelSource):
    exportable = True

    @abstractmethod
    def load_module(self, device: Device) -> Backend: ...

    def load(self, device: Device) -> Backend:
        require("torch", "torch", "Running a PyTorch model")
        return self.load_module(device)

    def graph(self) -> "onnx.ModelProto":
        raise UnskewError(
            f"is {self.what}, and this needs ONNX. First: unskew export MODEL --to onnx -o DIR", self.name
        )

    def to_onnx(self, recipe: Recipe, frame: Size | None = None) -> "onnx.ModelProto":
        """In evaluation mode, and for any batch length."""
        backend = self.open(CPU)
        from unskew.backends.torch_export import export_module

        shape = make_plan(recipe, frame or COMMON_SIZES[0]).shape
        free = () if frame or fixed_size(recipe) else (2, 3) if recipe.output.layout == "CHW" else (1, 2)
        with blamed(self.name, "PyTorch cannot export it to ONNX"):
            return export_module(backend, shape, free)
