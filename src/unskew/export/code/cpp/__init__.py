"""`--to cpp`: the plan for one frame size, as one C++17 header with no dependency."""

import re
import shutil
import tempfile
import zlib
from functools import cache
from pathlib import Path

from unskew.errors import UnskewError
from unskew.export.code import selftest
from unskew.export.code.cpp import literals
from unskew.export.code.cpp.stages import CppProgram
from unskew.export.code.post import write_model
from unskew.export.code.source import needed, render, summary
from unskew.export.job import ExportJob, ExportTarget, Written
from unskew.export.verify import TEST_FOLDER
from unskew.formats.pipeline import Pipeline
from unskew.pixels.decode import decode
from unskew.recipe.facets import FACETS
from unskew.recipe.plan import Plan
from unskew.tasks.base import PostProcessor

HEADER, SELFTEST = "preprocess.hpp", "selftest.cpp"

_COMPILERS = ("g++", "clang++")
_FLAGS = ("-std=c++17", "-O2")
_COMMAND = f"{_COMPILERS[0]} {' '.join(_FLAGS)} {SELFTEST} -o selftest && ./selftest"


def _write(job: ExportJob, folder: Path) -> Written:
    if job.frame_size is None:
        raise UnskewError(
            "--to cpp writes the resize tables for one image size. Give it with --frame-size HxW, height first, "
            "such as --frame-size 1080x1920. For images of any size, use --to python."
        )
    recipe, plan = job.pipeline.recipe, job.pipeline.preprocessor.plan(job.frame_size)
    post, notes = write_model(job, folder, one_frame_size=True)
    pictures = selftest.write_tests(job, folder, post, awkward=False)
    for path in pictures:
        path.with_suffix(".raw").write_bytes(decode(path, recipe.decode).tobytes())
    (folder / HEADER).write_bytes(header(job.pipeline, plan, post).encode())
    tolerance = selftest.tolerance(recipe, lambda step, pixels: 0)
    test = _render(SELFTEST, job.pipeline, plan, post, pictures=len(pictures), tolerance=tolerance, command=_COMMAND)
    (folder / SELFTEST).write_bytes(test.encode())

    usage = f"It takes decoded {job.frame_size} frames only. On the device, test it with: {_COMMAND}"
    if recipe.decode.exif == "apply":
        notes.append("Training turned photos upright by their EXIF orientation, so your decoder must too.")
    return selftest.written(job, folder, _compile_and_run(folder), [usage, *notes])


def header(pipeline: Pipeline, plan: Plan, post: PostProcessor | None = None) -> str:
    program, parts = CppProgram(plan, pipeline.recipe.decoded), _parts()
    used = [parts[name] for name in needed("\n".join([*program.tables, *program.lines]), parts, _names_in)]
    lines = summary(pipeline, literals.string, [facet for facet in FACETS if facet != "decode"])
    version = f"{zlib.crc32(repr((plan, program.tables, post)).encode()):08x}"
    return _render(HEADER, pipeline, plan, post, program=program, parts=used, summary=lines, version=version)


def _render(name: str, pipeline: Pipeline, plan: Plan, post: PostProcessor | None, **values: object) -> str:
    decoded = pipeline.recipe.decoded
    return render(f"cpp/{name}", decoded=decoded, plan=plan, post=post, cpp=literals, tests=TEST_FOLDER, **values)


@cache
def _parts() -> dict[str, str]:
    paragraphs = Path(__file__).with_name("parts.hpp").read_text().strip().split("\n\n")
    defining = ((re.search(r"\b(?:struct|auto|> T) (\w+)", text), text) for text in paragraphs)
    return {match[1]: text for match, text in defining if match}


def _names_in(code: str) -> list[str]:
    return re.findall(r"\w+", re.sub("//.*", "", code))


def _compile_and_run(folder: Path) -> selftest.SelfTest:
    compiler = next(filter(shutil.which, _COMPILERS), None)
    if compiler is None:
        return selftest.SelfTest("The code was NOT compiled or run, because there is no g++ or clang++ here.")
    with tempfile.TemporaryDirectory() as scratch:
        program = str(Path(scratch) / "selftest")
        return selftest.run([[compiler, *_FLAGS, SELFTEST, "-o", program], [program]], folder, f"with {compiler}")


CPP = ExportTarget(_write, (HEADER, SELFTEST, selftest.RECIPE), ("frame_size", "replace_plugins"), needs_model=False)
