"""DEPLOY is a recipe: compare it on paper and, given a model and images, measure what differs."""

from dataclasses import replace
from typing import TYPE_CHECKING, cast

from unskew.diagnose.model_checks import visible_model
from unskew.diagnose.request import Request
from unskew.diagnose.result import CheckFinding, CheckResult
from unskew.diagnose.static_diff import StaticDiff, compare_pipelines
from unskew.errors import UnskewError
from unskew.findings import Origin
from unskew.formats.pipeline import Pipeline
from unskew.probe.failures import function_faults
from unskew.recipe.facets import COMMON_SIZES
from unskew.recipe.sizes import Size, parse_size
from unskew.runtime.fit import overridden
from unskew.sources import RecipeLike, is_name, is_present, load, load_carried

if TYPE_CHECKING:
    from unskew.data.files import Paths

_MOST_SIZES = 300


def check_recipe(request: Request) -> CheckResult:
    given = request.model if request.model_given else None
    deploy = cast(RecipeLike, request.deploy)
    stage, order = request.deploy_stage, request.array_order
    loaded = load(deploy, size=request.size, stage=stage, network=request.network, model=given, array_order=order)
    return check_pipeline(request, overridden(loaded, head=request.head))


def check_pipeline(request: Request, deploy: Pipeline) -> CheckResult:
    """The comparison itself, wherever the deployment's pipeline came from."""
    model = request.model
    if not request.model_given and is_present(deploy.model) and not is_name(deploy.model):
        model = deploy.model
    paper = on_paper(request, deploy, model)
    pipelines = paper.train, paper.deploy
    if request.images is None or model is None or not _can_run(model):
        unmeasured = "post-processing" if _can_run(model) else "the cost: pip install 'unskew[cpu]' to run the model"
        not_compared = (*paper.not_compared, unmeasured, "the model's weights and precision")
        return request.result(paper.findings, not_compared, None, paper.open_questions, pipelines=pipelines)

    from unskew.backends import open_backend
    from unskew.diagnose.costs import measure_costs  # loads Numba

    backend = open_backend(model, request.device, request.key)
    costs = measure_costs(
        paper, backend, request.images, request.annotations, request.only, request.threshold, request.tolerance
    )
    faults, unreadable = function_faults(costs.comparison.unreadable)
    result = request.result(
        [*costs.findings, *map(CheckFinding.of, faults)],
        (*paper.not_compared, *costs.not_compared, "the deployed engine's precision: both sides ran one model"),
        costs.total,
        () if costs.total and paper.settled_by_running else paper.open_questions,
        pipelines=(replace(paper.train, labels=paper.train.labels or costs.labels), paper.deploy),
        accuracy=costs.accuracy,
        unreadable=unreadable,
    )
    return replace(result, images=costs.comparison.tallies[0].share.images)


def on_paper(request: Request, deploy: Pipeline, model: object) -> StaticDiff:
    """Judged on the sizes of the user's own images, where those are known."""
    train, images, frame_size = request.train, request.images, request.frame_size
    if not train.labels and visible_model(model) and (carried := load_carried(model)):
        train = replace(train.with_origin("labels", Origin("file", file=carried.name)), labels=carried.labels)
    sizes = [parse_size(frame_size)] if frame_size else None if images is None else image_sizes(images, train)
    also = COMMON_SIZES if sizes and not frame_size else ()
    return compare_pipelines(train, deploy, visible_model(model), sizes or COMMON_SIZES, also, request.only)


def _can_run(model: object) -> bool:
    from unskew.graph.session import has_runtime

    return has_runtime() or visible_model(model) is None


def image_sizes(images: "Paths", train: Pipeline) -> list[Size]:
    """The sizes of a spread of the images. Unreadable ones are reported when they are run."""
    from unskew.data.files import find_files
    from unskew.pixels.decode import image_size

    files = find_files(images)
    sizes, errors = [], []
    for file in files[:: -(-len(files) // _MOST_SIZES)]:
        try:
            sizes.append(image_size(file, train.recipe.decode))
        except UnskewError as error:
            errors.append(error)
    if not sizes:
        raise errors[0]
    return list(dict.fromkeys(sizes))
