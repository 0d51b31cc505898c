"""One image of a stream, with what is known to be in it."""

from dataclasses import dataclass
from pathlib import Path

from unskew.recipe.values import Array
from unskew.tasks.detection.boxes import TrueBoxes


@dataclass(frozen=True)
class Sample:
    name: str  # the path as the user gave it
    image: Path | bytes | Array  # a file, its content on a cluster's worker, or a video's RGB frame
    frame: int | None = None
    truth: int | TrueBoxes | None = None
    image_id: int | str | None = None  # COCO's
