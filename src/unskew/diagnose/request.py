"""What `check` was asked, and the result that answers it."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from unskew.diagnose.result import TOLERANCE, Accuracy, CheckFinding, CheckResult, conclude, ranked
from unskew.errors import UnskewError
from unskew.findings import KINDS, Kind
from unskew.formats.pipeline import Pipeline
from unskew.recipe.sizes import SizeLike
from unskew.sources import is_present

if TYPE_CHECKING:
    from unskew.data.files import Paths
    from unskew.measure.compare import Tally


@dataclass(frozen=True)
class Request:
    train: Pipeline
    deploy: object  # as the user gave it
    model: object = None  # --model, or else the file that TRAIN names
    model_given: bool = False
    images: "Paths | None" = None
    annotations: Path | None = None
    only: tuple[Kind, ...] = KINDS
    tolerance: float = TOLERANCE
    size: SizeLike | None = None
    frame_size: SizeLike | None = None
    deploy_stage: str | None = None
    network: str | None = None
    array_order: str | None = None
    head: str | None = None
    threshold: float | None = None
    device: str = "auto"
    key: str | None = None

    @property
    def deploy_file(self) -> Path | None:
        """DEPLOY, if it is a file on this machine."""
        is_path = isinstance(self.deploy, str | os.PathLike) and is_present(Path(self.deploy))
        return Path(str(self.deploy)) if is_path else None

    @property
    def deploy_name(self) -> str:
        is_text = isinstance(self.deploy, str | os.PathLike)
        return str(self.deploy) if is_text else f"the {type(self.deploy).__name__}"

    @property
    def reference_model(self) -> object:
        """The model as it was trained. Where DEPLOY is no recipe one is needed, so even TRAIN's name will do."""
        return self.train.model if self.model is None and is_present(self.train.model) else self.model

    def result(
        self,
        findings: Iterable[CheckFinding],
        not_compared: Iterable[str],
        total: "Tally | None" = None,
        open_questions: Sequence[str] = (),
        *,
        pipelines: tuple[Pipeline, Pipeline | None] | None = None,
        accuracy: Accuracy | None = None,
        unreadable: Iterable[UnskewError] = (),
    ) -> CheckResult:
        """`total` is the whole deployment against training, and `pipelines` are the two as they were compared."""
        train, deploy = pipelines or (self.train, None)
        findings = ranked(finding for finding in findings if finding.kind in self.only)
        result = CheckResult(
            *conclude(findings, total.share if total else None, self.tolerance, open_questions),
            train.name,
            deploy.name if deploy else self.deploy_name,
            findings,
            tuple(not_compared),
            self.tolerance,
            accuracy=accuracy,
            unreadable=tuple(map(str, unreadable)),
            train_pipeline=train,
            deploy_pipeline=deploy,
        )
        if total is None:
            return result
        share = total.share
        return replace(
            result,
            changed=share.value,
            interval=share.interval,
            images=share.images,
            decisions=share.decisions,
            examples=tuple(total.examples),
        )
