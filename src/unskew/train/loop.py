"""The epochs of a run: train, validate, write a checkpoint."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import torch
from timm.utils import distribute_bn
from torch import nn
from torch.nn.functional import cross_entropy

from unskew.backends.pytorch import without_tf32
from unskew.data.stream import chunks, prefetch, with_progress
from unskew.errors import UnskewError
from unskew.tasks.base import Evaluation, MetricOptions
from unskew.tasks.classification.accuracy import Accuracy, TopK
from unskew.tasks.classification.scores import Scores
from unskew.train.batches import Batches, orders, steps_per_epoch
from unskew.train.checkpoint import Record, write_checkpoint
from unskew.train.distributed import ProcessGroup
from unskew.train.job import TrainJob
from unskew.train.network import layers_of
from unskew.train.optimise import learning_rate, make_optimizer, penalised_weights
from unskew.train.result import Epoch


class Trainer:
    """One process's part of a job."""

    def __init__(self, job: TrainJob, processes: ProcessGroup) -> None:
        self.job, self.processes, self.training = job, processes, job.training
        on_gpu = processes.device.type == "cuda"
        self.layout = torch.channels_last if on_gpu else torch.contiguous_format
        self.network = job.network.to(processes.device, memory_format=self.layout)
        self.norms = layers_of(self.network, nn.BatchNorm2d).values()
        for norm in self.norms:
            norm.momentum = 1 - job.training.norm_momentum
        self.optimizer = make_optimizer(self.network, job.training)
        if job.resumed:
            job.resumed.restore(self.optimizer, self.network)
        self.sparse = penalised_weights(self.network, job.training) if job.training.penalty == "l1" else []
        self.model = nn.parallel.DistributedDataParallel(self.network) if processes.size > 1 else self.network
        self.steps = steps_per_epoch(len(job.images.train), job.training.batch, processes.size)
        has_bfloat = on_gpu and torch.cuda.get_device_capability(processes.device) >= (8, 0)
        self.half = None if not (job.amp and on_gpu) else torch.bfloat16 if has_bfloat else torch.float16
        self.scaler = torch.amp.GradScaler(enabled=self.half == torch.float16)

    def epochs(self) -> Iterator[Record]:
        """The record after each epoch, once its checkpoint is written."""
        job, record = self.job, self.job.record
        left = range(len(record.epochs), self.training.epochs)
        wanted = orders(len(job.images.train), self.training, left, self.processes)
        # One stream for all epochs, so that the next one's batches are made during validation.
        with closing(Batches(job.images.train, self.training, job.facets).stream(wanted, self.processes)) as batches:
            for index in left:
                started = time.perf_counter()
                with torch.backends.cudnn.flags(enabled=True, benchmark=True):
                    loss, images, rate = self._train(index, islice(batches, self.steps))
                seconds = time.perf_counter() - started
                val_loss, validation = self._validate()
                if not math.isfinite(loss + val_loss):
                    raise UnskewError(f"the loss stopped being a number in epoch {index + 1}. Lower learning_rate.")
                epoch = Epoch(index + 1, images, seconds, rate, loss, val_loss, validation.top1)
                record = record.model_copy(update={"epochs": (*record.epochs, epoch), "validation": validation})
                if self.processes.is_main:
                    write_checkpoint(job.checkpoint, record, self.network, self.optimizer)
                    job.model.unlink(missing_ok=True)  # an earlier run's
                yield record

    def _train(self, epoch: int, batches: Iterable[tuple[Any, Any, Any]]) -> tuple[float, int, float]:
        """The mean loss, the number of images and the last learning rate."""
        training, processes = self.training, self.processes
        torch.manual_seed(hash((training.seed, epoch, processes.rank)))  # for dropout
        self.network.train()
        for norm in self.norms:
            norm.train(not training.frozen_norms)
        if processes.is_main:
            batches = with_progress(batches, f"Epoch {epoch + 1} of {training.epochs}", self.steps)
        total, seen = torch.zeros((), device=processes.device), 0
        for step, (images, truths, own) in enumerate(batches, epoch * self.steps):
            rate = learning_rate(training, step, training.epochs * self.steps, processes.size)
            for group in self.optimizer.param_groups:
                group["lr"] = rate
            total += self._step(images, truths, own) * len(truths)
            seen += len(truths)
        losses, counts = zip(*processes.gather((total.item(), seen)), strict=True)
        return sum(losses) / sum(counts), sum(counts), rate

    def _step(self, images: Any, truths: Any, own: Any) -> Any:
        """The loss stays on the device, since reading it would wait for the GPU."""
        with torch.autocast(self.processes.device.type, self.half, enabled=self.half is not None):
            logits = self.model(images.contiguous(memory_format=self.layout)).float()
        classes = torch.zeros_like(logits).scatter_(1, truths[:, None], 1.0)
        targets = torch.lerp(classes.flip(0), classes, own[:, None])
        loss = cross_entropy(logits, targets, label_smoothing=self.training.smoothing)
        penalty = self.training.weight_decay * sum(weight.abs().sum() for weight in self.sparse)
        self.optimizer.zero_grad()
        self.scaler.scale(loss + penalty).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss.detach()

    def _validate(self) -> tuple[float, Accuracy]:
        """In full precision and on the recipe's own tensors, so that the exported model answers the same."""
        job, processes = self.job, self.processes
        if processes.size > 1:
            distribute_bn(self.network, processes.size, reduce=True)
        self.network.eval()
        groups = list(chunks(processes.share(job.images.val), self.training.batch))
        tensors = prefetch(lambda group: job.pipeline.batch([sample.image for sample in group]), groups, 2)
        metrics, loss = TopK(), 0.0
        for group, batch in zip(groups, tensors, strict=True):
            with torch.no_grad(), without_tf32():
                logits = self.network(torch.from_numpy(batch).to(processes.device)).cpu()
            loss += cross_entropy(logits, torch.tensor([sample.truth for sample in group]), reduction="sum").item()
            for sample, scores in zip(group, logits.softmax(1).numpy(), strict=True):
                metrics.add(Scores((scores,)), sample.truth)
        whole = TopK()
        for part in processes.gather(metrics):
            whole.merge(part)
        options = MetricOptions(top_k=self.training.top_k)
        found = whole.evaluation(Evaluation(whole.images, (), ()), job.pipeline.labels, options)
        return sum(processes.gather(loss)) / whole.images, found
