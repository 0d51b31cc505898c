"""DEPLOY is a dump of the model's input: explain it with the images that it came from, then compare as usual."""

from dataclasses import replace

from unskew.arguments import File
from unskew.diagnose.deployments.base import Deployment
from unskew.diagnose.deployments.recipe import examine_pipeline
from unskew.diagnose.request import CheckRequest
from unskew.diagnose.result import CheckFinding
from unskew.diagnose.tensor_gap import ROUNDED
from unskew.diagnose.verdict import Evidence
from unskew.errors import UnskewError
from unskew.findings import Finding

_RAW_SUFFIXES = (".bin", ".raw", ".dat", ".tensor")
_ENOUGH_TO_MEASURE = 30


class InputDump(Deployment):
    @classmethod
    def claims(cls, request: CheckRequest) -> bool:
        """A .npy file, or bare values. Calibration caches are often named .bin too, but are lines of text."""
        file = request.deploy
        if not isinstance(file, File):
            return False
        if file.suffix not in _RAW_SUFFIXES or file.kind in ("zip", "pt2", "engine"):
            return file.kind == "npy"
        text = file.start[:1024].removeprefix(b"\xef\xbb\xbf").decode("latin-1")
        return not ("\n" in text and text.isascii() and "".join(text.split()).isprintable())

    def examine(self) -> Evidence:
        from unskew.diagnose.dump_check import DumpCheck  # loads Numba

        images = self.request.images
        if images is None:
            cause = "is a dump of tensors. Give the images that they were made from, with --images."
            raise UnskewError(cause, self.path)
        dump = DumpCheck(self.path, images.files, self.request)
        deploy = dump.pipeline()
        if isinstance(deploy, Finding):
            return Evidence([CheckFinding.of(deploy)], ["the rest of the preprocessing"], dump.questions)
        cost = (
            f"the cost: give --model, and at least {_ENOUGH_TO_MEASURE} --images, of which the dumped ones come first"
        )
        evidence = examine_pipeline(self.request, deploy, cost if len(images.files) < _ENOUGH_TO_MEASURE else None)
        findings = [*evidence.findings, *[ROUNDED] * (dump.differs and all(one.note for one in evidence.findings))]
        return replace(evidence, findings=findings, questions=[*dump.questions, *evidence.questions])
