"""What kind of answer a model gives, and among how many classes. Many models say so only by running."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from unskew.errors import UnskewError
from unskew.recipe.values import Array
from unskew.runtime.predictor import Picture, Predictor
from unskew.tasks.answers import Answer, Scores
from unskew.tasks.recognise import class_count


class Survey(NamedTuple):
    answer: Answer
    classes: int | None


def survey(predictor: Predictor, files: Iterable[Path | Array]) -> Survey:
    """Run the model on the first image that can be read."""
    first_error = None
    for file in files:
        try:
            prepared = predictor.prepare(Picture(file))
        except UnskewError as error:
            first_error = first_error or error.about(file)
            continue
        outputs = predictor.outputs([prepared])
        [answer] = predictor.read(outputs, [prepared.view])
        if isinstance(answer, Scores):
            return Survey(answer, len(answer.outputs[0]))
        counts = class_count(predictor.head_name, predictor.described(outputs))
        return Survey(answer, counts[0] if counts else predictor.pipeline.head.classes)
    raise UnskewError(f"none of the images can be read. {first_error}")
