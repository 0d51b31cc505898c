"""What every back end offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from unskew.backends.device import Device
from unskew.errors import UnskewError
from unskew.findings import Finding
from unskew.formats.kinds import file_kind
from unskew.graph.signature import Signature
from unskew.recipe.values import Array
from unskew.tasks.answers import Labels


class Backend(ABC):
    """Runs one model. The caller sends whole batches with the signature's shapes and types.

    A pickled one carries its model, since a cluster's worker may have another disk.
    """

    name: str  # the MODEL argument, for messages
    signature: Signature
    labels: Labels = ()  # those that only the loaded model knows
    findings: tuple[Finding, ...] = ()
    where = Device("cpu")
    batch_limit: int = where.batch_limit  # how many images to send at once where the batch length is free
    gpu: Any = None  # the device, as torch names it, from which `run` takes a torch tensor in place of an array

    def memory(self, count: int) -> Array:
        """So many bytes on the host, of the kind that this back end reads fastest."""
        return np.empty(count, np.uint8)

    def stack(self, tensors: Sequence[Array]) -> Any:
        """A batch for `run`."""
        return np.stack(tensors) if len(tensors) > 1 else tensors[0][None]

    @abstractmethod
    def run(self, feeds: dict[str, Array]) -> dict[str, Array]:
        """Outputs by name, in the model's order, in arrays that the caller may keep."""

    def start(self, feeds: dict[str, Array]) -> Callable[[], dict[str, Array]]:
        """`run` in two halves, for a back end that can work in between. Leave `feeds` as they are until then."""
        outputs = self.run(feeds)
        return lambda: outputs


def refuse_encrypted(name: str) -> None:
    """Before the model of this name is pickled."""
    if Path(name).is_file() and file_kind(Path(name)) == "etlt":
        raise UnskewError("is encrypted, and neither its key nor its content is sent to a cluster. Drop --ray.", name)


@contextmanager
def blamed(name: str, what: str) -> Iterator[None]:
    """Report whatever a library raises as a fault of the model, since their errors share no base."""
    try:
        yield
    except UnskewError as error:
        raise error.about(name) from error.__cause__
    except Exception as error:
        raise UnskewError(f"{what}: {str(error).strip()[:600] or type(error).__name__}", name) from error
