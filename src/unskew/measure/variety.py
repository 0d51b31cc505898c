"""How much a set of images can show: how many really differ, and whether they are blank, dark or grey."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from unskew.recipe.values import Array

_CELLS, _POINTS = 8, 6  # a thumbnail has 8x8 cells, and each is the mean of 6x6 points
_MOST_KEPT = 2048
_GOLDEN = (5**0.5 - 1) / 2  # its multiples sample evenly, and unlike every nth image they follow no camera's turn
# Distances between thumbnails, as a share of their contrast. Unrelated photos are about 1.4 apart.
_COPY, _DISTINCT = 0.15, 0.3
_LEAST_CONTRAST = 8.0  # levels, so that noise does not make blank images distinct
_BLANK, _DARK, _GREY = 3.0, 48.0, 4.0  # levels of spread, of the brightest parts, and of colour


class Thumbnail(NamedTuple):
    cells: Array
    is_blank: bool
    is_dark: bool
    is_grey: bool

    @classmethod
    def of(cls, pixels: Array) -> "Thumbnail":
        side = _CELLS * _POINTS
        rows, columns = (np.arange(1, 2 * side, 2) * length // (2 * side) for length in pixels.shape[:2])
        points = pixels[rows[:, None], columns].astype(np.float32)
        if pixels.itemsize > 1:  # a sensor rarely fills 16 bits
            points = np.repeat(points * (255 / max(points.max(), 1)), 3, axis=2)
        cells = points.reshape(_CELLS, _POINTS, _CELLS, -1).sum(axis=1).reshape(-1, _POINTS, 3).sum(axis=1) / _POINTS**2
        planes = points.reshape(-1, 3).T.copy()
        is_dark = np.count_nonzero(planes > _DARK) < planes.size / 200
        is_grey = np.count_nonzero(np.abs(planes[0] - planes[2]) > _GREY) < planes[0].size / 200
        return cls(cells, bool(planes.std(axis=1).max() < _BLANK), bool(is_dark), bool(is_grey))


@dataclass
class Variety:
    """Past a limit, an even sample of the images stands for all."""

    _kept: list[Thumbnail] = field(default_factory=list)
    _draws: list[float] = field(default_factory=list)  # one for each that is kept
    _seen: int = 0
    _share: float = 1.0
    _distinct: float | None = None

    def add(self, thumbnail: Thumbnail) -> None:
        if (draw := self._seen * _GOLDEN % 1) < self._share:
            self._kept.append(thumbnail)
            self._draws.append(draw)
        self._seen, self._distinct = self._seen + 1, None
        if len(self._kept) > _MOST_KEPT:
            self._share /= 2
            self._kept = [one for one, draw in zip(self._kept, self._draws, strict=True) if draw < self._share]
            self._draws = [draw for draw in self._draws if draw < self._share]

    def merge(self, other: "Variety") -> None:
        for at in range(other._seen):
            self.add(other._kept[at * len(other._kept) // other._seen])

    @property
    def distinct_share(self) -> float:
        """The effective sample size over the number of images. Near copies share one image's weight."""
        if self._distinct is None:
            distinct = _effective_count(np.array([one.cells for one in self._kept])) if self._kept else 0.0
            # Near copies that fell out of the sample would add nothing, and other images would.
            self._distinct = distinct * (
                self._seen / max(len(self._kept), 1) if distinct > 0.9 * len(self._kept) else 1
            )
        return min(1.0, self._distinct / self._seen) if self._seen else 1.0

    @property
    def is_blank(self) -> bool:
        return self._most(one.is_blank for one in self._kept)

    @property
    def is_grey(self) -> bool:
        return self._most(one.is_grey for one in self._kept)

    @property
    def doubts(self) -> list[str]:
        """Why agreeing on these images proves nothing."""
        what = (
            "blank"
            if self.is_blank
            else "dark"
            if self._most(one.is_dark or one.is_blank for one in self._kept)
            else ""
        )
        return [f"Most of these images are {what}, and cannot show a fault. Give well-lit ones."] if what else []

    def _most(self, flags: Iterable[bool]) -> bool:
        return sum(flags) > 0.8 * len(self._kept)


def _effective_count(cells: Array) -> float:
    flat = cells.reshape(len(cells), -1).astype(np.float64)
    squares = np.square(flat).mean(axis=1)
    distances = np.sqrt(np.maximum(squares[:, None] + squares - 2 * flat @ flat.T / flat.shape[1], 0))
    contrast = np.maximum(np.sqrt(cells.var(axis=1).mean(axis=1)), _LEAST_CONTRAST)
    likeness = np.clip((_DISTINCT - distances / np.maximum.outer(contrast, contrast)) / (_DISTINCT - _COPY), 0, 1)
    return float((1 / likeness.sum(axis=1)).sum())
