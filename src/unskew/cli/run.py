"""`unskew run`."""

import sys
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from unskew.cli import options
from unskew.cli.output import tell
from unskew.errors import UnskewError

if TYPE_CHECKING:
    from unskew.data.dataset import Dataset
    from unskew.report.destination import Destination
    from unskew.runtime.model import Model, Result


def run(
    source: options.ModelArgument,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Images, videos, or folders of them.")],
    output: Annotated[
        Path | None, Option("-o", "--output", help="x.jsonl, x.csv, x.json (COCO results), x.jpg, x.mp4 or a folder.")
    ] = None,
    format: Annotated[str | None, Option(help="text, jsonl, json, csv, coco, kitti or drawn.")] = None,
    annotations: Annotated[Path | None, Option(help="A COCO file, for the ids in COCO results.")] = None,
    recipe: options.Recipe = None,
    model: options.StandIns = None,
    labels: options.Labels = None,
    size: options.Size = None,
    stage: options.Stage = None,
    network: options.Network = None,
    head: options.Head = None,
    threshold: options.Threshold = None,
    device: options.Device = "auto",
    ray: options.Ray = None,
    key: options.Key = None,
    as_json: options.Json = False,
) -> None:
    """Give a model's predictions for images, folders and videos."""
    from unskew.data.cluster import on_ray
    from unskew.data.inputs import find_inputs
    from unskew.report.destination import Destination
    from unskew.runtime.model import Model

    files = find_inputs(inputs)
    destinations = [Destination.chosen(files, output, format or ("json" if as_json and not output else None))]
    if as_json and output:
        destinations.append(Destination(files, None, "json"))
    if as_json and destinations[-1].format not in ("json", "coco"):
        raise UnskewError(f"--json and --format {format} would share standard output. Name a file with -o.")
    if annotations and destinations[0].format != "coco":
        raise UnskewError("--annotations gives the ids for COCO results. Add -o x.json, or use eval to score a model.")
    loaded = Model(
        source,
        recipe,
        model=model,
        size=size,
        stage=stage,
        network=network,
        labels=labels,
        head=head,
        threshold=threshold,
        device=device,
        key=key,
    )
    named = [name for pipeline in loaded.pipeline.cascade for name in (pipeline.name, pipeline.model)]
    cited = [one.file for pipeline in loaded.pipeline.cascade for all_ in pipeline.origins.values() for one in all_]
    destinations[0].protect(list({source, labels, annotations, *(model or ()), *named, *cited}))
    warn(loaded)
    dataset = _dataset(loaded, files, annotations) if annotations else None
    with on_ray(ray):
        code = _predict(loaded, files, destinations, dataset)
    raise Exit(code)


def warn(model: "Model") -> None:
    """Of what would make its answers wrong or incomplete."""
    from unskew.diagnose.model_checks import model_traps, visible_model

    findings = list(model.findings)
    for predictor in model.cascade.predictors:
        if graph := visible_model(predictor.backend.name):
            findings += model_traps(predictor.pipeline, graph)
    for caveat in model.pipeline.caveats:
        if caveat.startswith("[secondary-gie"):
            tell(f"warning: Left out {caveat}.")
    for finding in findings:
        if not finding.harmless:
            where = next((f" ({origin})" for origin in finding.origins if origin.file), "")
            tell(f"warning: {finding.summary}{where} {finding.fix}")


def _dataset(model: "Model", files: Sequence[Path], annotations: Path) -> "Dataset":
    from unskew.data.annotations import load_dataset
    from unskew.runtime.survey import survey

    dataset = load_dataset(files, annotations, model.labels, survey(model.predictor, files).classes)
    for note in dataset.notes:
        tell(f"note: {note}")
    return dataset


def _predict(
    model: "Model", files: Sequence[Path], destinations: Sequence["Destination"], dataset: "Dataset | None"
) -> int:
    """Stream every result to every destination, and return the exit code."""
    from unskew.data.inputs import sample_count, samples_of
    from unskew.data.stream import with_progress
    from unskew.tasks.answers import Boxes
    from unskew.text import count

    done = failed = 0

    def report(error: UnskewError) -> None:
        nonlocal failed
        failed += 1
        tell(f"error: {error}")

    def good_results() -> "Generator[Result, None, None]":
        results = model.stream(samples_of(files, report))
        if destinations[-1].path or not sys.stdout.isatty():  # results on the screen show the progress themselves
            results = with_progress(results, "Running", sample_count(files))
        for result in results:
            if result.error:
                report(result.error)
            else:
                yield result

    main = destinations[0]
    with closing(good_results()) as results, ExitStack() as stack:
        # An earlier output is replaced only once the model has shown that it works.
        first = next(results, None)
        if first and main.needs_boxes and not isinstance(first.answer, Boxes):
            raise UnskewError(f"the {main.format} format holds boxes, and this model gives none. Use -o x.jsonl.")
        decode = model.pipeline.recipe.decode
        writers = [stack.enter_context(one.opened(decode, dataset)) for one in destinations if first or not one.path]
        for result in chain([first] if first else [], results):
            for write in writers:
                write(result)
            done += 1
    if main.path and done:
        tell(f"Wrote {count(done, 'result')} to {main.path}")
    if failed:
        tell(f"error: {failed} of {count(len(files), 'input')} could not be read.")
    return 2 if failed else 0
