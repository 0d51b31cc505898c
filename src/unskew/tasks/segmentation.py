"""Semantic segmenters: class scores for each pixel, or a ready class map. A decision is one pixel's class."""

import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from unskew.graph.signature import Tensor
from unskew.recipe.plan import Plan
from unskew.recipe.sizes import Size
from unskew.recipe.values import Array
from unskew.tasks.base import Answer, Change, Match, ModelOutputs, NewOutputs, Task, View, lengths, named
from unskew.tasks.head import Head
from unskew.tasks.predictions import Labels, Prediction, label_of
from unskew.tasks.probabilities import both_classes, in_unit_range, is_probability, sigmoid
from unskew.tasks.ranking import Measure, mirror_agreement

if TYPE_CHECKING:
    from unskew.graph.builder import Builder

_MASK_NAMES = "logit|prob|score|class|softmax|mask|seg"
_MOST_GUESSED_CLASSES = 255  # a map with more channels is a backbone's features
_RANKING_SIDE = 32
_CHANGED_AREA, _FEWEST_IMAGES = 0.5, 5  # of one class, for it to count as changed


@dataclass(frozen=True)
class Mask(Answer):
    """The class of each source pixel, or -1 where the model did not look or no class passed the threshold."""

    drawn = "pixel"

    classes: Array

    @property
    def is_large(self) -> bool:
        return True

    @property
    def summary(self) -> Hashable:
        """The class that fills the picture, or else the mask itself."""
        seen = self.classes[self.classes >= 0]
        return int(seen.max(initial=-1)) if not seen.size or not np.ptp(seen) else (zlib.crc32(self.classes.tobytes()),)

    def renumbered(self, new: Callable[[Array], Array], classes: int) -> "Mask":
        return Mask(new(self.classes))

    def without_size(self, image: Size, mirrored: bool) -> "Mask":
        rows, columns = (((np.arange(_RANKING_SIDE) + 0.5) * side / _RANKING_SIDE).astype(int) for side in image)
        return Mask(self.classes[:, :: -1 if mirrored else 1][np.ix_(rows, columns)])

    def predictions(self, labels: Labels) -> list[Prediction]:
        shares = np.bincount(self.classes.ravel() + 1)[1:] / self.classes.size
        return [
            Prediction(index, label_of(labels, index), float(shares[index]), mask=self.classes == index)
            for index in np.argsort(-shares, kind="stable").tolist()
            if shares[index]
        ]


class Segmentation(Task[Mask]):
    names, heads = ("segmentation",), ("segmentation",)
    one_decision = False

    def recognise(self, head: Head, outputs: ModelOutputs) -> Match | None:
        """Depth, heat maps and restored images are shaped like a picture too, so the shape alone is only a guess."""
        first, size = outputs.tensors[0], outputs.size
        is_class_map = first.producer == "ArgMax" or first.dtype in ("int32", "int64", "bool")
        if head.task == "detection" or not (len(first.shape) == 4 or is_class_map or head.task in self.names):
            return None
        if not self.fits(head, outputs.tensors, size) or len(lengths(first)) < 2 or not _is_picture_shaped(first, size):
            return None
        if head.task in self.names or head.classes or is_class_map or named([first], _MASK_NAMES):
            return Match(self.heads)
        planes = _planes(outputs.of_image(0)[0], size)
        if len(planes) == 1:
            return Match(self.heads, known=False) if in_unit_range(first, planes) else None
        if is_probability(np.moveaxis(planes, 0, 2)):
            return Match(self.heads)
        is_image = len(planes) == 3 and planes.shape[1] >= size.height
        return None if is_image or len(planes) > _MOST_GUESSED_CLASSES else Match(self.heads, known=False)

    def fits(self, head: Head, tensors: tuple[Tensor, ...], size: Size) -> bool:
        return len(tensors[0].shape) in (3, 4)

    def decode(self, head: Head, outputs: ModelOutputs, views: Sequence[View]) -> list[Mask]:
        return [_mask(head, outputs.tensors[0], outputs.of_image(at)[0], view.plan) for at, view in enumerate(views)]

    def change(self, before: Mask, after: Mask, threshold: float) -> Change:
        if before.classes.shape != after.classes.shape:  # one side rotated the photo
            return Change(before.classes.size, before.classes.size)
        differs = before.classes != after.classes
        areas, lost, new = (
            np.bincount(one + 1) for one in (before.classes.ravel(), before.classes[differs], after.classes[differs])
        )
        sums = Counter({("area", at - 1): area for at, area in enumerate(areas.tolist()) if area})
        for counts in (lost, new):
            sums.update({("changed", at - 1): pixels for at, pixels in enumerate(counts.tolist()) if pixels})
        sums.update([("images", index) for name, index in sums if name == "changed"])
        return Change(int(differs.sum()), before.classes.size, sums=sums)

    def contrary_evidence(self, sums: Mapping[Any, float]) -> str | None:
        """A small class can vanish while few pixels change."""
        classes = [index for name, index in sums if name == "images" and index >= 0]
        for index in (one for one in classes if sums["images", one] >= _FEWEST_IMAGES):
            if sums["changed", index] > _CHANGED_AREA * sums["area", index]:
                pixels = f"{sums['changed', index]} pixels leave or join its {sums['area', index]}"
                return f"Few pixels change in all, but class {index} does: {pixels}."
        return None

    def unjudged(self, head: Head, outputs: ModelOutputs) -> list[str]:
        return [tensor.name for tensor in outputs.tensors[1:]]

    def ranking(self, blank: Mask, labelled: bool) -> Measure:
        return _MIRRORED_MASKS

    def for_deepstream(self, b: "Builder", head: Head, sample: ModelOutputs, plan: Plan) -> tuple[NewOutputs, Head]:
        """One score above 0 for each class and input pixel, and 0 where the model did not look."""
        tensor, values = sample.tensors[0], sample.of_image(0)[0]
        shape = [length or 1 for length in (1, *tensor.shape[1:])[-3:]]
        x = b.Reshape(b.cast(tensor.name, "float32"), [-1, *shape])
        if not _classes_last(shape, plan.size):
            x, shape = b.Transpose(x, perm=[0, 2, 3, 1]), [*shape[1:], shape[0]]
        if "int" in tensor.dtype or tensor.producer == "ArgMax":
            classes = head.classes
            x = b.cast(b.Equal(b.cast(x, "int32"), np.arange(classes or 0, dtype=np.int32)), "float32")
        elif shape[2] == 1:
            x, classes = both_classes(b, x if in_unit_range(tensor, values) else b.Sigmoid(x)), 2
        else:
            x, classes = b.Softmax(x, axis=3), shape[2]
        x = b.Pad(b.Transpose(x, perm=[0, 3, 1, 2]), [0, 0, 0, 0, 0, 0, 1, 1])
        for axis in (0, 1):
            x = b.Gather(x, _cells_under(plan, axis, shape[axis]) % (shape[axis] + 1), axis=2 + axis)
        output = Tensor(tensor.name, (tensor.shape[0], classes, *plan.source), "float32")
        return [(output, x)], Head("segmentation", "segmentation", classes, threshold=0.0)


def _planes(array: Array, size: Size) -> Array:
    """One image's output as [channels, height, width]."""
    array = array.reshape((1, *array.shape)[-3:])
    return np.moveaxis(array, 2, 0) if _classes_last(array.shape, size) else array


def _mask(head: Head, output: Tensor, array: Array, plan: Plan) -> Mask:
    array = _planes(array, plan.size)
    if array.dtype.kind != "f":
        classes = array[0]
    elif head.parser or (head.threshold is not None and len(array) > 1):
        classes = np.where(array.max(axis=0) > (head.threshold or 0.0), array.argmax(axis=0), -1)
    elif len(array) > 1:
        classes = array.argmax(axis=0)
    elif output.producer == "ArgMax":
        classes = array[0]
    else:
        classes = (array[0] if in_unit_range(output, array) else sigmoid(array[0])) > (head.threshold or 0.5)
    rows, columns = (_cells_under(plan, axis, length) for axis, length in enumerate(classes.shape))
    with_border = np.pad(classes.astype(np.int16), (0, 1), constant_values=-1)
    return Mask(with_border[rows][:, columns])


def _classes_last(shape: Sequence[int], size: Size) -> bool:
    """The class axis is the one that leaves a picture of the input's shape."""
    wanted = size.height / size.width
    return abs(shape[0] / shape[1] - wanted) < abs(shape[1] / shape[2] - wanted)


def _cells_under(plan: Plan, axis: int, cells: int) -> Array:
    """The cell of the class map under each source pixel, or -1 for pixels that were cropped away."""
    along = plan.axes[axis]
    position = (np.arange(plan.source[axis]) + 0.5) * along.scale + along.offset
    seen = (position >= along.start) & (position < along.stop)
    return np.where(seen, (position * cells / plan.size[axis]).astype(int), -1)


def _is_picture_shaped(tensor: Tensor, size: Size) -> bool:
    sides = lengths(tensor)
    pairs = (sides[:2], sides[-2:])
    return any(abs(height * size.width / size.height - width) <= 1 + 0.05 * width for height, width in pairs)


_MIRRORED_MASKS = mirror_agreement(
    "pixels that agree with the mirror image",
    lambda a, b: float(np.mean((a.classes == b.classes) & (a.classes >= 0))),
    weak=True,
)
