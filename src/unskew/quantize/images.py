"""Which images calibrate, which are held out, and the inputs that they give."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from unskew.data.files import digest
from unskew.data.stream import prefetch, with_progress
from unskew.errors import UnskewError
from unskew.measure.activations import Feeds
from unskew.measure.reference import Reference
from unskew.runtime.predictor import Picture, Predictor
from unskew.text import count

FEWEST_IMAGES = 16

_PART = 4  # one image in this many is held out, and one in this many of the rest is for tuning
_MOST_TUNING = 96
_MOST_HELD_OUT = 256
_HASHED_BYTES = 1 << 14  # bytes of a file that give it its place in the sample


class Split(NamedTuple):
    calibration: list[Path]
    tuning: list[Path]  # to choose layers by
    held_out: list[Path]  # for the figure that is reported, and nothing else
    copies: int


@dataclass
class ImageSample:
    """Turns files into inputs. One that cannot be read is left out, and listed."""

    reference: Reference
    unreadable: dict[Path, str] = field(default_factory=dict)

    @property
    def predictor(self) -> Predictor:
        return self.reference.predictor

    def split(self, files: Sequence[Path], samples: int, seed: int, hold_out: bool, tune: bool) -> Split:
        """A sample that depends on the files' contents, not on their names or order. Copies count once."""
        distinct: dict[object, Path] = {}
        copies = 0
        for file in sorted(files, key=lambda file: _place(file, seed)):
            if len(distinct) == samples + _MOST_HELD_OUT * hold_out:
                break
            copies += distinct.setdefault(digest(file), file) is not file
        chosen = list(distinct.values())
        held = min(_MOST_HELD_OUT, max(len(chosen) // _PART, len(chosen) - samples)) * hold_out
        rest = chosen[held:]
        tuning = min(_MOST_TUNING, len(rest) // _PART) * tune
        parts = Split(rest[tuning:], rest[:tuning], chosen[:held], copies)
        self.require_enough(parts)
        return parts

    def require_enough(self, parts: Split) -> None:
        given = [part for part in (parts.calibration, parts.tuning, parts.held_out) if part]
        left = [len(self.readable(part)) for part in given]
        if sum(left) < FEWEST_IMAGES or not all(left):
            problems = list(self.unreadable.values())
            raise UnskewError(
                f"too few images: {count(sum(left), 'different one')} to work with, and ranges need {FEWEST_IMAGES} or "
                "more. Give a few hundred like those that the model will see."
                + (f" {count(len(problems), 'file')} could not be used, such as {problems[0]}" if problems else "")
            )

    def first_feed(self, parts: Split) -> Feeds:
        """Each part is tried, so that one with no readable image is refused before the long work."""
        feeds = [next(self.feeds(part, "Reading"), None) for part in (parts.held_out, parts.tuning, parts.calibration)]
        self.require_enough(parts)
        assert feeds[-1]
        return feeds[-1][1]

    def feeds(self, files: Sequence[Path], label: str) -> Iterator[tuple[str, Feeds]]:
        def prepare(file: Path) -> tuple[str, Feeds] | None:
            try:
                prepared = self.predictor.prepare(Picture(file))
            except UnskewError as error:
                self.unreadable[file] = str(error.about(file))
                return None
            return str(file), self.predictor.feeds([prepared])

        return filter(None, with_progress(prefetch(prepare, files, 2), label, len(files)))

    def readable(self, files: Sequence[Path]) -> list[Path]:
        """Those that have not failed so far."""
        return [file for file in files if file not in self.unreadable]


def _place(file: Path, seed: int) -> bytes:
    middle = b""
    with suppress(OSError), file.open("rb") as data:  # decoding will name a file that cannot be read
        size = data.seek(0, os.SEEK_END)
        data.seek(max(0, size - _HASHED_BYTES) // 2)
        middle = data.read(_HASHED_BYTES) + b"%d" % size
    return hashlib.sha256(middle + b"/%d" % seed).digest()
