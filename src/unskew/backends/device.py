"""Where a model runs."""

import re
from typing import NamedTuple

from unskew.errors import UnskewError, unknown_choice


class Device(NamedTuple):
    kind: str  # cpu, cuda or tensorrt
    number: int = 0

    @classmethod
    def parse(cls, text: object) -> "Device | None":
        """From its name, or from a torch.device. None is `auto`, which leaves the choice to the model."""
        name = str(text).strip().lower()
        match = re.fullmatch(r"cpu|(cuda|tensorrt)(?::([0-9]{1,4}))?", name)
        if match is None and name != "auto":
            raise UnskewError(unknown_choice("device", str(text), ("auto", "cpu", "cuda", "cuda:N", "tensorrt")))
        return cls(match[1] or "cpu", int(match[2] or 0)) if match else None

    def __str__(self) -> str:
        return f"{self.kind}:{self.number}" if self.number else self.kind

    @property
    def is_gpu(self) -> bool:
        return self.kind != "cpu"

    @property
    def batch_limit(self) -> int:
        """A GPU needs larger batches to be kept busy."""
        return 32 if self.is_gpu else 8

    def absent(self, cause: str) -> UnskewError:
        return UnskewError(f"the device {self} was asked for, but {cause}")


CPU = Device("cpu")
