"""Tell the files that unskew wrote, which it may replace, from the user's own."""

import re
from collections.abc import Callable
from pathlib import Path

from unskew.formats.kinds import first_bytes

MARK = "Drawn by unskew"  # in the metadata of pictures and videos
# A .npy file has no metadata, so its header ends in two spaces where NumPy writes one. Every reader skips them.
NPY_END = "),  }"

_TEXT = rb"([^\n]+: nothing\r?\n|[^\n]+\r?\n  (-?\d+\.\d{3}  |[^\n]+: ))"
# One record with no key of anyone else's.
_RECORD = rb'\{"source": "(\\.|[^"\\])*", ("frame": \d+, )?"predictions": \[(\{"(class": -?\d+, ")?label": [^\n]*)?\]\}'
_LONG_RECORD = rb'\{"source": [^\n]*"predictions": [^\n]{9999,}\Z'  # a tensor's is longer than what is read


def _starting(pattern: bytes) -> Callable[[Path], bool]:
    return lambda path: re.match(pattern, first_bytes(path), re.DOTALL) is not None


is_report = _starting(rb"\s*<!doctype html>.{0,400}<title>unskew ")
is_recipe_file = _starting(rb'\{\s*"unskew": \d')
is_batch = _starting(rb"\x93NUMPY.{0,200}" + re.escape(NPY_END).encode())
is_kitti = _starting(rb"(\S+ 0\.00 0 0\.00( \S+){4}( 0\.00){7} \d\.\d{6}\r?\n)+")

# By the name of `run`'s format. An empty file loses nothing.
IS_PREDICTIONS = {
    "text": _starting(rb"\Z|" + _TEXT),
    "jsonl": _starting(rb"\Z|" + _LONG_RECORD + b"|" + _RECORD + rb"\r?\n"),
    "json": _starting(rb"\Z|\[\s*(\]\s*\Z|" + _LONG_RECORD + b"|" + _RECORD + rb",?\r?\n)"),
    "csv": _starting(rb"\Z|source,frame,class,label,score,x1,y1,x2,y2,id,parent,output\r?\n"),
    "coco": _starting(rb'\Z|\[\s*(\]\s*\Z|\{"image_id": [^\n]*"file_name": [^\n]*"score": )'),
}


def is_drawn(path: Path) -> bool:
    """An MP4 file keeps its metadata at the end."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - (1 << 14)))
        return MARK.encode() in first_bytes(path) + file.read()
