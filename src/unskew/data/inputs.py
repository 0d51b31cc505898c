"""Images and videos as one stream of samples."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from unskew.data.files import Paths, find_files
from unskew.data.samples import Sample
from unskew.data.stream import read_ahead
from unskew.data.video import VIDEO_SUFFIXES, frame_count, is_video, read_frames
from unskew.errors import UnskewError
from unskew.pixels.files import IMAGE_SUFFIXES

_FRAMES_AHEAD = 8


def find_inputs(paths: Paths) -> list[Path]:
    return find_files(paths, IMAGE_SUFFIXES | VIDEO_SUFFIXES)


def sample_count(files: Iterable[Path]) -> int:
    """An estimate, for a progress bar."""
    return sum(frame_count(file) if is_video(file) else 1 for file in files)


def samples_of(files: Iterable[Path], on_damage: Callable[[UnskewError], None]) -> Iterator[Sample]:
    """A sample for each image and each frame. A damaged video gives what it can, and the stream goes on."""
    for file in files:
        if not is_video(file):
            yield Sample(str(file), file)
            continue
        try:
            for number, frame in enumerate(read_ahead(read_frames(file), _FRAMES_AHEAD)):
                yield Sample(str(file), frame, number)
        except UnskewError as error:
            on_damage(error)
