"""The images whose answers changed most, with both answers."""

from typing import NamedTuple

from unskew.errors import UnskewError
from unskew.formats.pipeline import Pipeline
from unskew.measure.compare import Example
from unskew.pixels.decode import decode
from unskew.report.drawing import draw
from unskew.report.html.pictures import Figure
from unskew.tasks.answers import Answer, Boxes, Labels, Mask, Prediction, label_of
from unskew.tasks.detection import THRESHOLD
from unskew.text import count

SIDES = ("Training", "Deployment")
_MOST_ANSWERS = 3


class Shown(NamedTuple):
    name: str
    caption: str
    figures: list[Figure]  # one for each side if the answers can be drawn; none if the file cannot be read
    answers: list[tuple[str, list[Prediction], int]]  # a side, its best predictions, and how many more it has


def shown(example: Example, train: Pipeline, deploy: Pipeline) -> Shown:
    labels, sample = train.labels or deploy.labels, example.sample
    found = [_predictions(answer, labels) for answer in (example.before, example.after)]
    drawn = isinstance(example.before, Boxes | Mask)
    sides = zip(SIDES, (train, deploy), found, strict=True) if drawn else [("", train, [])]
    try:
        figures = [Figure.of(title, draw(decode(sample.image, side.recipe.decode), own)) for title, side, own in sides]
    except UnskewError:
        figures = []
    caption = f"true class: {label_of(labels, sample.truth)}" if isinstance(sample.truth, int) else ""
    if drawn:
        caption = f"{count(example.changed, 'box' if isinstance(example.before, Boxes) else 'pixel')} changed"
    answers = [
        (title, own[:_MOST_ANSWERS], max(len(own) - _MOST_ANSWERS, 0) * drawn)
        for title, own in zip(SIDES, found, strict=True)
    ]
    return Shown(sample.name, caption, figures, answers)


def _predictions(answer: Answer, labels: Labels) -> list[Prediction]:
    """Boxes are kept far below any threshold for the sake of mAP, and those would cover the picture."""
    return (answer[answer.scores >= THRESHOLD] if isinstance(answer, Boxes) else answer).predictions(labels)
