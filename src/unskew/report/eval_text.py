"""The result of `eval`, for the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from unskew.measure.evaluation import Accuracy, Precision
from unskew.measure.precision import TAO_IOU
from unskew.report.terminal import bullets, figure, interval_words, percent, rows, table, text
from unskew.text import count

_MOST_ROWS = 20  # more classes than this are cut down to the worst
_MOST_COLUMNS = 10  # a wider confusion matrix becomes a list of its largest cells
_SHOWN = 10
DETAILS = {"ap50": "AP50", "ap75": "AP75", "small": "small boxes", "medium": "medium boxes", "large": "large boxes"}


def eval_view(result: Accuracy | Precision) -> Iterator[RenderableType]:
    unreadable = f", and {len(result.unreadable)} that could not be read" if result.unreadable else ""
    yield text(count(result.images, "image") + unreadable, "bold")
    yield from _accuracy(result) if isinstance(result, Accuracy) else _precision(result)
    yield from bullets("Notes", result.notes)


def _accuracy(result: Accuracy) -> Iterator[RenderableType]:
    shares = {1: (result.top1, result.top1_interval), result.k: (result.topk, result.topk_interval)}
    yield rows(
        (f"top-{k}", text(f"{percent(share)}  ({interval_words(interval)})")) for k, (share, interval) in shares.items()
    )
    yield from _matrix(result) if len(result.classes) <= _MOST_COLUMNS else _mistakes(result)
    classes = [one for one in result.classes if one.images]
    worst = sorted(classes, key=lambda one: (one.recall, -one.images))[:_SHOWN]
    yield from table(
        _classes_title(len(classes), "recall"),
        ["class", "images", "precision", "recall", "F1"],
        (
            [one.label, one.images, *map(figure, (one.precision, one.recall, one.f1))]
            for one in (classes if len(classes) <= _MOST_ROWS else worst)
        ),
    )


def _matrix(result: Accuracy) -> Iterator[RenderableType]:
    cells = {(cell.truth, cell.answer): cell.images for cell in result.confusion}
    indices = [one.index for one in result.classes]
    return table(
        "Confusion matrix: a row for each true class, a column for each answer",
        ["", *map(str, indices)],
        ([f"{one.index} {one.label}", *(cells.get((one.index, at), ".") for at in indices)] for one in result.classes),
    )


def mistakes(result: Accuracy) -> list[tuple[str, str, int]]:
    """The true class, the answer and the number of images, most common first."""
    labels = {one.index: one.label for one in result.classes}
    wrong = sorted((cell for cell in result.confusion if cell.truth != cell.answer), key=lambda cell: -cell.images)
    return [(labels[cell.truth], labels[cell.answer], cell.images) for cell in wrong]


def method_words(result: Precision) -> str:
    method = "COCO, IoU 0.50 to 0.95" if result.mode == "coco" else f"TAO's {result.mode.upper()} mode, IoU {TAO_IOU}"
    return f"{method}, scores from {result.threshold:g}"


def _mistakes(result: Accuracy) -> Iterator[RenderableType]:
    if wrong := mistakes(result):
        yield from table(
            "Most common mistakes (--json has the whole confusion matrix)",
            ["true class", "answer", "images"],
            wrong[:_SHOWN],
            names=2,
        )


def _precision(result: Precision) -> Iterator[RenderableType]:
    coco = result.mode == "coco"
    details = [(name, text(figure(result.details[key]))) for key, name in DETAILS.items() if key in result.details]
    yield rows([("mAP", text(f"{figure(result.map)}  ({method_words(result)})")), *details])
    worst = sorted(result.classes, key=lambda one: (one.ap, -one.boxes))[:_SHOWN]
    yield from table(
        _classes_title(len(result.classes), "AP"),
        ["class", "boxes", "AP", *["AP50"] * coco],
        (
            [one.label, one.boxes, figure(one.ap), *[figure(one.ap50)] * coco]
            for one in (result.classes if len(result.classes) <= _MOST_ROWS else worst)
        ),
    )


def _classes_title(classes: int, measure: str) -> str:
    cut = f"The {_SHOWN} of {classes} classes with the lowest {measure} (--json has all)"
    return "Classes" if classes <= _MOST_ROWS else cut
