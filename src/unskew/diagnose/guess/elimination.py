"""Candidates run side by side on the same images, and clear losers leave early."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from unskew.diagnose.guess.result import Candidate
from unskew.errors import UnskewError
from unskew.recipe.values import Array
from unskew.tasks.ranking import Measure, Seen

TIE = 2.0
FEWEST = 8  # images; on fewer, a standard error is itself a guess
_CUTS = {FEWEST: 3.5, 32: 2.5}  # after so many images, the z from which a candidate is dropped
_SURE = 99.0  # stands in for an infinite z, which JSON cannot hold


def paired(leader: Array, other: Array) -> tuple[float, float, float]:
    """The mean gap, its standard error, and their ratio z."""
    gaps = leader - other
    gap = float(gaps.mean())
    error = float(gaps.std(ddof=1)) / math.sqrt(len(gaps)) if len(gaps) > 1 else 0.0
    return gap, error, gap / max(error, abs(gap) / _SURE, 1e-12)


class Elimination:
    def __init__(self, names: Iterable[str], measure: Measure) -> None:
        self.measure = measure
        self.running: dict[str, list[Seen]] = {name: [] for name in names}
        self.out: list[Candidate] = []
        self.favoured: Mapping[str, str] = {}  # with the reason; they come first in a tie
        self.leader = next(iter(self.running))

    def rule_out(self, name: str, why: str) -> None:
        del self.running[name]
        self.out.append(Candidate(name, "ruled out", note=why))

    def advance(self, run: Callable[[str], Sequence[Seen]]) -> None:
        """Show each candidate the next images. One that makes the model fail is out, unless it is the last."""
        before = len(next(iter(self.running.values())))
        for name in list(self.running):
            try:
                self.running[name] += run(name)
            except UnskewError as error:
                if len(self.running) == 1:
                    raise
                self.rule_out(name, error.cause)
        standings = self._standings()
        self.leader = standings[0].name
        for images, z in _CUTS.items():
            if before < images <= standings[0].images:
                for loser in (one for one in standings if one.name in self.running and (one.z or 0) >= z):
                    del self.running[loser.name]
                    self.out.append(loser)

    def ranking(self) -> tuple[Candidate, ...]:
        return (*self._standings(), *sorted(self.out, key=lambda one: (-one.images, one.behind or 0)))

    def _standings(self) -> list[Candidate]:
        scores = {name: self.measure.scores(seen) for name, seen in self.running.items()}
        top = max(scores, key=lambda name: scores[name].mean())
        near = [name for name in scores if self._against(name, top, scores).standing == "tie"]
        best = min(near, key=lambda name: (name not in self.favoured, self._doubt(name, top, scores)))
        others = [self._against(name, best if name in near else top, scores) for name in scores if name != best]
        others = [replace(one, standing="tie") if one.name in near else one for one in others]
        first = replace(self._against(best, best, scores), standing="best")
        return [first, *sorted(others, key=lambda one: (one.standing != "tie", one.behind))]

    def _doubt(self, name: str, top: str, scores: Mapping[str, Array]) -> float:
        """How far behind `top` it is. Accuracy is coarse, so a second measure has an equal say."""
        gap, _, z = paired(scores[top], scores[name])
        second = self.measure.second
        return z + paired(*(second.scores(self.running[one]) for one in (top, name)))[2] if second else gap

    def _against(self, name: str, leader: str, scores: Mapping[str, Array]) -> Candidate:
        own = scores[name]
        gap, error, z = paired(scores[leader], own)
        return Candidate(
            name,
            "tie" if z < TIE or len(own) < FEWEST else "worse",
            len(own),
            float(own.mean()),
            gap,
            (gap - TIE * error, gap + TIE * error),
            z,
            self.favoured.get(name, ""),
        )
