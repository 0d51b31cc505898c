"""TAO's encrypted models."""

import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from unskew.arguments import Argument, File
from unskew.backends.base import Backend, ModelSource
from unskew.backends.device import Device
from unskew.formats.etlt import read_etlt

if TYPE_CHECKING:
    import onnx


class EtltFile(ModelSource):
    what, has_graph, exportable = "an .etlt", True, True
    _key: str | None = None

    @classmethod
    def claims(cls, argument: Argument) -> bool:
        return isinstance(argument, File) and argument.kind == "etlt"

    def with_key(self, key: str | None) -> "EtltFile":
        if not key or key == self._key:
            return self
        unlocked = EtltFile(self.argument)
        unlocked._key = key
        return unlocked

    def load(self, device: Device) -> Backend:
        from unskew.backends.ort import OnnxBackend  # loads onnx

        return OnnxBackend(self._decrypted, self.name, device)

    def graph(self) -> "onnx.ModelProto":
        return copy.deepcopy(self._decrypted)

    @cached_property
    def _decrypted(self) -> "onnx.ModelProto":
        return read_etlt(Path(self.name), self._key)
