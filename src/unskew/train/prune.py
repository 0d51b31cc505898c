"""`unskew.prune_model`: a checkpoint with fewer filters, for `train` to start from."""

import os
from collections.abc import Collection
from pathlib import Path

from unskew.backends.base import blamed
from unskew.errors import UnskewError, choose
from unskew.files import refuse_overwriting
from unskew.train.command import require_extra
from unskew.train.defaults import EQUALIZATION, GRANULARITY, MINIMUM, NORMALIZER, THRESHOLD
from unskew.train.result import PrunedLayer, PruneResult


def prune_model(
    checkpoint: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    threshold: float | None = None,
    ratio: float | None = None,
    normalizer: str = NORMALIZER,
    equalization: str = EQUALIZATION,
    granularity: int = GRANULARITY,
    minimum: int = MINIMUM,
    exclude: Collection[str] = (),
    force: bool = False,
) -> PruneResult:
    """Drop the filters that score `threshold` or less, as TAO does, or keep at most `ratio` of the parameters."""
    require_extra("Pruning")
    from unskew.train.checkpoint import Checkpoint, write_checkpoint
    from unskew.train.filters import EQUALIZERS, NORMALIZERS, Pruner, cost, widths
    from unskew.train.network import blank_batch

    if ratio is not None and (threshold is not None or not 0 < ratio <= 1):
        raise UnskewError("--ratio is the share of parameters to keep, above 0 and up to 1, and takes no threshold.")
    threshold = THRESHOLD if threshold is None else threshold
    if not threshold >= 0 or min(granularity, minimum) < 1:
        raise UnskewError("the threshold must be 0 or more, and the granularity and the minimum 1 or more.")
    normalize = choose("normalizer", normalizer.lower(), NORMALIZERS)
    equalize = choose("equalization", equalization.lower(), EQUALIZERS)
    path = Path(output)
    refuse_overwriting(path.parent, [path.name], force, [checkpoint])

    source = Checkpoint.read(Path(checkpoint))
    network, blank = source.network(), blank_batch(source.pipeline.recipe)
    with blamed(str(checkpoint), f"its {source.record.architecture} cannot be pruned"):
        pruner = Pruner(network, blank, granularity, minimum)
        scores = pruner.scores(normalize, equalize, exclude)
        pruned = pruner.above(scores, threshold) if ratio is None else pruner.to_ratio(scores, ratio)
        before, after = cost(network, blank), cost(pruned, blank)
    write_checkpoint(
        path, source.record.model_copy(update={"optimizer": None, "epochs": (), "validation": None}), pruned
    )
    old = widths(network)
    layers = tuple(PrunedLayer(name, old[name], new) for name, new in widths(pruned).items() if new < old[name])
    return PruneResult(path, before, after, after.parameters / before.parameters, layers)
