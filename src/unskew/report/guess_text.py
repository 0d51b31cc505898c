"""The terminal view of `guess`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from unskew.diagnose.guess.result import Candidate, GuessResult
from unskew.report.terminal import bullets, figure, rows, table, text
from unskew.text import count


def guess_view(result: GuessResult) -> Iterator[RenderableType]:
    word, colour = ("TIE", "yellow") if result.tie else ("GUESS", "green")
    yield Text.assemble((word, f"bold {colour}"), "  ", text(result.reason))
    yield rows([*((facet, text(words)) for facet, words in best_words(result)), ("by", text(measure_words(result)))])
    for title, ranking in rankings(result):
        yield from table(
            title,
            ["candidate", "", "images", "score", "behind", "z"],
            map(_line, ranking),
            names=2,
        )
    yield from bullets("Notes", notes_of(result))


def notes_of(result: GuessResult) -> list[str]:
    """What was said of candidates, each thing once, and then the rest."""
    said = defaultdict(list)
    for one in (*result.values, *result.geometry):
        said[one.note].append(one.name)
    return [*(f"{'; '.join(names)}: {note.rstrip('.')}." for note, names in said.items() if note), *result.notes]


def best_words(result: GuessResult) -> list[tuple[str, str]]:
    return [
        (facet, words if facet in result.guessed or words == "none" else f"{words} (stated)")
        for facet, words in result.best.items()
    ]


def measure_words(result: GuessResult) -> str:
    return f"{result.measure}, on {count(result.images, 'image')}"


def rankings(result: GuessResult) -> list[tuple[str, Sequence[Candidate]]]:
    """Those that had a choice to make."""
    both = [("Channel order and normalisation", result.values), ("Geometry", result.geometry)]
    return [(title, ranking) for title, ranking in both if len(ranking) > 1]


def _line(one: Candidate) -> list[object]:
    gap = ("", "") if one.standing == "best" else (figure(one.behind), "-" if one.z is None else f"{one.z:.1f}")
    return [one.name, one.standing, one.images, figure(one.score), *gap]
