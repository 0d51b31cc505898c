"""Training batches. The CPU decodes and crops to bytes; the device does the rest, where it costs next to nothing.

Every random draw follows from the seed, the epoch and the batch's place, so a resumed run repeats none.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader

from unskew.data.samples import Sample
from unskew.formats.tao.training import TrainingConfig
from unskew.pixels.decode import decode
from unskew.pixels.preprocessor import Preprocessor, cores
from unskew.recipe import Crop, Exactly, Output, Resize, Size
from unskew.recipe.facets import Facets, fixed_size
from unskew.recipe.steps import Move
from unskew.train.distributed import ProcessGroup

LEAST_BATCH = 2  # batch norm has no statistics for one image
_LEAST_SHARE = 0.45  # of each side, that TAO's random crop keeps
_JITTER = (25 / 360, 0.2, 0.1)  # TAO's greatest change of hue, saturation and contrast


class Order(NamedTuple):
    """Which images make one batch."""

    epoch: int
    place: int
    indices: list[int]


def steps_per_epoch(images: int, batch: int, processes: int) -> int:
    return min(math.ceil(images / (batch * processes)), images // (LEAST_BATCH * processes))


def orders(images: int, training: TrainingConfig, epochs: range, processes: ProcessGroup) -> Iterator[Order]:
    """Each image once an epoch. Batches are made nearly equal, so that no process is left with an empty last one."""
    batches = steps_per_epoch(images, training.batch, processes.size) * processes.size
    for epoch in epochs:
        parts = np.array_split(np.random.default_rng([training.seed, epoch]).permutation(images), batches)
        yield from processes.share([Order(epoch, place, part.tolist()) for place, part in enumerate(parts)])


class Batches:
    """Indexing it with an `Order` does the CPU's part, and `stream` does both."""

    def __init__(self, samples: list[Sample], training: TrainingConfig, facets: Facets) -> None:
        """Without a random crop, the pictures are made by the moves of `facets`."""
        self.samples, self.training, self.facets = samples, training, facets
        output = Output(dtype="uint8" if facets.levels == 255 else "float32")
        order = facets.order if facets.order == "GRAY" else "RGB"
        self.plain = replace(facets, order=order, mean=(0.0,) * 3, scale=(1.0,) * 3, output=output)
        self.fixed = Preprocessor(self.plain.recipe())
        self.size = fixed_size(self.fixed.recipe)

    def __getitem__(self, order: Order) -> tuple[Any, ...]:
        """Pixels, classes, and a row of draws for each image: flip, mixup, hue, saturation and contrast."""
        random = np.random.default_rng([self.training.seed, order.epoch, order.place + 1])
        samples, alpha = [self.samples[index] for index in order.indices], self.training.mixup
        pixels = np.stack([self._picture(sample, random) for sample in samples])
        flips = random.random(len(samples)) < 0.5 * self.training.flip
        mix = random.beta(alpha, alpha, len(samples)) if alpha else np.ones(len(samples))
        draws = np.column_stack([flips, np.maximum(mix, 1 - mix), random.uniform(-1, 1, (len(samples), 3)) * _JITTER])
        truths = [sample.truth for sample in samples]
        return torch.from_numpy(pixels), torch.tensor(truths), torch.from_numpy(draws.astype(np.float32))

    def _picture(self, sample: Sample, random: np.random.Generator) -> Any:
        decoded = decode(sample.image, self.facets.decode)
        source = Size(*decoded.shape[:2])
        if not self.training.random_crop or source == self.size:
            return self.fixed(decoded)
        return Preprocessor(replace(self.plain, moves=self._random_crop(source, random)).recipe())(decoded)

    def _random_crop(self, source: Size, random: np.random.Generator) -> tuple[Move, ...]:
        """The plan resamples only the part that the crop keeps."""
        assert self.size
        scale = max(np.divide(self.size, source)) / random.uniform(_LEAST_SHARE, 1)
        larger = Size(*(max(int(side * scale), least) for side, least in zip(source, self.size, strict=True)))
        top, left = (int(random.integers(side - kept + 1)) for side, kept in zip(larger, self.size, strict=True))
        resize = Resize(Exactly(larger), self.facets.resizes[-1].filter)
        return resize, Crop(Exactly(self.size), "top_left", top, left)

    def stream(self, wanted: Iterator[Order], processes: ProcessGroup) -> Generator[tuple[Any, Any, Any], None, None]:
        """Normalised images, their classes, and how much of each is its own and not its mixup partner's."""
        on_gpu = processes.device.type == "cuda"
        # Processes, since threads would wait on each other, and hold up the launch of GPU kernels, for Python's lock.
        workers = min(self.training.workers or cores(), max(1, cores() // processes.here)) if on_gpu else 0
        self[Order(0, 0, [0])]  # forked workers inherit the compiled kernels
        loader = DataLoader(
            self, None, sampler=wanted, num_workers=workers, pin_memory=on_gpu, generator=torch.Generator()
        )
        mean, scale = (
            torch.tensor(self.facets.in_order(values), device=processes.device).view(1, -1, 1, 1)
            for values in (self.facets.mean, self.facets.scale)
        )
        for batch in loader:
            pixels, truths, draws = (tensor.to(processes.device, non_blocking=True) for tensor in batch)
            flip, mix, *jitter = draws.T[..., None, None, None]
            images = torch.where(flip > 0, pixels.flip(3), pixels).float()
            if self.training.colour:
                images = recolour(images / 255, *jitter) * 255
            images = ((images.flip(1) if self.facets.order == "BGR" else images) - mean) * scale
            if self.training.mixup:
                images = torch.lerp(images.flip(0), images, mix)
            yield images, truths, mix.flatten()


def recolour(rgb: Any, turn: Any, saturate: Any, stretch: Any) -> Any:
    """Turn the hue and add to the saturation in HSV, then stretch the contrast about 0.5. Values are 0 to 1."""
    value, brightest = rgb.max(1, keepdim=True)
    chroma = value - rgb.amin(1, keepdim=True)
    lean = (rgb.roll(-1, 1) - rgb.roll(1, 1)).gather(1, brightest)
    sixths = 2 * brightest + lean / chroma.clamp(min=1e-6) + 6 * turn
    saturation = (chroma / value.clamp(min=1e-6) + saturate).clamp(0, 1)
    phase = (sixths + torch.arange(5, 0, -2, device=rgb.device).view(1, 3, 1, 1)) % 6
    turned = value * (1 - saturation * torch.minimum(phase, 4 - phase).clamp(0, 1))
    return ((turned - 0.5) * (1 + stretch) + 0.5).clamp(0, 1)
