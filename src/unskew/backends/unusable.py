"""Files that people take for models and that no back end runs. Each is refused with the way forward."""

import codecs
from typing import NoReturn

from unskew.arguments import Argument, File
from unskew.backends.base import Backend, ModelSource
from unskew.backends.device import Device
from unskew.errors import UnskewError
from unskew.formats.etlt import NEW_EXPORT
from unskew.formats.kinds import FOREIGN_MODELS, FileKind

_FROM_TORCH = (
    "Load it in your own code and pass the module to unskew.Model, or export it to ONNX "
    "(torch.onnx.export; for Ultralytics, yolo export format=onnx)."
)
_PICKLE = f"is a pickle, which can run code when it is opened, so unskew never opens one. {_FROM_TORCH}"
_BY_KIND: dict[FileKind, str] = {
    "pickle": _PICKLE,
    "zip": f"is an archive that holds no whole .pt2 program. If it is a checkpoint, it {_PICKLE}",
    "image": "is an image, not a model. The model comes first, and images after it.",
}
_FROM_DEVICE = (
    "Give the ONNX model that it was made from. To check the converted one, run it on its device, save its outputs "
    "with numpy.savez, and give that file as DEPLOY."
)
_BY_SUFFIX = {
    **{suffix: f"is {what}, which unskew does not run. {_FROM_DEVICE}" for suffix, what in FOREIGN_MODELS.items()},
    ".safetensors": "holds weights and no graph. Name its folder, as hf:./folder or timm:./folder.",
    ".uff": f"is a UFF model, which no current tool reads. To run it, {NEW_EXPORT}.",
    **dict.fromkeys((".tlt", ".hdf5"), f"is a training checkpoint. To run it, {NEW_EXPORT}."),
    ".zip": "is an archive. Unpack it, and name the model in it.",
}


class UnusableFile(ModelSource):
    """A config may name one, and all that needs no weights still works."""

    what, runnable = "a file of another kind", False

    @classmethod
    def claims(cls, argument: Argument) -> bool:
        if not isinstance(argument, File):
            return False
        is_text = b"\0" not in argument.start or argument.start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return argument.kind != "other" or not is_text

    def load(self, device: Device) -> Backend:
        raise self._refusal()

    def graph(self) -> NoReturn:
        raise self._refusal()

    def _refusal(self) -> UnskewError:
        file = File(self.name)
        unknown = "is not a model that unskew runs. Export it to ONNX."
        return UnskewError(_BY_SUFFIX.get(file.suffix) or _BY_KIND.get(file.kind, unknown), self.name)
