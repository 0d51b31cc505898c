"""Read a data set, whatever holds its truth."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from unskew.data.boxes import box_dataset
from unskew.data.classes import Classes
from unskew.data.dataset import Dataset as Dataset
from unskew.data.files import Paths, as_paths, find_files
from unskew.data.folders import class_folders
from unskew.data.text_labels import read_text_labels
from unskew.errors import UnskewError
from unskew.tasks.predictions import Labels


def load_dataset(images: Paths, annotations: Path | None, labels: Labels, class_count: int | None = None) -> Dataset:
    """`labels` and `class_count` are the model's. Without annotations, the truth is in the folders' names.

    Folders that do not name classes give a data set that is `unlabelled`. Annotations that do not fit are an error.
    """
    classes = Classes(labels[0] if labels else (), class_count)
    if annotations is None:
        dataset = class_folders(as_paths(images), classes)
        return replace(dataset, labels=dataset.labels[:1] + labels[1:] if dataset.labels else labels)
    files = find_files(images)
    try:
        if annotations.is_dir():
            return box_dataset(files, read_text_labels(annotations, files), classes)
        from unskew.data.coco import read_coco  # pydantic is slow to import

        return box_dataset(files, read_coco(annotations, files), classes)
    except UnskewError as error:
        raise error.about(annotations) from None


@dataclass(frozen=True)
class ImageSet:
    """The images that a command was given, with any annotations."""

    paths: tuple[Path, ...]
    annotations: Path | None = None

    @classmethod
    def parse(cls, images: Paths, annotations: str | os.PathLike[str] | None = None) -> "ImageSet":
        return cls(tuple(as_paths(images)), Path(annotations) if annotations else None)

    @cached_property
    def files(self) -> list[Path]:
        return find_files(self.paths)

    def dataset(self, labels: Labels, class_count: int | None) -> Dataset:
        return load_dataset(self.paths, self.annotations, labels, class_count)
