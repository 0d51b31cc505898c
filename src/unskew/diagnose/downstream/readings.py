"""The ways in which a dumped output goes wrong, each with the values that undoing it gives."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from unskew.diagnose.downstream.slips import SOFTMAX_TWICE, renumbering
from unskew.diagnose.result import CheckFinding
from unskew.recipe.values import Array
from unskew.tasks.decoder import is_probability, softmax
from unskew.tasks.distance import ROUNDING, SAME, distance, score_distance
from unskew.text import listed

_NEAR = 0.35  # another resize filter moves a model's outputs about this far
_CLOSE = 0.05  # among all the orders of a few values one is always near, so an order has to come closer
_TINY = 1e-6  # float16 loses smaller probabilities
_MOST_PAIRED = 5000
_FLOATS, _INTEGERS = ("float32", "float16", "float64"), ("int32", "int64")


@dataclass(frozen=True)
class Reading:
    values: Array
    fault: CheckFinding | None = None


@dataclass(frozen=True)
class Output:
    name: str
    ours: Array  # one entry on the first axis for each image
    dumped: Array
    scores: bool  # whether it is a classifier's

    @property
    def lost_fractions(self) -> bool:
        return self.dumped.dtype.kind != "f" and bool((self.ours % 1).any())

    def shaped(self, values: Array) -> Array | None:
        """A buffer made for the largest batch ends in zeros."""
        flat, size = values.ravel(), self.ours.size
        spare = flat.size > size > 0 and flat.size % self.ours[0].size == 0 and not flat[size:].any()
        return flat[:size].reshape(self.ours.shape) if flat.size == size or spare else None

    def distance(self, values: Array | None) -> float:
        if values is None:
            return np.inf
        return score_distance(_rows(values), _rows(self.ours)) if self.scores else distance(values, self.ours)


def best_reading(output: Output, others: Mapping[str, Array]) -> Reading | None:
    """The dump as it is, unless undoing a fault brings it much closer to ours. None if nothing fits its size."""
    plain = output.shaped(output.dumped)
    apart = output.distance(plain)
    best = None if plain is None else Reading(plain, _fault_of_form(output, plain) if apart < _NEAR else None)
    if apart < SAME:
        return best
    with np.errstate(all="ignore"):
        for reading in _readings(output, plain, others):
            # The simpler faults come first, so a later one has to do clearly better.
            if (closer := output.distance(reading.values)) < min(_NEAR, apart / 3):
                best, apart = reading, closer
    return best


def pairing(got: Array, want: Array) -> Array | None:
    """For each row of `want`, the row of `got` that it is, if nearly every row has one of its own."""
    if not 1 < len(want) <= _MOST_PAIRED:
        return None
    got, want = (np.nan_to_num(rows[:, :: -(-rows.shape[1] // 512)].astype(np.float64)) for rows in (got, want))
    nearest = ((got**2).sum(axis=1) - 2 * want @ got.T).argmin(axis=1)
    return nearest if len(np.unique(nearest)) >= 0.95 * len(want) else None


def _rows(values: Array) -> Array:
    return values.reshape(len(values), -1)


def _sides(values: Array) -> list[int]:
    return [length for length in values.shape if length > 1]


def _fault_of_form(output: Output, plain: Array) -> CheckFinding | None:
    """Faults that leave the values near ours, in the order that they lie in memory."""
    ours, theirs = _sides(output.ours), _sides(output.dumped)
    if ours != theirs and sorted(ours) == sorted(theirs):
        summary = f"{output.name} is {ours} reshaped to {theirs}, which scrambles it."
        return CheckFinding("layout", summary, "Transpose it, and do not reshape it.")
    if output.scores and is_probability(_rows(output.ours)) and not is_probability(_rows(plain)):
        summary = f"The softmax is missing: {output.name} holds logits, where the trained model gives probabilities."
        return CheckFinding("head", summary, "Apply one softmax, in the model or after it.")
    return None


def _readings(output: Output, plain: Array | None, others: Mapping[str, Array]) -> Iterator[Reading]:
    for name, other in others.items():
        if (values := output.shaped(other)) is not None:
            summary = f"The outputs {listed(sorted([output.name, name]))} are exchanged."
            yield Reading(values, CheckFinding("head", summary, "Take each output by its name, not by its position."))
    yield from _retyped(output)
    if plain is None:
        return
    if output.lost_fractions and np.abs(plain - output.ours).max() <= 1:
        summary = f"{output.name} was cast to {output.dumped.dtype}, which drops its fractions."
        yield Reading(output.ours, CheckFinding("precision", summary, f"Keep it as {output.ours.dtype}."))
    yield from _transposed(output, plain)
    if output.scores:
        yield from _rescored(output, _rows(plain).astype(np.float64))


def _retyped(output: Output) -> Iterator[Reading]:
    raw = output.dumped.tobytes()
    for dtype in map(np.dtype, _FLOATS if (output.ours % 1).any() else (*_INTEGERS, *_FLOATS)):
        values = output.shaped(np.frombuffer(raw, dtype, len(raw) // dtype.itemsize))
        if values is not None and dtype != output.dumped.dtype:
            summary = f"{output.name} holds {dtype} values, whose bytes were read as {output.dumped.dtype}."
            fix = "Give each output's buffer the type that the engine reports for it."
            yield Reading(values, CheckFinding("layout", summary, fix))


def _transposed(output: Output, plain: Array) -> Iterator[Reading]:
    sides = _sides(output.ours)
    for order in list(permutations(range(len(sides))))[1:] if len(sides) <= 4 else ():
        theirs = [sides[axis] for axis in order]
        summary = f"{output.name} is transposed: its values lie as {theirs}, where the trained model gives {sides}."
        values = plain.reshape(theirs).transpose(np.argsort(order)).reshape(plain.shape)
        yield Reading(values, CheckFinding("layout", summary, f"Read it as {theirs}, then transpose it."))


def _rescored(output: Output, rows: Array) -> Iterator[Reading]:
    ours, shape = _rows(output.ours).astype(np.float64), output.ours.shape
    if is_probability(rows):
        logs = np.log(rows)
        # What went into the second softmax summed to one, which settles the constant that it lost.
        once = logs - (logs.sum(axis=1, keepdims=True) - 1) / rows.shape[1]
        if once.min() > -ROUNDING:
            yield Reading((once.clip(0) / once.clip(0).sum(axis=1, keepdims=True)).reshape(shape), SOFTMAX_TWICE)
        ours = ours if is_probability(ours) else softmax(ours)
    classes = np.arange(rows.shape[1])
    # Another colour order also exchanges the winners, but only a relabelling keeps the losers' small scores too.
    got, want = (np.log(side + _TINY) if is_probability(rows) else side for side in (rows, ours))
    for order in (np.roll(classes, 1), np.roll(classes, -1), pairing(got.T, want.T)):
        if order is not None and (order != classes).any() and distance(got[:, order], want) < _CLOSE:
            table = {int(theirs): at for at, theirs in enumerate(order) if theirs != at}
            yield Reading(rows[:, order].reshape(shape), renumbering(table, ()))
