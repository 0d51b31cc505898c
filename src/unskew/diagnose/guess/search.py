"""Rank the candidates by the model's graph and by how it behaves."""

import os
import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from unskew.backends import open_backend
from unskew.backends.base import Backend
from unskew.data.annotations import load_dataset
from unskew.data.files import Paths, find_files
from unskew.data.samples import Sample
from unskew.data.stream import chunks, prefetch, with_progress
from unskew.diagnose.guess.candidates import combined, geometry_choices, value_choices
from unskew.diagnose.guess.elimination import FEWEST, Elimination
from unskew.diagnose.guess.graph_evidence import graph_evidence
from unskew.diagnose.guess.known import GUESSED, known_about
from unskew.diagnose.guess.measures import measure_for
from unskew.diagnose.guess.result import Candidate, GuessResult
from unskew.diagnose.guess.trial import Photo, Trial, open_photo
from unskew.errors import UnskewError
from unskew.findings import Origin
from unskew.formats.kinds import file_kind
from unskew.formats.pipeline import Pipeline
from unskew.recipe.describe import describe
from unskew.recipe.facets import facets_of
from unskew.recipe.sizes import SizeLike
from unskew.runtime.fit import LabelsLike, fitted, misfit, overridden
from unskew.runtime.predictor import Predictor
from unskew.runtime.survey import survey
from unskew.sources import RecipeLike, is_name, is_present
from unskew.tasks.answers import Boxes, Scores
from unskew.tasks.head import DETECTORS
from unskew.text import count, listed

LIMIT = 96
_BOX_THRESHOLD = 0.1


def guess(
    model: object,
    images: Paths,
    annotations: str | os.PathLike[str] | None = None,
    *,
    recipe: RecipeLike | None = None,
    limit: int = LIMIT,
    labels: LabelsLike | None = None,
    size: SizeLike | None = None,
    head: str | None = None,
    device: str = "auto",
    key: str | None = None,
) -> GuessResult:
    """Rank channel orders, normalisations and geometries on at most `limit` images. What `recipe` states is kept."""
    if limit < FEWEST:
        raise UnskewError(f"the limit must be at least {FEWEST} images, not {limit}.")
    files = find_files(images)
    backend = open_backend(model, device, key)
    known, input_size, notes = known_about(model, backend, recipe, size)
    known = overridden(known, labels, head)
    values = value_choices(known, backend.signature.channels)
    geometries = geometry_choices(known, input_size, classifies=True)
    problems = {
        name: misfit(combined(facets, next(iter(geometries.values()))), backend.signature)
        for name, facets in values.items()
    }
    values = {name: facets for name, facets in values.items() if not problems[name]}
    if not values:
        raise UnskewError(f"does not fit {known.name}: {next(iter(problems.values()))}", backend.name)

    # The faintest values cannot overflow, so the model shows what kind it is whatever it wants.
    faintest = min(values.values(), key=lambda facets: max(facets.scale))
    base = replace(known.with_recipe(combined(faintest, next(iter(geometries.values())))), origins={}, role=None)
    base, scout = _scouted(backend, base)
    samples, labelled = _samples(scout, images, files, Path(annotations) if annotations else None, notes)
    measure = measure_for(scout.blank(), labelled)
    geometries = geometry_choices(known, input_size, classifies=base.head.name == "classifier")
    trial = Trial(backend, base, values, geometries, measure)
    by_values, by_geometry = Elimination(values, measure), Elimination(geometries, measure)

    unreadable: list[str] = []
    for number, photos in enumerate(_rounds(samples[:limit], known, unreadable)):
        if number == 0 and (graph := _graph_file(model)):
            notes += _consult(graph, key, trial, by_values, photos)
        _advance(trial, photos, by_values, by_geometry)
        if len(by_values.running) == len(by_geometry.running) == 1:
            break
    if not by_values.running[by_values.leader]:
        raise UnskewError(f"none of the images can be read. {unreadable[0]}")
    return _result(trial, known, by_values.ranking(), by_geometry.ranking(), notes, unreadable)


def _scouted(backend: Backend, base: Pipeline) -> tuple[Pipeline, Predictor]:
    """`base` with its head named and freed of any deployment's rules, and a predictor that adds no softmax."""
    name = Predictor(backend, base).identify()
    threshold = _BOX_THRESHOLD if name in DETECTORS else None
    head = replace(base.head, name=name, threshold=threshold, parser=None, boxes=None)
    return replace(base, head=head), Predictor(backend, replace(base, head=replace(head, softmax=False)))


def _samples(
    scout: Predictor, images: Paths, files: list[Path], annotations: Path | None, notes: list[str]
) -> tuple[list[Sample], bool]:
    """In a fixed shuffled order, as the first files of a folder are often alike; and whether they are labelled."""
    answer, classes = survey(scout, files)
    if annotations and not isinstance(answer, Boxes):
        raise UnskewError("is not a detector. Drop --annotations.", scout.backend.name)
    samples, labelled = [Sample(str(file), file) for file in files], False
    if annotations or (isinstance(answer, Scores) and len(answer.outputs) == 1):
        dataset = load_dataset(images, annotations, scout.labels, classes and max(classes, 2))
        with_truth = [sample for sample in dataset.samples if sample.truth is not None]
        # One folder that happens to bear a class's name or number would reward a model that always gives that class.
        labelled = bool(with_truth) if annotations else len({sample.truth for sample in with_truth}) > 1
        if labelled:
            samples = with_truth
            notes += dataset.notes
        elif dataset.unlabelled and len({file.parent for file in files}) > 1:
            notes.append(f"The folders were not used as labels: {dataset.unlabelled}")
    return random.Random(0).sample(samples, len(samples)), labelled


def _rounds(samples: Sequence[Sample], known: Pipeline, unreadable: list[str]) -> Iterable[list[Photo]]:
    """A few decoded images at a time, so that memory does not grow with their number."""

    def readable() -> Iterable[Photo]:
        opened = prefetch(partial(open_photo, known.recipe.decode), samples, FEWEST)
        for item in with_progress(opened, "Guessing", len(samples)):
            if isinstance(item, Photo):
                yield item
            else:
                unreadable.append(str(item))

    return chunks(readable(), FEWEST)


def _graph_file(model: object) -> Path | None:
    path = Path(str(model)) if is_present(model) and not is_name(model) else None
    return path if path and file_kind(path) in ("onnx", "etlt") else None


def _consult(
    graph: Path, key: str | None, trial: Trial, elimination: Elimination, photos: Sequence[Photo]
) -> list[str]:
    images, geometry = [photo.pixels for photo in photos], next(iter(trial.geometries))
    found = graph_evidence(
        graph, key, trial.values, lambda name: [item.tensor for item in trial.inputs(images, name, geometry)]
    )
    elimination.favoured = {name: why for name, why in found.favoured.items() if name not in found.ruled_out}
    for name in trial.values:
        if name in found.ruled_out:
            elimination.rule_out(name, found.ruled_out[name])
        elif trial.measure.weak and elimination.favoured and name not in elimination.favoured:
            elimination.rule_out(name, "the graph fits other values better")
    return found.notes


def _advance(trial: Trial, photos: Sequence[Photo], values: Elimination, geometries: Elimination) -> None:
    """Each race holds the other at its leader, so the work is the sum of their sizes and not the product."""
    run = cache(partial(trial.run, photos))
    values.advance(lambda name: run(name, geometries.leader))
    geometries.advance(lambda name: run(values.leader, name))


def _result(
    trial: Trial,
    known: Pipeline,
    values: tuple[Candidate, ...],
    geometry: tuple[Candidate, ...],
    notes: list[str],
    unreadable: list[str],
) -> GuessResult:
    recipe = combined(trial.values[values[0].name], trial.geometries[geometry[0].name])
    pipeline = fitted(replace(known.with_recipe(recipe), name="the guess"), trial.backend.signature)
    guessed = tuple(facet for facet in GUESSED if facet in known.unstated)
    pipeline = pipeline.with_origin("layout", Origin("file", str(trial.backend.signature.image), trial.backend.name))
    best = {facet: describe(facets_of(recipe), facet) for facet in GUESSED}
    images = values[0].images
    if "filter" in guessed:
        notes.append("The filter is the usual one for this kind of model; it was not searched for.")
    if trial.measure.weak:
        notes.append("Without labels, this kind of model shows little of what it wants. Take the ranking as a hint.")
    if images < FEWEST:
        notes.append(f"With only {count(images, 'image')}, no gap can be trusted. Give about {LIMIT}.")
    return GuessResult(
        trial.backend.name,
        f"{_verdict('values', values)} {_verdict('geometry', geometry)}",
        best,
        guessed,
        trial.measure.name,
        images,
        values,
        geometry,
        tuple(notes),
        tuple(unreadable),
        pipeline.with_guessed(guessed),
    )


def _verdict(what: str, ranking: Sequence[Candidate]) -> str:
    ties = [f'"{one.name}"' for one in ranking if one.standing == "tie"]
    return f"Best {what}: {ranking[0].name}" + (f", in a tie with {listed(ties, 3)}." if ties else ".")
