"""`unskew convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unskew.cli import options
from unskew.cli.output import emit, finish


def convert(
    source: Annotated[Path, Argument(metavar="IN", help="A calibration cache, TAO's scales JSON or a Q/DQ model.")],
    output: Annotated[Path, Option("-o", "--output", help="x.onnx for Q/DQ, x.json for scales, else a cache.")],
    model: Annotated[Path | None, Option("--model", help="The float ONNX model that the ranges are for.")] = None,
    tensorrt: Annotated[str | None, Option(metavar="VERSION", help="The release that a cache is for.")] = None,
    float_output: Annotated[Path | None, Option(help="Also write a Q/DQ model without its Q/DQ nodes.")] = None,
    force: options.Force = False,
    key: options.Key = None,
    as_json: options.Json = False,
) -> None:
    """Carry INT8 ranges between a cache, a scales JSON and a Q/DQ model."""
    from unskew.build.convert import convert
    from unskew.report.layouts.build import convert_layout

    result = convert(source, output, model=model, tensorrt=tensorrt, float_output=float_output, key=key, force=force)
    emit(result, convert_layout, as_json)
    finish(result)
