"""A `torch.nn.Module` that the user hands over. It is neither moved nor changed."""

import copy
import sys
from itertools import chain
from typing import Any

from unskew.arguments import Argument, live_value
from unskew.backends.base import Backend, blamed
from unskew.backends.device import Device
from unskew.backends.torch_source import TRAINING_MODE, TorchSource
from unskew.findings import Finding

_LEFT_TRAINING = Finding(
    "model.training-mode",
    f"The module is {TRAINING_MODE} unskew ran it in evaluation mode, so your own calls may answer differently.",
    "Call model.eval() before predicting or exporting.",
)


class LiveModule(TorchSource):
    what = "a torch module"

    def __init__(self, argument: Argument) -> None:
        super().__init__(argument)
        self.module: Any = live_value(argument)
        self.name = f"the module {type(self.module).__name__}"

    @classmethod
    def claims(cls, argument: Argument) -> bool:
        torch = sys.modules.get("torch")  # whoever made a module has imported it
        return torch is not None and isinstance(live_value(argument), torch.nn.Module)

    def load_module(self, device: Device) -> Backend:
        """Its layout and channels are left to the recipe."""
        from unskew.backends.pytorch import TorchBackend, module_signature, torch_device

        module, target = self.module, torch_device(device)
        if any(tensor.device != target for tensor in chain(module.parameters(), module.buffers())):
            with blamed(self.name, f"cannot be copied to {device}"):
                module = copy.deepcopy(module).to(target)
        backend = TorchBackend(self.name, module, module_signature(module, None), device)
        exported = hasattr(module, "range_constraints")  # its mode is built in, whatever its flags say
        if not exported and any(getattr(one, "training", False) for one in module.modules()):
            backend.findings = (_LEFT_TRAINING,)
        return backend
