"""Training's own answers, which every kind of result is held against."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from unskew.backends import open_backend
from unskew.data.annotations import load_dataset
from unskew.data.dataset import Dataset
from unskew.data.files import find_files
from unskew.data.samples import Sample
from unskew.data.stream import prefetch, with_progress
from unskew.diagnose.postprocessing import agree_heads
from unskew.diagnose.recipes import on_paper
from unskew.diagnose.request import Request
from unskew.diagnose.result import Accuracy, CheckFinding
from unskew.errors import UnskewError
from unskew.findings import KINDS
from unskew.measure.metrics import Metrics
from unskew.recipe.values import Array
from unskew.runtime.fit import completed
from unskew.runtime.predictor import Input, Picture, Predictor
from unskew.runtime.survey import survey
from unskew.sources import load_carried
from unskew.tasks.answers import Answer
from unskew.tasks.head import DETECTORS
from unskew.tasks.view import View

UPSTREAM = CheckFinding(
    "model",
    "The cause lies before the model's outputs: in the tensor that it is fed, or in the deployed model itself.",
    "Save the tensor that the deployment feeds the model for one image, with numpy.save or as raw bytes, and run: "
    "unskew check TRAIN input.npy --images IMAGE. If that is right, give the deployed model as DEPLOY.",
)


@dataclass(frozen=True)
class Run:
    """One image through training's pipeline. `outputs` have a first axis of one."""

    sample: Sample
    view: View
    outputs: dict[str, Array]
    answer: Answer


@dataclass(frozen=True)
class Reference:
    predictor: Predictor
    dataset: Dataset
    classes: int | None
    threshold: float  # from which a box is a decision

    @property
    def detects(self) -> bool:
        return self.predictor.head_name in DETECTORS

    def inputs(self, samples: Iterable[Sample]) -> Iterator[tuple[Sample, Input | UnskewError]]:
        def prepare(sample: Sample) -> tuple[Sample, Input | UnskewError]:
            try:
                return sample, self.predictor.prepare(Picture(sample.image))
            except UnskewError as error:
                return sample, error.about(sample.name)

        return prefetch(prepare, samples, self.predictor.backend.batch_limit)

    def runs(self, samples: Sequence[Sample], unreadable: list[UnskewError]) -> Iterator[Run | None]:
        """None for each image that cannot be read, whose error is added to `unreadable`."""
        for sample, item in self.inputs(with_progress(samples, "Running", len(samples))):
            if isinstance(item, UnskewError):
                unreadable.append(item)
                yield None
            else:
                outputs = self.predictor.outputs([item])
                yield Run(sample, item.view, outputs, self.predictor.read(outputs, [item.view])[0])

    def accuracy(self, ours: Metrics, theirs: Metrics) -> Accuracy | None:
        before = ours.headline()
        return None if before is None else Accuracy("map" if self.detects else "top1", before, theirs.headline())


def open_reference(request: Request, what: str) -> Reference:
    """`what` says what DEPLOY is, for the message that asks for more."""
    model, images = request.reference_model, request.images
    if model is None or images is None:
        lacking = ["--model, the model as it was trained"] * (model is None) + ["--images"] * (images is None)
        raise UnskewError(f"{what}. To compare answers, give {' and '.join(lacking)}.", request.deploy_name)
    train, carried = request.train, load_carried(model)
    if carried and carried.training:  # an exported model does part of the recipe itself
        train = on_paper(request, carried, model).train
    train = replace(completed(train, carried), role="training")
    backend = open_backend(model, request.device, request.key)
    heads = agree_heads(train, train, backend, request.threshold, low=request.annotations is not None)
    predictor = Predictor(backend, replace(train, head=heads.train))
    classes = survey(predictor, find_files(images)).classes
    dataset = load_dataset(images, request.annotations, predictor.labels, classes)
    return Reference(predictor, dataset, classes, heads.threshold)


def refuse_only(request: Request) -> None:
    if len(request.only) < len(KINDS):
        raise UnskewError("is judged by its answers, which --only cannot part by kind. Drop it.", request.deploy_name)
