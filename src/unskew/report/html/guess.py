"""The page for `guess`."""

from unskew.diagnose.guess.result import Candidate, GuessResult, Standing
from unskew.recipe.facets import facets_of
from unskew.report.guess_text import best_words, measure_words, notes_of, rankings
from unskew.report.html.chart import Bar, Chart
from unskew.report.html.page import Given, render
from unskew.report.html.pictures import some_image, tensor_figures
from unskew.report.terminal import figure
from unskew.text import count

_TONES: dict[Standing, str] = {"best": "same", "tie": "unknown"}


def guess_page(result: GuessResult, given: Given) -> str:
    recipe = result.pipeline.recipe
    _, image = some_image(given.images, recipe.decode)
    return render(
        "guess.html",
        result=result,
        facts=[*given._replace(model=result.model).facts, ("judged by", measure_words(result))],
        best=best_words(result),
        figures=tensor_figures([("What the model sees", result.pipeline(image), facets_of(recipe))]),
        charts=[(title, Chart([_bar(one) for one in ranking])) for title, ranking in rankings(result)],
        notes=notes_of(result),
    )


def _bar(one: Candidate) -> Bar:
    tone = _TONES.get(one.standing, "muted")
    if one.standing == "best":
        return Bar(one.name, 0, f"best, scoring {figure(one.score)}", tone=tone)
    evidence = "" if one.z is None else f", z {one.z:.1f} on {count(one.images, 'image')}"
    return Bar(one.name, one.behind, one.standing + evidence, one.interval, tone)
