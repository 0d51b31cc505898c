"""ONNX files."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from unskew.arguments import Argument, File
from unskew.backends.base import Backend, ModelSource
from unskew.backends.device import Device
from unskew.formats.files import carried_by
from unskew.formats.pipeline import Options, Pipeline
from unskew.graph.inspect import GraphInfo, inspect_onnx

if TYPE_CHECKING:
    import onnx


class OnnxFile(ModelSource):
    what, has_graph, exportable = "an ONNX file", True, True

    @classmethod
    def claims(cls, argument: Argument) -> bool:
        return isinstance(argument, File) and argument.kind == "onnx"

    def load(self, device: Device) -> Backend:
        from unskew.backends.ort import OnnxBackend  # loads onnx

        return OnnxBackend(Path(self.name), self.name, device)

    @property
    def info(self) -> GraphInfo:
        return inspect_onnx(Path(self.name))

    def read_carried(self, options: Options) -> Pipeline | None:
        carried = carried_by(Path(self.name), options)
        return carried and replace(carried, name=self.name)

    def graph(self) -> "onnx.ModelProto":
        from unskew.graph.weights import read_with_weights  # loads onnx

        return read_with_weights(Path(self.name))
