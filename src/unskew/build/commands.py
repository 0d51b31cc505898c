"""The command that builds a plan with NVIDIA's own tools."""

import shlex
from dataclasses import dataclass

from unskew.build.plan import BuildPlan
from unskew.build.profiles import MAX_BATCH, Profile, spelt
from unskew.diagnose.calibration.inputs import guess_input
from unskew.errors import UnskewError
from unskew.formats.calibration import Version
from unskew.formats.etlt import uff_input
from unskew.formats.pipeline import Pipeline
from unskew.recipe.sizes import Size

# The input and the outputs that TAO's export names, by the start of the network's name.
_TAO_TENSORS: dict[str | tuple[str, ...], tuple[str, str]] = {
    "yolo": ("Input", "BatchedNMS"),
    ("ssd", "dssd", "retinanet"): ("Input", "NMS"),
    "faster_rcnn": ("input_image", "NMS"),
    "mask_rcnn": ("Input", "generate_detections,mask_fcn_logits/BiasAdd"),
    "detectnet": ("input_1", "output_cov/Sigmoid,output_bbox/BiasAdd"),
    "classification_tf1": ("input_1", "predictions/Softmax"),
}


@dataclass(frozen=True)
class Converter:
    """What only tao-converter is told."""

    outputs: str | None = None
    input_order: str | None = None
    calibration_batch: int | None = None
    strict: bool = False


def trtexec(plan: BuildPlan) -> str:
    version = plan.target.version
    words = ["trtexec" if version else "tensorrt_rtx", f"--onnx={plan.model}", f"--saveEngine={plan.engine}"]
    for at, option in enumerate(("minShapes", "optShapes", "maxShapes") if plan.profiles else ()):
        words.append(f"--{option}={_pairs({profile.name: spelt(profile.shapes[at]) for profile in plan.profiles})}")
    words += [f"--{flag}" for flag in plan.flags]
    options = {
        "--stronglyTyped": plan.strongly_typed and plan.target.has_flags,
        "--noTF32": version,
        f"--calib={plan.calibration and plan.calibration.path}": plan.calibration,
        "--precisionConstraints=obey": plan.layers,
        f"--layerPrecisions={_pairs(dict(plan.layers))}": plan.layers,
        f"--memPoolSize=workspace:{-(-(plan.workspace or 0) // 2**20)}": plan.workspace,
        f"--useDLACore={plan.dla_core}": plan.dla_core is not None,
        "--allowGPUFallback": plan.dla_core is not None,
        f"--timingCacheFile={plan.timing_cache}": plan.timing_cache,
        "--buildOnly" if version and version < Version(8, 6) else "--skipInference": not plan.target.assumed,
    }
    return shlex.join([*words, *(option for option, wanted in options.items() if wanted)])


def tao_converter(
    plan: BuildPlan,
    extra: Converter,
    pipeline: Pipeline | None,
    size: Size | None,
    channels: int,
    max_batch: int | None,
) -> str:
    """It needs no key, so the shapes and names come from the recipe and the cache."""
    network = (pipeline and pipeline.network) or ""
    name, outputs = next((names for start, names in _TAO_TENSORS.items() if network.startswith(start)), (None, None))
    if size is None and not plan.profiles:
        raise UnskewError("does not show its input size. Give the training spec with --recipe, or --size HxW.")
    if plan.layers:
        raise UnskewError("is built by tao-converter, which cannot set one layer's precision. Leave out the list.")
    words: list[object] = ["-e", plan.engine, "-t", plan.precision.split("+")[0]]
    if plan.profiles:
        words += [word for profile in plan.profiles for word in ("-p", profile)]
    elif size and uff_input(plan.model):
        if not (outputs := extra.outputs or outputs):
            raise UnskewError("holds UFF, whose outputs have to be named. Give --outputs NAME,... or --recipe SPEC.")
        words += ["-d", ",".join(map(str, (channels, *size))), "-o", outputs, "-m", max_batch or MAX_BATCH]
    elif size:
        name = name or (guess_input(plan.calibration) if plan.calibration else None)
        profile = Profile.of_batches(name or "NAME", (channels, *size), max_batch)
        if not name:
            raise UnskewError(f"does not show its input's name. Give it as in: --profile {profile}")
        words += ["-p", profile]
    options = {
        "-c": plan.calibration and plan.calibration.path,
        "-b": extra.calibration_batch,
        "-i": extra.input_order,
        "-w": plan.workspace,
        "-u": plan.dla_core,
    }
    words += [word for flag, value in options.items() if value is not None for word in (flag, value)]
    words += [*["-s"] * extra.strict, f"./{plan.model}" if str(plan.model).startswith("-") else plan.model]
    return f'tao-converter -k "$UNSKEW_KEY" {shlex.join(map(str, words))}'


def _pairs(values: dict[str, str]) -> str:
    """trtexec splits at commas and then at the last colon, unless the name is in single quotes."""
    if unwritable := [name for name in values if "," in name or "'" in name]:
        raise UnskewError(f"trtexec cannot be given the name {unwritable[0]!r}. Rename it in the model.")
    return ",".join(f"'{name}':{value}" if ":" in name else f"{name}:{value}" for name, value in values.items())
