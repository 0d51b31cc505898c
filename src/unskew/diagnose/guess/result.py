"""What `guess` returns."""

from dataclasses import dataclass, field
from typing import Literal

from unskew.exit_codes import exit_code
from unskew.formats.pipeline import Pipeline
from unskew.recipe.facets import Facet

Standing = Literal["best", "tie", "worse", "ruled out"]


@dataclass(frozen=True)
class Candidate:
    """Scores of candidates that saw different numbers of images are not comparable; `behind` and `z` are."""

    name: str
    standing: Standing
    images: int = 0
    score: float | None = None
    behind: float | None = None  # the mean gap to the leader on the same images
    interval: tuple[float, float] | None = None  # of `behind`: two standard errors each way
    z: float | None = None
    note: str = ""  # what the graph says, or why it could not run


@dataclass(frozen=True)
class GuessResult:
    """Both rankings are best first. `pipeline` is the best recipe: call it on an image, or give it to `check`."""

    model: str
    reason: str
    best: dict[Facet, str]
    guessed: tuple[Facet, ...]
    measure: str
    images: int
    values: tuple[Candidate, ...]  # channel order and normalisation
    geometry: tuple[Candidate, ...]
    notes: tuple[str, ...]
    unreadable: tuple[str, ...]
    pipeline: Pipeline = field(repr=False)

    @property
    def tie(self) -> bool:
        """Whether the channel order or the normalisation is still in doubt."""
        return any(one.standing == "tie" for one in self.values)

    @property
    def exit_code(self) -> int:
        return exit_code(None, self.unreadable)
