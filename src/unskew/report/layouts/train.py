"""The layouts of `train` and `prune`."""

import shlex
from collections.abc import Callable, Iterator

from unskew.report.blocks import (
    Banner,
    Bar,
    Block,
    Bullets,
    Chart,
    Curves,
    Fields,
    Heading,
    PageOnly,
    Table,
    share_tick,
)
from unskew.report.layouts.evaluation import eval_layout
from unskew.text import count, percent
from unskew.train.result import PruneResult, TrainResult


def train_layout(result: TrainResult) -> Iterator[Block]:
    resumed = f", {result.resumed_after} of them before resuming" if result.resumed_after else ""
    summary = f"Trained {result.architecture} for {count(len(result.epochs), 'epoch')}{resumed}."
    facts = [
        ("model", f"{result.model}, with its recipe and labels"),
        ("checkpoint", str(result.checkpoint)),
        ("to prune", f"unskew prune {shlex.quote(str(result.checkpoint))} -o pruned.safetensors --ratio 0.5"),
    ]
    yield Banner(f"Top-1 {percent(result.validation.top1)}", "plain", summary, Fields(facts))
    yield _curves(result, "Top-1 accuracy", share_tick, validation="val_top1")
    yield _curves(result, "Loss", Chart.tick, validation="val_loss", training="loss")
    yield _curves(result, "Learning rate", Chart.tick, rate="learning_rate")
    yield PageOnly(
        lambda _: [Bullets("Notes on this run", result.notes)]
    )  # the terminal had them before the first epoch
    yield Heading("The last validation")
    yield from eval_layout(result.validation)


def prune_layout(result: PruneResult) -> Iterator[Block]:
    retrain = f"unskew train SPEC -o DIR --pretrained {shlex.quote(str(result.checkpoint))}"
    then = ("to retrain", retrain) if result.layers else ("note", "No filter was removed. Raise -pth, or give --ratio.")
    wrote = f"Wrote {result.checkpoint}, with {percent(result.ratio)} of the parameters."
    yield Banner("Pruned", "plain", wrote, Fields([then]))
    costs = {"before": result.before, "after": result.after}
    rows = [[name, f"{cost.parameters:,}", f"{cost.multiply_adds:,}"] for name, cost in costs.items()]
    yield Table("Size", ["", "parameters", "multiply-adds"], rows)
    if result.layers:
        yield Table(
            "Filters", ["layer", "before", "after"], [[one.name, one.before, one.after] for one in result.layers]
        )


def _curves(result: TrainResult, title: str, tick: Callable[[float], str], **fields: str) -> Curves:
    lines = {name: [getattr(epoch, field) for epoch in result.epochs] for name, field in fields.items()}
    return Curves(
        f"{title}, by epoch", Chart([Bar(name, max(values), "") for name, values in lines.items()], tick), lines
    )
