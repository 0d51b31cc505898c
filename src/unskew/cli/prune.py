"""`unskew prune`. The short options are TAO's."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unskew.cli import options
from unskew.cli.output import emit
from unskew.train.defaults import EQUALIZATION, GRANULARITY, MINIMUM, NORMALIZER, THRESHOLD


def prune(
    checkpoint: Annotated[Path, Argument(metavar="CHECKPOINT", help="A checkpoint that train wrote.")],
    output: Annotated[Path, Option("-o", "--output", metavar="x.safetensors", help="The checkpoint to write.")],
    threshold: Annotated[
        float | None, Option("-pth", "--threshold", help=f"Keep filters that score above it; {THRESHOLD} by default.")
    ] = None,
    ratio: Annotated[float | None, Option(help="Or keep at most this share of the parameters.")] = None,
    normalizer: Annotated[str, Option("-n", "--normalizer", help="max, L2 or off.")] = NORMALIZER,
    equalization: Annotated[
        str, Option("-eq", "--equalization", help="union, intersection, arithmetic_mean or geometric_mean.")
    ] = EQUALIZATION,
    granularity: Annotated[int, Option("-pg", "--granularity", help="Keep filters in multiples of it.")] = GRANULARITY,
    minimum: Annotated[int, Option("-nf", "--minimum", help="The fewest filters to leave in a layer.")] = MINIMUM,
    exclude: Annotated[list[str] | None, Option("-el", "--exclude", metavar="LAYER", help="Leave it whole.")] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Remove a trained classifier's weakest filters."""
    from unskew.report.layouts.train import prune_layout
    from unskew.train.prune import prune_model

    result = prune_model(
        checkpoint,
        output,
        threshold=threshold,
        ratio=ratio,
        normalizer=normalizer,
        equalization=equalization,
        granularity=granularity,
        minimum=minimum,
        exclude=exclude or (),
        force=force,
    )
    emit(result, prune_layout, as_json)
