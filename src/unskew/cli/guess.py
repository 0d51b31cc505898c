"""`unskew guess`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from unskew.cli import options
from unskew.cli.output import emit, finish, tell
from unskew.errors import UnskewError
from unskew.files import atomic, refuse_replacing
from unskew.formats.own_outputs import is_recipe_file


@options.with_model_options()
def guess(
    model: options.ModelArgument,
    images: Annotated[list[Path], Option(metavar="DIR", help="Images of the kind that the model is meant for.")],
    output: Annotated[Path | None, Option("-o", "--output", help="x.json: the best recipe, marked as guessed.")] = None,
    recipe: Annotated[
        str | None, Option("--recipe", metavar="RECIPE", help="What you know, such as 'mean=0.5 std=0.5'. It is kept.")
    ] = None,
    annotations: options.Annotations = None,
    limit: Annotated[int, Option(help="The most images to use.")] = 96,
    report: options.Report = None,
    force: options.Force = False,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Rank the channel orders, normalisations and geometries that a model may want."""
    from unskew.diagnose.guess.search import guess
    from unskew.formats.recipe_file import dumps
    from unskew.report.layouts.guess import guess_layout

    if output:
        if output.suffix.lower() != ".json":
            raise UnskewError("a recipe file is JSON. Name it x.json.", output)
        refuse_replacing(output, force, [model, recipe, annotations, given["labels"]], is_recipe_file)
    result = guess(model, images, annotations, recipe=recipe, limit=limit, **given)
    emit(result, guess_layout, as_json)
    if output:
        with atomic(output) as temporary:
            temporary.write_text(dumps(result.pipeline), encoding="utf-8")
        tell(f"Wrote {output}")
    finish(result, report, images=images, recipe=recipe)
