"""COCO's instances JSON."""

import codecs
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath, PureWindowsPath
from typing import Annotated as With

from pydantic import ConfigDict, Field, FiniteFloat, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from unskew.data.boxes import MAX_VALUE, Annotated, AnnotatedBox, Annotations
from unskew.errors import UnskewError
from unskew.recipe.sizes import Size
from unskew.text import count

MAX_BYTES = 1 << 30

Id = With[int | str, Field(union_mode="left_to_right")]
Place = With[FiniteFloat, Field(ge=-MAX_VALUE, le=MAX_VALUE)]
_Side = With[FiniteFloat, Field(ge=0, le=MAX_VALUE)]


@dataclass(slots=True)
class _Image:
    id: Id
    file_name: str
    height: int | None = None
    width: int | None = None


@dataclass(slots=True)
class _Box:
    image_id: Id
    category_id: int
    bbox: tuple[Place, Place, _Side, _Side]
    iscrowd: bool | None = None
    area: _Side | None = None


@dataclass(slots=True, config=ConfigDict(coerce_numbers_to_str=True))
class _Category:
    id: With[int, Field(ge=0)]
    name: str


@dataclass(slots=True)
class _File:
    images: list[_Image]
    annotations: list[_Box]
    categories: With[list[_Category], Field(min_length=1)]


def read_coco(path: Path, files: Sequence[Path]) -> Annotations:
    content = _parsed(path)
    categories = {category.id: category.name for category in content.categories}
    boxes: dict[int | str, list[AnnotatedBox]] = {image.id: [] for image in content.images}
    if len(boxes) < len(content.images) or len(categories) < len(content.categories):
        raise UnskewError("two images or two categories have the same id. Was it merged from two files?", path)
    for at, box in enumerate(content.annotations):
        if box.image_id not in boxes or box.category_id not in categories:
            what = f"category {box.category_id}" if box.image_id in boxes else f"image {box.image_id}"
            raise UnskewError(f"annotations[{at}] is for the {what}, which the file does not list.", path)
        x, y, width, height = box.bbox
        boxes[box.image_id].append(
            AnnotatedBox(box.category_id, (x, y, x + width, y + height), bool(box.iscrowd), box.area)
        )

    places = by_file_name(files, [image.file_name for image in content.images])
    found = {file: content.images[at] for file, at in places.items()}
    images = {
        file: Annotated(boxes[one.id], Size(one.height, one.width) if one.height and one.width else None, one.id)
        for file, one in found.items()
    }
    absent = len(boxes) - len(found)
    return Annotations(images, categories, "ids", [f"Did not find {count(absent, 'annotated image')}."] * (absent > 0))


def _parsed(path: Path) -> _File:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UnskewError(f"is larger than {MAX_BYTES >> 30} GB, the limit for annotations.", path)
        return TypeAdapter(_File).validate_json(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    except OSError as error:
        raise UnskewError(f"cannot be read: {error.strerror}.", path) from error
    except ValidationError as error:
        raise UnskewError(
            f"{first_problem(error, 'the file')}. Annotations are COCO JSON in UTF-8, with images, annotations "
            "and categories, or a folder of KITTI or YOLO files.",
            path,
        ) from error


def first_problem(error: ValidationError, whole: str) -> str:
    first = error.errors(include_input=False)[0]
    where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
    return f"{where or whole}: {first['msg']}"


def by_file_name(files: Sequence[Path], names: Sequence[str]) -> dict[Path, int]:
    """The place of each file among `names`.

    Tools save anything from a bare name to their own absolute path, so the longest common ending decides.
    """
    by_ending = defaultdict(list)
    for at, name in enumerate(names):
        for ending in _endings(PureWindowsPath(name)):
            by_ending[ending].append(at)
    claims = defaultdict(list)
    for file in files:
        ending = next((ending for ending in _endings(file.absolute()) if ending in by_ending), ())
        if ending:
            at, *others = by_ending[ending]
            if others:
                raise UnskewError(f"both {names[at]} and {names[others[0]]} could be the image {file}.")
            claims[at].append((len(ending), file))
    places = {}
    for at, rivals in claims.items():
        (length, file), *worse = sorted(rivals, key=lambda claim: -claim[0])
        if worse and worse[0][0] == length and worse[0][1] != file:
            raise UnskewError(f"{names[at]} could be {file} or {worse[0][1]}. Give the one folder as --images.")
        places[file] = at
    return places


def _endings(path: PurePath) -> list[tuple[str, ...]]:
    parts = tuple(unicodedata.normalize("NFC", part) for part in path.parts)
    return [parts[start:] for start in range(len(parts))]
