"""How far one tensor is from another."""

import numpy as np

from unskew.recipe.values import Array
from unskew.tasks.probabilities import is_probability, softmax

SAME = 1e-4  # two float32 runs of one model stay under this
ROUNDING = 1e-2  # and float16 stays under this


def distance(got: Array, want: Array) -> float:
    """The error as a share of the wanted values' own spread: 0 for a copy, and about 1.4 for unrelated values."""
    got, want = got.astype(np.float64), want.astype(np.float64)
    with np.errstate(all="ignore"):
        error = np.linalg.norm(np.where(got == want, 0, got - want))
        finite = want[np.isfinite(want)]
        spread = np.sqrt(finite.size * finite.var()) or np.linalg.norm(finite) or 1.0 if finite.size else 1.0
    return float(error / spread) if np.isfinite(error) else np.inf


def score_distance(got: Array, want: Array) -> float:
    """The same for rows of class scores, where logits are as good as their probabilities or log-probabilities."""
    with np.errstate(all="ignore"):
        differ = any(is_probability(form(got)) != is_probability(form(want)) for form in (np.asarray, np.exp))
        # Percentages or 8-bit codes would pass for logits wherever one class has nearly all.
        is_multiple = min(got.min(), want.min()) >= 0 and distance(got / got.sum(), want / want.sum()) < ROUNDING
        if differ and got.shape[-1] > 1 and not is_multiple:
            got, want = (rows if is_probability(rows) else softmax(rows.astype(np.float64)) for rows in (got, want))
    return distance(got, want)
