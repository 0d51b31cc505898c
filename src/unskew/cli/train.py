"""`unskew train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unskew.cli import options
from unskew.cli.output import emit, finish, tell


def train(
    spec: Annotated[Path, Argument(metavar="SPEC", help="A TAO classification spec, TF1 or TF2.")],
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="The folder to write.")],
    data: Annotated[Path | None, Option(metavar="DIR", help="Holds train/ and val/, in place of the spec's.")] = None,
    pretrained: Annotated[str | None, Option(help="timm:NAME, or a checkpoint of train or prune.")] = None,
    recipe: Annotated[str | None, Option("--recipe", metavar="RECIPE", help="Train on this one's geometry.")] = None,
    epochs: Annotated[int | None, Option(help="In place of the spec's number.")] = None,
    device: Annotated[str | None, Option(help="cpu, cuda or cuda:N. By default a GPU, if there is one.")] = None,
    gpus: Annotated[int, Option(help="How many of this machine's GPUs to use.")] = 1,
    amp: Annotated[bool, Option("--amp", "--use_amp", help="Train in mixed precision.")] = False,
    resume: Annotated[bool, Option("--resume", help="Go on from the folder's checkpoint, if it has one.")] = False,
    force: options.Force = False,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Train a classifier from a TAO spec, into a model that carries its recipe."""
    from unskew.report.layouts.train import train_layout
    from unskew.train.command import train_model

    result = train_model(
        spec,
        output,
        data=data,
        pretrained=pretrained,
        recipe=recipe,
        epochs=epochs,
        device=device,
        gpus=gpus,
        amp=amp,
        resume=resume,
        force=force,
        tell=tell,
    )
    if result:
        emit(result, train_layout, as_json)
        finish(result, report, images=data, recipe=str(spec))
