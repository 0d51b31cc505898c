"""A deployment's final predictions: JSON Lines or a JSON list as `unskew run` writes them, or COCO results."""

import codecs
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated as With
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, TypeAdapter, ValidationError

from unskew.data.coco import MAX_BYTES, Id, Place, by_file_name, first_problem
from unskew.data.samples import Sample
from unskew.errors import UnskewError
from unskew.formats.kinds import opened
from unskew.tasks.predictions import Prediction

T = TypeVar("T")

_Class = With[int, Field(gt=-(1 << 31), lt=1 << 31)]
_Box = tuple[Place, Place, Place, Place]
_FORMS = 'Each line is {"source": FILE, "predictions": [{"class": 0, "score": 0.9}]}, or the file is COCO results.'


class _Prediction(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    index: _Class = Field(alias="class")
    label: str | None = None
    score: FiniteFloat
    box: _Box | None = None
    output: int | None = None


class _Record(BaseModel):
    source: str
    frame: int | None = None
    predictions: list[_Prediction]


class _CocoResult(BaseModel):
    image_id: Id
    category_id: _Class
    bbox: _Box
    score: FiniteFloat
    file_name: str | None = None


@dataclass(frozen=True)
class Deployed:
    """With `coco`, a prediction's index is a category id, and an image with no boxes has no entry."""

    by_sample: dict[str, list[Prediction]]
    strangers: int  # images in the file that are not among the samples
    coco: bool


def read_predictions(path: Path, samples: Sequence[Sample]) -> Deployed:
    with opened(path) as file:
        if path.stat().st_size > MAX_BYTES:
            raise UnskewError(f"is larger than {MAX_BYTES >> 30} GB, the limit for predictions.", path)
        data = file.read().removeprefix(codecs.BOM_UTF8)
    try:
        if not data.lstrip().startswith(b"["):
            return _from_records(list(_lines(data, path)), samples)
        if b'"predictions"' in data:
            return _from_records([(None, one) for one in _parsed(TypeAdapter(list[_Record]), data, path)], samples)
        return _from_coco(_parsed(TypeAdapter(list[_CocoResult]), data, path), samples)
    except UnskewError as error:
        raise UnskewError(error.cause, path, error.line) from None


def _parsed(adapter: TypeAdapter[T], data: bytes, path: Path, line: int | None = None) -> T:
    try:
        return adapter.validate_json(data)
    except ValidationError as error:
        raise UnskewError(
            f"{first_problem(error, 'the line' if line else 'the file')}. {_FORMS}", path, line
        ) from error


def _lines(data: bytes, path: Path) -> Iterator[tuple[int | None, _Record]]:
    adapter = TypeAdapter(_Record)
    for number, line in enumerate(data.splitlines(), 1):
        if line.strip():
            yield number, _parsed(adapter, line, path, number)


def _from_records(records: Sequence[tuple[int | None, _Record]], samples: Sequence[Sample]) -> Deployed:
    found: dict[str, list[Prediction]] = {}
    for line, record in records:
        if record.frame:
            raise UnskewError("is about the frames of a video. Save them as images, and run on those.", line=line)
        predictions = [Prediction(p.index, p.label or "", p.score, p.box, p.output) for p in record.predictions]
        if found.setdefault(record.source, predictions) != predictions:
            raise UnskewError(f"has two answers for {record.source}. Keep one run in a file.", line=line)
    return _matched(found, _named(list(found), samples), coco=False)


def _from_coco(results: Sequence[_CocoResult], samples: Sequence[Sample]) -> Deployed:
    named = bool(results) and all(one.file_name for one in results)
    found: dict[Any, list[Prediction]] = defaultdict(list)
    for one in results:
        x, y, width, height = one.bbox
        box = (x, y, x + width, y + height)
        found[one.file_name if named else one.image_id].append(Prediction(one.category_id, "", one.score, box))
    return _matched(found, _named(list(found), samples) if named else _numbered(samples), coco=True)


def _named(names: Sequence[str], samples: Sequence[Sample]) -> dict[str, Any]:
    places = by_file_name([Path(sample.name) for sample in samples], names)
    return {sample.name: names[places[Path(sample.name)]] for sample in samples if Path(sample.name) in places}


def _numbered(samples: Sequence[Sample]) -> dict[str, Any]:
    if ids := {sample.name: sample.image_id for sample in samples if sample.image_id is not None}:
        return ids
    stems = {sample.name: Path(sample.name).stem for sample in samples}
    numbers = {name: int(stem) for name, stem in stems.items() if stem.isdecimal()}
    if len(set(numbers.values())) < len(stems):
        raise UnskewError("names images by id, and their files are not numbered. Give the COCO file as --annotations.")
    return numbers


def _matched(found: dict[Any, list[Prediction]], keys: dict[str, Any], coco: bool) -> Deployed:
    by_sample = {name: found[key] for name, key in keys.items() if key in found}
    if not by_sample and (found or not coco):
        first = f", such as {next(iter(found))}," if found else ""
        raise UnskewError(f"none of its images{first} is among --images. Give those that it was made from.")
    return Deployed(by_sample, len(found) - len(by_sample), coco)
