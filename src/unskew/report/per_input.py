"""Outputs with a file for each input: KITTI labels, drawn images and drawn videos."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from os.path import abspath, commonpath
from pathlib import Path

import numpy as np
from PIL import Image

from unskew.data.video import frame_rate, is_video
from unskew.errors import UnskewError
from unskew.files import atomic
from unskew.formats.own_outputs import MARK
from unskew.pixels.picture import save_picture
from unskew.recipe.steps import Decode
from unskew.report.drawing import draw
from unskew.report.records import Write
from unskew.runtime.model import Result

Targets = Mapping[str, Path]  # by the input's name

_KEPT = (".jpg", ".jpeg", ".png")  # other images are drawn as PNG
_BT601 = 6  # FFmpeg's AVCOL_SPC_SMPTE170M


def targets_in(folder: Path, files: Sequence[Path], name: Callable[[Path], str]) -> Targets:
    """A path of its own for each input. If any names clash, the inputs' subfolders are kept, then their suffixes."""
    whole = {str(file): Path(abspath(file)) for file in files}  # noqa: PTH100 (no `..`, and links not followed)
    inputs = list(dict.fromkeys(whole.values()))
    paths = [Path(name(file)) for file in inputs]
    if _clashes(paths):
        root = commonpath([file.parent for file in inputs])
        paths = [file.parent.relative_to(root) / name(file) for file in inputs]
    clashes, taken, by_input = _clashes(paths), set(), {}
    for file, path in zip(inputs, paths, strict=True):
        own = path.with_stem(path.stem + file.suffix) if _key(path) in clashes else path
        while _key(own) in taken:
            own = own.with_stem(own.stem + "_")
        taken.add(_key(own))
        by_input[file] = own
    return {given: folder / by_input[file] for given, file in whole.items()}


def _key(path: Path) -> str:
    return str(path).casefold()  # as Windows and macOS compare names


def _clashes(paths: Sequence[Path]) -> set[str]:
    return {key for key, times in Counter(map(_key, paths)).items() if times > 1}


def kitti_name(file: Path) -> str:
    """A video gets a folder, with a file for each frame."""
    return file.name if is_video(file) else f"{file.stem}.txt"


def drawn_name(file: Path) -> str:
    return f"{file.stem}.mp4" if is_video(file) else file.name if file.suffix.lower() in _KEPT else f"{file.stem}.png"


@contextmanager
def kitti_writer(targets: Targets) -> Iterator[Write]:
    def write(result: Result) -> None:
        sample, lines = result.sample, []
        for prediction in result.predictions:
            name = "_".join(prediction.label.split()) or prediction.index
            corners = " ".join(f"{value:.2f}" for value in prediction.box or ())
            lines.append(f"{name} 0.00 0 0.00 {corners}{' 0.00' * 7} {prediction.score:.6f}\n")
        target = targets[sample.name]
        with atomic(target if sample.frame is None else target / f"{sample.frame:06}.txt") as temporary:
            temporary.write_text("".join(lines), encoding="utf-8")

    yield write


@contextmanager
def drawn_writer(targets: Targets, decode: Decode) -> Iterator[Write]:
    """Pictures are drawn as the recipe decodes them, which is what the boxes refer to."""
    add_frame: Callable[[Image.Image], None]

    def write(result: Result) -> None:
        nonlocal add_frame
        assert result.picture is not None
        sample, picture = result.sample, draw(result.picture.pixels(decode), result.predictions)
        if sample.frame is None:
            with atomic(targets[sample.name]) as temporary:
                save_picture(picture, temporary, MARK)
            return
        if sample.frame == 0:
            video.close()
            add_frame = video.enter_context(_video(targets[sample.name], Path(sample.name), picture.size))
        add_frame(picture)

    with ExitStack() as video:
        yield write


@contextmanager
def _video(path: Path, source: Path, size: tuple[int, int]) -> Iterator[Callable[[Image.Image], None]]:
    """Written in place and always finished, so that an interrupted run leaves a video that plays."""
    import av

    even = (size[0] + size[0] % 2, size[1] + size[1] % 2)  # as 4:2:0 colour needs
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with av.open(str(path.absolute()), "w") as container:
            rate = frame_rate(source).limit_denominator(1001)
            stream = container.add_stream(container.default_video_codec, rate, {"preset": "veryfast"})
            assert isinstance(stream, av.VideoStream)
            stream.width, stream.height = even
            stream.codec_context.colorspace = _BT601  # what the encoder converts with, and players must be told
            container.metadata["comment"] = MARK

            def add(picture: Image.Image) -> None:
                pixels = np.asarray(picture.crop((0, 0, *even)) if picture.size == size else picture)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))

            try:
                yield add
            finally:
                container.mux(stream.encode(None))
    except av.FFmpegError as error:
        raise UnskewError(f"cannot be written: {error.strerror}.", path) from error
