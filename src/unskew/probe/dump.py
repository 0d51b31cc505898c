"""Input tensors that a program dumped, with the images that they came from, as a pipeline."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unskew.errors import UnskewError
from unskew.findings import UNSTATED, Origin
from unskew.formats.pipeline import Pipeline, Residual, same_origin
from unskew.pixels.decode import decode, image_size
from unskew.pixels.preprocessor import Preprocessor
from unskew.probe.candidate import Candidate, ImageAndTensor, gap, plan_of
from unskew.probe.common_bugs import advise, bugs_in, unexplained
from unskew.probe.dump_file import DumpLayout, read_tensors
from unskew.probe.explain import RESAMPLED, explain
from unskew.probe.fit import NEAR, fit
from unskew.probe.geometry_candidates import Moves
from unskew.probe.layout import Arrangement, dtype_of
from unskew.probe.locate import Axes, align
from unskew.probe.normalization_fit import NormalizationFit, fit_normalization
from unskew.recipe.facets import Facet, Facets, facets_of
from unskew.recipe.filters import FILTERS
from unskew.recipe.plan import make_plan
from unskew.recipe.sizes import Size
from unskew.recipe.steps import Decode, Order, Output, Pad, Recipe, channel_count
from unskew.recipe.values import Array
from unskew.text import count, listed

MOST_FITTED = 8
_MOST_READINGS = 4
_BLOCK = 8
_EXACT = 0.004  # levels
_VIDEO_NOISE = 1.2  # levels of brightness that a trip through NV12 and another decoder leaves, on average


class _AlignedImage(NamedTuple):
    """An image, found in its tensor."""

    decodings: list[Decode]  # all that give these pixels
    image: Array
    picture: Array
    axes: Axes
    colours: Array
    values: Array


class NotAligned(UnskewError):
    """The image cannot be found in its tensor."""

    def __init__(self, at: int, picture: Array) -> None:
        super().__init__(f"tensor {at + 1} does not show its image.")
        self.at, self.picture = at, picture


def dump_readings(path: Path, images: Sequence[Path], train: Recipe) -> list[DumpLayout]:
    return read_tensors(path, _expected(train, images[0]), images)[:_MOST_READINGS]


def read_dump(path: Path, images: Sequence[Path], train: Recipe, places: Sequence[int] | None = None) -> Pipeline:
    """The images are in the order of the tensors. Where they cannot tell two things apart, `train`'s is taken.

    The recipe is fitted to the tensors at `places`, or else to the first ones.
    """
    (arrangement, tensors, _), aligned = _matched(path, images, train, places)
    wanted = facets_of(train.bind(arrangement.size))
    expected = Candidate(wanted.moves)
    normalization, slack, pairs, candidate = _fitted(aligned, wanted, expected)
    steps = normalization.steps(_EXACT)
    decodings = [one for one in aligned[0].decodings if all(one in found.decodings for found in aligned)]
    output = Output(arrangement.layout, dtype_of(tensors[0]))
    recipe = Recipe((*candidate.steps(), *normalization.colour_steps(), *steps), [*decodings, train.decode][0], output)

    where = Origin("measured", f"measured on {count(len(aligned), 'image')}", str(path))
    candidate_notes, problems, unstated = _explained(candidate, pairs, expected, slack)
    if not any(np.ptp(found.colours, axis=1).max() > 4 for found in aligned) and arrangement.channels == 3:
        unstated.add("channels")  # grey photos
    if len({one.exif for one in decodings}) > 1 and len({one.alpha for one in decodings}) > 1:
        unstated.add("decode")
    findings = (*unexplained(problems, where, "Dump the images of `unskew show RECIPE --probe-images DIR`."),)
    findings += tuple(one for one in bugs_in(facets_of(recipe), where) if one.unconditional)
    residual = None
    if problems:
        real = np.moveaxis(aligned[0].picture, 2, 0) if arrangement.layout == "CHW" else aligned[0].picture
        residual = Residual(aligned[0].image, real, Preprocessor(recipe)(aligned[0].image))
    return Pipeline(
        recipe,
        residual=residual,
        findings=findings,
        name=str(path),
        system="a tensor dump",
        role="deployment",
        origins=same_origin(where) | dict.fromkeys(unstated, (UNSTATED,)),
        caveats=(
            *candidate_notes,
            *unseen(candidate.moves, [pair.source for pair in pairs], len(tensors) - len(pairs)),
        ),
        advise=partial(advise, facets_of(recipe), findings),
    )


def _matched(
    path: Path, images: Sequence[Path], train: Recipe, places: Sequence[int] | None
) -> tuple[DumpLayout, list[_AlignedImage]]:
    """The way of reading the file in which its tensors show their images. A plain image shows nothing."""
    failures: list[NotAligned] = []
    for reading in dump_readings(path, images, train):
        aligned: list[_AlignedImage] = []
        wanted = [at for at in places or range(len(images)) if at < len(reading.tensors)]
        shown = (at for at in wanted if np.ptp(decode(images[at], replace(train.decode, depth="high_byte"))))
        tried = list(islice(shown, MOST_FITTED)) or wanted[:1] or [0]
        for at in tried:
            with np.errstate(all="ignore"):
                picture = reading.arrangement.picture(np.array(reading.tensors[at], np.float32))
                found = _aligned(images[at], picture, train.decode)
            if found:
                aligned.append(found)
            else:
                failures.append(NotAligned(at, picture))
        if len(aligned) >= min(2, len(tried)):  # one alone may match by chance
            return reading, aligned
    raise failures[0]


def _expected(train: Recipe, image: Path) -> Arrangement | None:
    if train.is_open:
        return None
    plan = make_plan(train, image_size(image, train.decode))
    return Arrangement(plan.layout, plan.size, channel_count(train.order))


def _aligned(image: Path, picture: Array, usual: Decode) -> _AlignedImage | None:
    """Under whichever decoding fits best."""
    ways: dict[tuple[object, ...], tuple[Array, list[Decode]]] = {}
    others = [Decode(exif, alpha, usual.depth) for exif in ("ignore", "apply") for alpha in ("drop", "white", "black")]
    for how in dict.fromkeys([usual, *others]):
        pixels = decode(image, replace(how, depth="high_byte"))
        ways.setdefault((pixels.shape, pixels[::5, ::5].tobytes()), (pixels, []))[1].append(how)
    aligned = [
        _AlignedImage(hows, pixels, picture, *found)
        for pixels, hows in ways.values()
        if (found := align(pixels, picture))
    ]
    misses = [
        normalization.miss(one.colours, one.values)
        if (normalization := fit_normalization(one.colours, one.values))
        else np.inf
        for one in aligned
    ]
    return aligned[int(np.argmin(misses))] if np.isfinite(misses).any() else None


def _fitted(
    aligned: Sequence[_AlignedImage], wanted: Facets, expected: Candidate
) -> tuple[NormalizationFit, float, list[ImageAndTensor], Candidate]:
    """The normalisation, how many levels it may be off, and the pairs and the candidate under it.

    A rough normalisation is enough to find the geometry, which gives the exact pixels to which a fine one is fitted.
    """
    orders: list[Order] = [wanted.order, "RGB", "BGR", "GRAY"]
    normalization = fit_normalization(
        np.concatenate([one.colours for one in aligned]), np.concatenate([one.values for one in aligned]), orders
    )
    assert normalization
    library = FILTERS[wanted.resizes[-1].filter].library if wanted.resizes else None
    slack = 2.0
    for _ in range(2):
        pairs = [ImageAndTensor(one.image, normalization.levels(one.picture), one.axes) for one in aligned]
        candidate = fit(pairs, library, expected)
        normalization, slack = _refined(normalization, candidate, aligned, wanted) or (normalization, slack)
    return (
        normalization,
        slack,
        [ImageAndTensor(one.image, normalization.levels(one.picture), one.axes) for one in aligned],
        candidate,
    )


def _refined(
    normalization: NormalizationFit, candidate: Candidate, aligned: Sequence[_AlignedImage], wanted: Facets
) -> tuple[NormalizationFit, float] | None:
    """Fitted to the means of blocks, which a slightly wrong filter and halved colour resolution leave alone."""
    colours, values = [], []
    for found in aligned:
        plan = plan_of(candidate.moves, ImageAndTensor(found.image, found.picture).source)
        if plan is None or plan.size != found.picture.shape[:2]:
            return None
        inside = tuple(slice(round(axis.start) + 2, round(axis.stop) - 2) for axis in plan.axes)
        rendered = candidate.render(found.image)[inside]
        colours.append(_blocks(np.broadcast_to(rendered, (*rendered.shape[:2], 3))))
        values.append(_blocks(found.picture[inside]))
    x, y = np.concatenate(colours), np.concatenate(values)
    if len(x) < 4 or (fine := fit_normalization(x, y, [normalization.order])) is None:
        return None
    noise = float(np.abs((y - fine.bias) / fine.gain - fine.mixed(x)).mean())
    slack = _EXACT if noise < 1e-3 else min(0.6 + 2 * noise, 3.0)
    exact = _from_level_steps(fine, aligned[0].picture)
    return (exact or fine).nearest_known(slack, wanted, exact_gain=exact is not None), slack


def _blocks(picture: Array) -> Array:
    side = min(_BLOCK, max(1, min(picture.shape[:2]) // _BLOCK))
    rows, columns = (length // side for length in picture.shape[:2])
    blocks = picture[: rows * side, : columns * side].reshape(rows, side, columns, side, -1)
    return np.asarray(blocks.mean(axis=(1, 3), dtype=np.float64).reshape(rows * columns, -1))


def _from_level_steps(normalization: NormalizationFit, picture: Array) -> NormalizationFit | None:
    """Values that were 8-bit pixels are whole steps apart, which gives the gain exactly under any noise."""
    if np.array_equal(picture, picture.astype(np.float16)) and not np.array_equal(picture, np.rint(picture)):
        return None  # 16-bit floats have steps of their own
    gains = []
    for channel, gain in enumerate(normalization.gain):
        steps = np.diff(np.unique(picture[..., channel]).astype(np.float64))
        single = steps[np.abs(steps / abs(gain) - 1) < 0.2]
        if len(single) < max(16, len(steps) / 2):
            return None
        gains.append(np.copysign(single.mean(), gain))
    return normalization.with_gain(np.array(gains))


def _explained(
    candidate: Candidate, pairs: Sequence[ImageAndTensor], expected: Candidate, slack: float
) -> tuple[list[str], list[tuple[Facet, str]], set[Facet]]:
    """Caveats, problems, and the facets that they leave unstated."""
    if all(candidate.reproduces(pair, min(slack, 0.5)) for pair in pairs):
        return [], [], set()
    if any(gap(candidate.moves, seen) > NEAR for pair in pairs if (seen := pair.placement)):
        return (
            [],
            [("geometry", "No rule of resizing, cropping and padding puts the pictures where they are.")],
            {*RESAMPLED},
        )
    miss = float(np.mean([candidate.error(pair) for pair in pairs]))
    as_trained = candidate.filtered(expected.resizes[-1].filter) if expected.resizes else candidate
    if miss <= _VIDEO_NOISE or miss < 0.7 * np.mean([as_trained.error(pair) for pair in pairs]):
        off = f"its brightness is {miss:.1f} levels from the nearest recipe's on average"
        return [f"the dump's exact pixels: {off}, as after NV12, another JPEG decoder or a closed scaler"], [], set()
    found = explain(candidate, pairs, (), slack)
    return [], list(filter(None, [found.problem])), set(found.unstated)


def unseen(moves: Moves, sources: Sequence[Size], unused_tensors: int) -> list[str]:
    """What images of these sizes cannot show."""
    sizes = list(dict.fromkeys(sources))
    stages = [stage for size in sizes if (plan := plan_of(moves, size)) for stage in plan.stages]
    may_pad = any(isinstance(move, Pad) for move in moves)
    gaps = {
        f"the geometry for shapes other than {listed(sizes)} (`unskew show RECIPE --probe-images DIR`)": len(sizes) < 4,
        "the filter: no image had to be resized": not any(stage.resample for stage in stages),
        "the padding: no image needed any": may_pad and not any(stage.fill for stage in stages),
        f"{count(unused_tensors, 'more tensor')} of the dump": unused_tensors > 0,
    }
    return [words for words, missing in gaps.items() if missing]
