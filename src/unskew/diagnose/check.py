"""`check`: does the deployment give the answers that training gave?"""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from unskew.diagnose import downstream
from unskew.diagnose.calibration.check import check_calibration, holds_ranges, with_ranges
from unskew.diagnose.config_patch import export_command, patch_for
from unskew.diagnose.dump import check_dump, is_dump
from unskew.diagnose.recipes import check_recipe
from unskew.diagnose.request import Request
from unskew.diagnose.result import TOLERANCE, CheckResult
from unskew.errors import UnskewError, choose_several, unknown_choice
from unskew.findings import KINDS
from unskew.recipe.sizes import SizeLike
from unskew.runtime.fit import LabelsLike, overridden
from unskew.sources import RecipeLike, is_code, is_name, is_present, load

if TYPE_CHECKING:
    from unskew.data.files import Paths

# One row for each kind of DEPLOY; the first that recognises it answers. Two configs pass every recogniser, so a
# row's module imports what is slow to load only once it is chosen.
_ROUTES: tuple[tuple[Callable[[Request], bool], Callable[[Request], CheckResult]], ...] = (
    (holds_ranges, check_calibration),
    (downstream.is_outputs, downstream.check_outputs),
    (downstream.is_predictions, downstream.check_predictions),
    (downstream.is_second_model, downstream.check_second_model),
    (lambda request: is_dump(request.deploy), check_dump),
    (lambda _: True, check_recipe),
)


def check(
    train: object,
    deploy: object,
    *,
    model: object = None,
    recipe: RecipeLike | None = None,
    images: "Paths | None" = None,
    annotations: str | os.PathLike[str] | None = None,
    labels: LabelsLike | None = None,
    only: str | Iterable[str] | None = None,
    tolerance: float = TOLERANCE,
    size: SizeLike | None = None,
    frame_size: SizeLike | None = None,
    train_stage: str | None = None,
    deploy_stage: str | None = None,
    network: str | None = None,
    array_order: str | None = None,
    head: str | None = None,
    threshold: float | None = None,
    device: str = "auto",
    key: str | None = None,
    fix: bool = False,
) -> CheckResult:
    """List what differs and, given a `model` and `images`, measure the share of decisions that it changes.

    With a `recipe`, `train` is the model as it was trained.
    """
    kinds = KINDS if only is None else choose_several("kind", only, KINDS)
    if not kinds:
        raise UnskewError(unknown_choice("kind", "", KINDS))
    if not 0 <= tolerance < 1:
        raise UnskewError(f"the tolerance is a share from 0 up to 1, such as 0.02 for 2%, not {tolerance}.")
    if recipe is not None:
        if model is not None:
            raise UnskewError("with --recipe, TRAIN is the model. Drop --model, or give the recipe as TRAIN.")
        model, train = train, recipe
    order = None if is_code(deploy) else array_order  # training code gets RGB where a deployment often gets BGR
    loaded = load(
        cast(RecipeLike, train), size=size, stage=train_stage, network=network, model=model, array_order=order
    )
    mine = overridden(loaded, labels, head)
    named = mine.model if is_present(mine.model) and not is_name(mine.model) else None
    request = Request(
        mine,
        deploy,
        model=named if model is None else model,
        model_given=model is not None,
        images=images,
        annotations=Path(annotations) if annotations else None,
        only=kinds,
        tolerance=tolerance,
        size=size,
        frame_size=frame_size,
        deploy_stage=deploy_stage,
        network=network,
        array_order=array_order,
        head=head,
        threshold=threshold,
        device=device,
        key=key,
    )
    compare = next(compare for recognises, compare in _ROUTES if recognises(request))
    result = with_ranges(request, compare(request))
    return replace(result, export=export_command(request, result), patch=patch_for(result) if fix else None)
