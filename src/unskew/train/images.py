"""The class folders of a run, all checked before its first step."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from unskew.data.classes import some
from unskew.data.files import find_files
from unskew.data.samples import Sample
from unskew.data.stream import prefetch, with_progress
from unskew.errors import UnskewError
from unskew.pixels.decode import decode
from unskew.recipe.steps import Decode
from unskew.text import count
from unskew.train.distributed import ProcessGroup

_GIVE_DATA = "Give --data DIR, where DIR/train and DIR/val each hold a folder for each class."
_AHEAD = 256
_FAULTS_SHOWN = 20


class ClassFolders(NamedTuple):
    labels: tuple[str, ...]
    train: list[Sample]
    val: list[Sample]


def find_images(folders: Sequence[Path | None]) -> ClassFolders:
    """Classes are numbered in the sorted order of their folders, as TAO does."""
    train, val = (_by_class(folder) for folder in folders)
    if odd := [f"{name!r} is only in {folders[name in val]}" for name in sorted(train.keys() ^ val.keys())]:
        raise UnskewError(f"the classes of training and validation differ: {some(odd)}. Give both the same folders.")
    if len(train) < 2:
        raise UnskewError("has one class folder, and training needs at least two.", folders[0])
    labels = tuple(sorted(train))
    samples = (
        [Sample(str(file), file, truth=index) for index, name in enumerate(labels) for file in split[name]]
        for split in (train, val)
    )
    return ClassFolders(labels, *samples)


def _by_class(root: Path | None) -> dict[str, list[Path]]:
    if root is None or not root.is_dir():
        raise UnskewError(f"{'no such folder' if root else 'the spec lacks a dataset path'}. {_GIVE_DATA}", root)
    found: dict[str, list[Path]] = {}
    for file in find_files(root):
        name, *inside = file.relative_to(root).parts
        if not inside:
            raise UnskewError("is in no class folder. Move it into one, or remove it.", file)
        found.setdefault(name, []).append(file)
    visible = (folder for folder in root.iterdir() if folder.is_dir() and not folder.name.startswith((".", "__")))
    if empty := sorted(folder.name for folder in visible if folder.name not in found):
        raise UnskewError(f"has no image in the class folder {some(map(repr, empty))}. Fill or remove it.", root)
    return found


def check_readable(images: ClassFolders, how: Decode, processes: ProcessGroup) -> None:
    """Decode every file, since one that is cut short has a good header."""

    def fault(sample: Sample) -> str | None:
        try:
            decode(sample.image, how)
        except UnskewError as error:
            return str(error)
        return None

    own = processes.share(images.train + images.val)
    checked = prefetch(fault, own, _AHEAD)
    found = list(filter(None, with_progress(checked, "Reading images", len(own)) if processes.is_main else checked))
    if faults := sorted(fault for part in processes.gather(found) for fault in part):
        lines = [*faults[:_FAULTS_SHOWN], *["..."] * (len(faults) > _FAULTS_SHOWN)]
        raise UnskewError("\n".join([f"{count(len(faults), 'image')} cannot be read. Repair or remove:", *lines]))
