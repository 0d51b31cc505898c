"""`unskew show` and `unskew prep`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from unskew.cli import options
from unskew.cli.output import emit, tell
from unskew.errors import UnskewError
from unskew.files import atomic, refuse_inputs

if TYPE_CHECKING:
    from PIL.Image import Image

    from unskew.formats.pipeline import Pipeline

_PICTURES = (".png", ".jpg", ".jpeg")


def show(
    recipe: options.RecipeArgument,
    image: Annotated[Path | None, Argument(help="An image to put through the recipe.")] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", help="x.png: what the model sees of IMAGE. x.json: the recipe file.")
    ] = None,
    model: options.Model = None,
    labels: options.Labels = None,
    size: options.Size = None,
    stage: options.Stage = None,
    network: options.Network = None,
    array_order: options.ArrayOrder = None,
    probe_images: Annotated[
        Path | None, Option(metavar="DIR", help="Write images whose dumped tensors show a device's whole recipe.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Explain a recipe in words, with where each value came from and any traps."""
    from unskew.diagnose.calibration.audit import holds_only_ranges
    from unskew.diagnose.calibration.show import show_ranges
    from unskew.diagnose.show import show
    from unskew.report.calibration_text import ranges_view
    from unskew.report.show_text import show_view
    from unskew.runtime.fit import overridden
    from unskew.sources import load

    if holds_only_ranges(recipe) and not (image or output):  # with either, `load` says that it is no recipe
        emit(show_ranges(Path(recipe), model), ranges_view, as_json)
        return
    loaded = load(recipe, size=size, stage=stage, network=network, model=model, array_order=array_order)
    pipeline = overridden(loaded, labels)
    result = show(pipeline, image, model=model)
    if output:
        refuse_inputs(output, [recipe, image, labels])
        _write(pipeline, image, output)
    emit(result, show_view, as_json)
    if output:
        tell(f"Wrote {output}")
    if probe_images:
        from unskew.probe.synthetic_images import write_probes

        tell(f"Wrote {len(write_probes(probe_images))} images to {probe_images}. Dump their tensors in order, then:")
        tell(f"  {shlex.join(['unskew', 'check', recipe, 'dump.bin', '--images', str(probe_images)])}")


def _write(pipeline: "Pipeline", image: Path | None, output: Path) -> None:
    suffix = output.suffix.lower()
    if suffix != ".json" and suffix not in _PICTURES:
        raise UnskewError("name it x.json for the recipe file, or x.png for what the model sees.", output)
    with atomic(output) as temporary:
        if suffix == ".json":
            from unskew.formats.recipe_file import dumps

            temporary.write_text(dumps(pipeline), encoding="utf-8")
        else:
            _picture(pipeline, image).save(temporary)


def _picture(pipeline: "Pipeline", image: Path | None) -> "Image":
    from unskew.pixels.picture import as_picture, residual_picture
    from unskew.recipe.facets import facets_of

    facets = facets_of(pipeline.recipe)
    if image is not None:
        return as_picture(pipeline(image), facets)
    if pipeline.residual is None:
        raise UnskewError("to draw what the model sees, name an image after the recipe.")
    return residual_picture(pipeline.residual.real, pipeline.residual.nearest, facets)


def prep(
    recipe: options.RecipeArgument,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Images, or folders of them.")],
    output: Annotated[Path, Option("-o", "--output", help="x.npy, or x.bin for the bare values.")],
    model: options.Model = None,
    size: options.Size = None,
    stage: options.Stage = None,
    network: options.Network = None,
    array_order: options.ArrayOrder = None,
    as_json: options.Json = False,
) -> None:
    """Write the batch tensor that a recipe makes of images, in the order given."""
    from unskew.data.files import find_files
    from unskew.report.tensors import prep_view, write_batch
    from unskew.sources import load

    pipeline = load(recipe, size=size, stage=stage, network=network, model=model, array_order=array_order)
    files = find_files(images)
    refuse_inputs(output, [recipe, model, *files])
    emit(write_batch(pipeline, files, output), prep_view, as_json)
