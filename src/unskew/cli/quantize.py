"""`unskew quantize`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from unskew.cli import options
from unskew.cli.output import emit, finish
from unskew.quantize.defaults import METHOD, SAMPLES, TENSORRT, TOLERANCE


@options.with_model_options()
def quantize(
    model: options.ModelArgument,
    images: Annotated[list[Path], Option(metavar="DIR", help="Images like those that the model will see.")],
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="The folder to write.")],
    recipe: options.Recipe = None,
    precision: Annotated[str, Option(help="int8, or fp16 for a mixed-precision graph.")] = "int8",
    tolerance: options.Tolerance = TOLERANCE,
    method: Annotated[str, Option(help="How ranges are chosen: mse, entropy, percentile or minmax.")] = METHOD,
    fast: Annotated[bool, Option("--fast", help="Ranges only: protect no layer, and measure nothing.")] = False,
    samples: Annotated[int, Option(help="The most images to calibrate on.")] = SAMPLES,
    seed: Annotated[int, Option(help="Picks the sample, and the images that are held out.")] = 0,
    tensorrt: Annotated[str, Option(metavar="VERSION", help="The release that the cache is for.")] = TENSORRT,
    force: options.Force = False,
    ray: options.Ray = None,
    report: options.Report = None,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Write an INT8 or FP16 model that keeps its answers, and a TensorRT calibration cache."""
    from unskew.data.cluster import on_ray
    from unskew.quantize.command import quantize_model
    from unskew.report.layouts.quantize import quantize_layout

    with on_ray(ray):
        result = quantize_model(
            model,
            images,
            output,
            recipe=recipe,
            precision=precision,
            tolerance=tolerance,
            method=method,
            fast=fast,
            samples=samples,
            seed=seed,
            tensorrt=tensorrt,
            force=force,
            **given,
        )
    emit(result, quantize_layout, as_json)
    finish(result, report, images=images, model=model)
