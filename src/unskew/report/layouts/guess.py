"""The layout of `guess`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from unskew.diagnose.guess.result import Candidate, GuessResult, Standing
from unskew.recipe.facets import facets_of
from unskew.report.blocks import Banner, Bar, Block, Bullets, Chart, Fields, Figures, PageOnly, Table
from unskew.report.pictures import some_image, tensor_figures
from unskew.text import count, figure

_TONES: dict[Standing, str] = {"best": "same", "tie": "unknown"}


def guess_layout(result: GuessResult) -> Iterator[Block]:
    pads = facets_of(result.pipeline.recipe).fill is not None
    stated = [facet for facet in result.best if facet not in result.guessed and (facet != "padding" or pads)]
    facts = [(facet, f"{words} (stated)" if facet in stated else words) for facet, words in result.best.items()]
    by = ("by", f"{result.measure}, on {count(result.images, 'image')}")
    headline, tone = ("Tie", "unknown") if result.tie else ("Guess", "same")
    yield Banner(headline, tone, result.reason, Fields([*facts, by]))
    yield PageOnly(partial(_seen, result))
    for title, ranking in (("Channel order and normalisation", result.values), ("Geometry", result.geometry)):
        if len(ranking) > 1:
            yield Table(title, ["candidate", "", "images", "score", "behind", "z"], list(map(_row, ranking)), names=2)
            aside = "How far each scores behind the leader on the same images. Clear losers stopped early."
            yield Chart(list(map(_bar, ranking)), aside=aside)
    yield Bullets("Notes", _notes(result))


def _seen(result: GuessResult, images: Sequence[Path]) -> Iterator[Block]:
    recipe = result.pipeline.recipe
    name, image = some_image(images, recipe.decode)
    tensor = ("What the model sees", result.pipeline(image), facets_of(recipe))
    yield Figures("The best recipe", f"For {name}", tensor_figures([tensor]))


def _notes(result: GuessResult) -> list[str]:
    """What was said of candidates, each thing once, and then the rest."""
    said = defaultdict(list)
    for one in (*result.values, *result.geometry):
        said[one.note].append(one.name)
    return [*(f"{'; '.join(names)}: {note.rstrip('.')}." for note, names in said.items() if note), *result.notes]


def _row(one: Candidate) -> list[object]:
    gap = ("", "") if one.standing == "best" else (figure(one.behind), "-" if one.z is None else f"{one.z:.1f}")
    return [one.name, one.standing, one.images, figure(one.score), *gap]


def _bar(one: Candidate) -> Bar:
    tone = _TONES.get(one.standing, "muted")
    if one.standing == "best":
        return Bar(one.name, 0, f"best, scoring {figure(one.score)}", tone=tone)
    evidence = "" if one.z is None else f", z {one.z:.1f} on {count(one.images, 'image')}"
    return Bar(one.name, one.behind, one.standing + evidence, one.interval, tone)
