"""What `eval` finds, as plain values."""

from collections import Counter
from dataclasses import dataclass

from unskew.errors import UnskewError
from unskew.measure.metrics import Metrics
from unskew.measure.precision import Mode, average_precisions, mean_figures
from unskew.tasks.answers import Labels, label_of
from unskew.tasks.share import interval


@dataclass(frozen=True)
class ClassAccuracy:
    """`recall` is None for a class with no images, and `precision` for one that was never the answer."""

    index: int
    label: str
    images: int
    precision: float | None
    recall: float | None
    f1: float


@dataclass(frozen=True)
class Confusion:
    """One cell of the confusion matrix. Empty cells are left out."""

    truth: int
    answer: int
    images: int


@dataclass(frozen=True)
class ClassAp:
    index: int
    label: str
    boxes: int
    ap: float
    ap50: float | None


@dataclass(frozen=True)
class Evaluation:
    images: int  # those that were scored
    unreadable: tuple[str, ...]
    notes: tuple[str, ...]  # what was assumed or left out


@dataclass(frozen=True)
class Accuracy(Evaluation):
    """Intervals are exact, at 95%."""

    top1: float
    top1_interval: tuple[float, float]
    k: int
    topk: float
    topk_interval: tuple[float, float]
    classes: tuple[ClassAccuracy, ...]
    confusion: tuple[Confusion, ...]


@dataclass(frozen=True)
class Precision(Evaluation):
    """`details` has COCO's ap50, ap75, small, medium and large, as far as such boxes occur."""

    map: float
    mode: Mode
    threshold: float
    details: dict[str, float]
    classes: tuple[ClassAp, ...]


def accuracy(base: Evaluation, metrics: Metrics, labels: Labels, k: int) -> Accuracy:
    cells = tuple(Confusion(*pair, images) for pair, images in sorted(metrics.confusion.items()))
    true, said = Counter[int](), Counter[int]()
    for cell in cells:
        true[cell.truth] += cell.images
        said[cell.answer] += cell.images

    def row(index: int) -> ClassAccuracy:
        right = metrics.confusion[index, index]
        precision, recall = (right / total[index] if total[index] else None for total in (said, true))
        f1 = 2 * right / (true[index] + said[index])
        return ClassAccuracy(index, label_of(labels, index), true[index], precision, recall, f1)

    top1, topk = metrics.top(1), metrics.top(k)
    return Accuracy(
        **vars(base),
        top1=top1,
        top1_interval=interval(top1, base.images),
        k=k,
        topk=topk,
        topk_interval=interval(topk, base.images),
        classes=tuple(map(row, sorted(true | said))),
        confusion=cells,
    )


def precision(base: Evaluation, metrics: Metrics, labels: Labels, mode: Mode, threshold: float) -> Precision:
    by_class = average_precisions(metrics.scenes, mode)
    if not by_class:
        raise UnskewError("the images have no annotated box that counts, so there is no precision to measure.")
    details = mean_figures(by_class.values())
    classes = tuple(
        ClassAp(index, label_of(labels, index), boxes, figures["ap"], figures.get("ap50"))
        for index, (boxes, figures) in by_class.items()
    )
    return Precision(
        **vars(base), map=details.pop("ap"), mode=mode, threshold=threshold, details=details, classes=classes
    )
