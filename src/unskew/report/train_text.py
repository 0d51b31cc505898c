"""The results of `train` and `prune`, for the terminal."""

import shlex
from collections.abc import Iterator

from rich.console import RenderableType

from unskew.report.eval_text import eval_view
from unskew.report.terminal import percent, rows, table, text
from unskew.text import count
from unskew.train.result import PruneResult, TrainResult


def summary(result: TrainResult) -> str:
    resumed = f", {result.resumed_after} of them before resuming" if result.resumed_after else ""
    return f"Trained {result.architecture} for {count(len(result.epochs), 'epoch')}{resumed}."


def train_view(result: TrainResult) -> Iterator[RenderableType]:
    yield text(summary(result), "bold")
    yield rows(
        [
            ("model", text(f"{result.model}, with its recipe and labels")),
            ("checkpoint", text(str(result.checkpoint))),
            ("to prune", text(f"unskew prune {shlex.quote(str(result.checkpoint))} -o pruned.safetensors --ratio 0.5")),
        ]
    )
    yield text("\nThe last validation", "bold")
    yield from eval_view(result.validation)


def prune_view(result: PruneResult) -> Iterator[RenderableType]:
    yield text(f"Wrote {result.checkpoint}, with {percent(result.ratio)} of the parameters.", "bold")
    retrain = f"To retrain it: unskew train SPEC -o DIR --pretrained {shlex.quote(str(result.checkpoint))}"
    yield text(retrain if result.layers else "No filter was removed. Raise -pth, or give --ratio.")
    costs = {"before": result.before, "after": result.after}
    lines = ([name, f"{cost.parameters:,}", f"{cost.multiply_adds:,}"] for name, cost in costs.items())
    yield from table("Size", ["", "parameters", "multiply-adds"], lines)
    if result.layers:
        filters = ([layer.name, layer.before, layer.after] for layer in result.layers)
        yield from table("Filters", ["layer", "before", "after"], filters)
