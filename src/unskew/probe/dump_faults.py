"""Why a dumped tensor does not show its image the right way up and in a straight line of values."""

import numpy as np

from unskew.findings import Finding, Origin
from unskew.probe.common_bugs import bug
from unskew.probe.locate import align
from unskew.recipe.values import Array

_FLIPS = {"mirrored": (1,), "flipped top to bottom": (0,), "upside down": (0, 1)}  # the axes that are reversed
_BINS, _EXPLAINED, _STRAIGHT = 64, 0.85, 0.95


def dump_fault(picture: Array, image: Array, trained: Array | None, where: Origin, is_in_place: bool) -> Finding | None:
    """`picture` is the dumped tensor and `trained` is training's, both as [rows, columns, channels]."""
    if not np.isfinite(picture).all():
        summary = "The tensor holds NaN or infinite values, as after a division by zero or an overflow of float16."
        return Finding("input.not-finite", summary, "Check the std, the scale and the number type.", (where,))
    if not np.ptp(image, axis=(0, 1)).any():
        return None
    if not np.ptp(picture, axis=(0, 1)).any():
        summary = (
            "The tensor is the same everywhere: the buffer was not filled, or fractions were cut to whole numbers."
        )
        return Finding("input.unfilled", summary, "Fill the buffer before it is read, and keep floats.", (where,))
    if is_in_place:
        return None
    is_comparable = trained is not None and trained.shape == picture.shape
    if trained is not None and is_comparable and _follows(picture, trained):
        summary = (
            "The picture is in place, but its values follow no mean and scale: they may wrap around, as uint8 does."
        )
        fix = "Convert to float before subtracting, and keep the result in floats."
        return Finding("input.not-linear", summary, fix, (where,))
    for how, flip in _FLIPS.items():
        if align(image, np.flip(picture, flip)):
            return bug("function.mirrored", where, how=how)
    if any(align(image, np.flip(picture.transpose(1, 0, 2), flip)) for flip in ((), *_FLIPS.values())):
        return bug("function.transposed", where)
    if trained is None or not is_comparable:
        return None
    if np.allclose(np.sort(picture, axis=None), np.sort(trained, axis=None), atol=0.01 * np.ptp(trained)):
        summary = "The tensor holds training's values in another order, which scrambles the picture."
        return Finding("input.scrambled", summary, "Check the strides and the order of the loops.", (where,))
    return None


def _follows(picture: Array, trained: Array) -> bool:
    """Whether each channel is some function of one of training's, and that is no straight line."""
    if abs(np.corrcoef(picture.ravel(), trained.ravel())[0, 1]) > _STRAIGHT:
        return False
    own, others = np.moveaxis(picture, 2, 0), np.moveaxis(trained, 2, 0)
    return all(max(_explained(channel, other) for other in others) > _EXPLAINED for channel in own)


def _explained(values: Array, by: Array) -> float:
    """The share of the variance of `values` that any function of `by` explains (the correlation ratio)."""
    bins = np.unique(np.rint((by - by.min()) / (np.ptp(by) or 1) * _BINS), return_inverse=True)[1].ravel()
    means = np.bincount(bins, values.ravel()) / np.bincount(bins)
    return float(means[bins].var() / values.var()) if values.var() else 1.0
