"""`unskew build`. Its short options are tao-converter's."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from unskew.cli import options
from unskew.cli.output import emit, finish
from unskew.errors import UnskewError

_ETLT = "For an .etlt's command:"


@options.with_model_options("device")
def build(
    model: Annotated[str, Argument(metavar="MODEL", help="An ONNX or .etlt file, or an nvinfer config.")],
    output: Annotated[str | None, Option("-o", "--output", metavar="x.engine", help="The engine to write.")] = None,
    recipe: options.Recipe = None,
    precision: Annotated[
        str | None, Option("-t", "--precision", help="fp32, fp16, int8 or int8+fp16. By default, the model's own.")
    ] = None,
    cache: Annotated[Path | None, Option("-c", "--cache", help="A calibration cache or scales JSON.")] = None,
    layer_precisions: Annotated[
        Path | None, Option(help="A file of layer-device-precision lines. By default, precision.txt beside the cache.")
    ] = None,
    max_batch: Annotated[int | None, Option("-m", "--max-batch", min=1, help="The largest batch. Default: 8.")] = None,
    profile: Annotated[
        list[str] | None, Option("-p", "--profile", metavar="NAME,MIN,OPT,MAX", help="One input's shapes.")
    ] = None,
    workspace: Annotated[str | None, Option("-w", "--workspace", help="The builder's memory, as in 2G.")] = None,
    dla_core: Annotated[int | None, Option("-u", "--dla-core", min=0, help="Build for this DLA core.")] = None,
    timing_cache: Annotated[Path | None, Option(help="Makes later builds faster. Default: x.engine.timing.")] = None,
    tensorrt: Annotated[str | None, Option(metavar="VERSION", help="Such as 8.5.2, 10.3, 11 or rtx.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the trtexec or tao-converter command.")] = False,
    no_audit: Annotated[bool, Option("--no-audit", help="Build even if the INT8 ranges fail the audit.")] = False,
    outputs: Annotated[str | None, Option(metavar="NAME,...", help=f"{_ETLT} a UFF model's outputs.")] = None,
    engine: Annotated[str | None, Option("-e", hidden=True)] = None,
    short_key: Annotated[str | None, Option("-k", hidden=True)] = None,
    dims: Annotated[str | None, Option("-d", hidden=True)] = None,
    calibration_batch: Annotated[int | None, Option("-b", hidden=True)] = None,
    input_order: Annotated[str | None, Option("-i", hidden=True)] = None,
    strict: Annotated[bool, Option("-s", hidden=True)] = False,
    force: options.Force = False,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Build a TensorRT engine, or print the command that does. It takes tao-converter's flags too."""
    from unskew.build.command import build_engine
    from unskew.build.commands import Converter
    from unskew.report.layouts.build import build_layout
    from unskew.report.terminal import display

    if engine:
        output, outputs = engine, outputs or output
    elif output is None or "," in output or not Path(output).suffix:
        raise UnskewError("name the engine, as in -o model.engine. tao-converter's -o is --outputs, or goes with -e.")
    channels, given["key"] = None, short_key or given["key"]
    if dims:
        if not (match := re.fullmatch(r"([13])[,x](\d+)[,x](\d+)", dims.replace(" ", ""))):
            raise UnskewError(f"-d is C,H,W with 1 or 3 channels, not {dims!r}. Or give --size HxW.")
        channels, given["size"] = int(match[1]), given["size"] or f"{match[2]}x{match[3]}"
    result = build_engine(
        model,
        output,
        recipe=recipe,
        precision=precision,
        cache=cache,
        layer_precisions=layer_precisions,
        profiles=profile or (),
        max_batch=max_batch,
        channels=channels,
        workspace=workspace,
        dla_core=dla_core,
        timing_cache=timing_cache,
        tensorrt=tensorrt,
        dry_run=dry_run,
        audited=not no_audit,
        converter=Converter(outputs, input_order, calibration_batch, strict),
        force=force,
        **given,
    )
    if result.command and not as_json:
        display(build_layout(result), stderr=True)
        print(result.command)
    else:
        emit(result, build_layout, as_json)
    finish(result)
