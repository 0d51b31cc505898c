"""Programs that `torch.export.save` wrote."""

from pathlib import Path

from unskew.arguments import Argument, File
from unskew.backends.base import Backend, blamed
from unskew.backends.device import Device
from unskew.backends.torch_source import TRAINING_MODE, TorchSource
from unskew.findings import Finding

_EXPORTED_TRAINING = Finding(
    "model.training-mode", f"The program was exported {TRAINING_MODE}", "Call model.eval() and export it again."
)


class ProgramFile(TorchSource):
    what = "a PyTorch program"

    @classmethod
    def claims(cls, argument: Argument) -> bool:
        return isinstance(argument, File) and argument.kind == "pt2"

    def load_module(self, device: Device) -> Backend:
        from unskew.backends.pt2_interpreter import Program
        from unskew.backends.pytorch import TorchBackend, torch_device

        with blamed(self.name, "is not a whole .pt2 program"):
            program = Program(Path(self.name), torch_device(device))
        backend = TorchBackend(self.name, program, program.signature, device)
        backend.batch_limit = min(backend.batch_limit, program.largest_batch or backend.batch_limit)
        backend.findings = (_EXPORTED_TRAINING,) if program.in_training_mode else ()
        return backend
