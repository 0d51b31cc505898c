"""The terminal view of `quantize`, and the words that its page shares."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from unskew.formats.calibration import PRECISIONS
from unskew.formats.deepstream.writer import MODEL
from unskew.quantize.result import CACHE, Outcome, QuantizeResult
from unskew.report.terminal import COLOURS, bullets, interval_words, percent, rows, text
from unskew.text import count, listed

TONES = {"met": "harmless", "missed": "skew", "unknown": "unknown", "unmeasured": "unknown"}


def quantize_view(result: QuantizeResult) -> Iterator[RenderableType]:
    yield Text.assemble((result.verdict.upper(), f"bold {COLOURS[TONES[result.verdict]]}"), " ", reason(result))
    yield rows((name, text(words)) for name, words in facts(result))
    yield from bullets("Notes", notes(result))


def reason(result: QuantizeResult) -> str:
    limit = f"the tolerance of {100 * result.tolerance:.3g}%"
    if result.verdict == "unmeasured":
        return "Nothing was measured, so the model may have lost its accuracy. Run without --fast to find out."
    if result.agreement is None:
        return "Neither model finds anything in the held-out images. Give images that the model is meant for."
    changes = f"{MODEL} changes {percent(1 - result.agreement)} of the float model's decisions"
    if result.verdict == "met":
        return f"{changes}, within {limit}."
    ways = "Give more images, or use --precision fp16" if result.precision == "int8" else "Keep the model in FP32"
    return f"{changes}, which misses {limit}. {ways}, or accept that with --tolerance."


def facts(result: QuantizeResult) -> list[tuple[str, str]]:
    images = result.images
    parts = {"to calibrate": images.calibration, "to choose layers": images.tuning, "held out": images.held_out}
    views = f", each also in {count(images.views - 1, 'shifted view')}" if images.views > 1 else ""
    return [
        (MODEL, _outcome(result, result.precision)),
        (CACHE, _outcome(result.cache, "int8") if result.cache else ""),
        ("images", ", ".join(f"{number} {use}" for use, number in parts.items() if number) + views),
        ("wrote", f"{listed(result.files)} in {result.folder}"),
    ]


def notes(result: QuantizeResult) -> list[str]:
    found = []
    if result.verdict == "met" and result.interval and 1 - result.interval[0] > result.tolerance:
        found.append("The interval reaches past the tolerance. More images would narrow it.")
    if result.cache and result.cache.verdict == "missed":
        found.append(f"The cache misses the tolerance. Deploy {MODEL}, which TensorRT 8 and later take with no cache.")
    if result.cache and result.cache.in_float:
        found.append(f"The cache goes with the float model, and needs the line in {PRECISIONS} in nvinfer's config.")
    if result.agreement is not None:
        freedom = " With a cache, TensorRT may round more tensors than were rounded here." if result.cache else ""
        found.append(f"Figures are from ONNX Runtime on the CPU.{freedom} To confirm them, check the engine.")
    return [*found, *result.notes]


def _outcome(outcome: Outcome, precision: str) -> str:
    lines = []
    if outcome.agreement is not None and outcome.interval:
        among = count(outcome.decisions, "decision")
        lines.append(f"agrees on {percent(outcome.agreement)} of {among} ({interval_words(outcome.interval)})")
    if precision == "int8":
        lines.append(f"{percent(outcome.int8_share)} of multiply-adds in INT8")
    kept = f": {listed(outcome.in_float, most=4)}" if outcome.in_float else ""
    return "\n".join([*lines, f"{count(len(outcome.in_float), 'layer')} kept in FP32{kept}"])
