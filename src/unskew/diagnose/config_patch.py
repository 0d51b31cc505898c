"""Two ways out of a skewed DeepStream config: a patch to it, and the export that does what no config can."""

import difflib
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from unskew.diagnose.model_checks import visible_model
from unskew.diagnose.recipes import image_sizes
from unskew.diagnose.request import Request
from unskew.diagnose.result import CheckFinding, CheckResult, Patch
from unskew.errors import UnskewError
from unskew.formats.deepstream.advice import Adviser
from unskew.formats.deepstream.editor import Editor, key_of
from unskew.formats.pipeline import Pipeline
from unskew.recipe.sizes import parse_size
from unskew.sources import load_carried

_LABEL_KEYS = ("num-detected-classes", "labelfile-path", "labelfile_path", "num_detected_classes")


def export_command(request: Request, result: CheckResult) -> str | None:
    """None unless a config is at fault in a way that its own keys cannot put right."""
    train, deploy = request.train, result.deploy_pipeline
    beyond = (f.needs_export or (f.kind == "head" and not f.lines) for f in result.findings if not f.harmless)
    if deploy is None or not isinstance(deploy.advise, Adviser) or not any(beyond) or "geometry" in train.unstated:
        return None
    model = request.model if request.model_given else deploy.model or request.model
    if visible_model(model) and (record := load_carried(model)) and record.training:
        return None  # the original is needed, and only the user knows where it is
    named = isinstance(model, str | os.PathLike) and not str(model).lower().endswith((".engine", ".plan", ".uff"))
    words = ["unskew", "export", str(model) if named else "MODEL.onnx", "--recipe", train.name, "--to", "deepstream"]
    stage = train.stage if train.stage != next(iter(train.stages), None) else None
    options = {"--stage": stage, "--network": request.network, "--head": request.head}
    options["--size"] = str(parse_size(request.size)) if request.size else None
    words += [word for option, value in options.items() if value for word in (option, value)]
    return shlex.join([*words, *_placing(request, deploy.advise), "-o", "exported"])


def _placing(request: Request, adviser: Adviser) -> list[str]:
    if adviser.on_objects:
        return ["--secondary"]
    sizes = image_sizes(request.images, request.train) if request.images is not None else []
    frame = parse_size(request.frame_size) if request.frame_size else sizes[0] if len(sizes) == 1 else adviser.muxer
    if frame is None:
        return []
    return ["--frame-size", str(frame), *([] if frame.height % 2 or frame.width % 2 else ["--exact"])]


@dataclass
class _Rewritten:
    before: str
    after: str


def patch_for(result: CheckResult) -> Patch:
    """Every finding's lines, as a unified diff."""
    deploy = result.deploy_pipeline
    if deploy is None or not isinstance(deploy.advise, Adviser):
        raise UnskewError("--fix patches DeepStream configs, and this is not one.", result.deploy)
    config = deploy.advise.file or deploy.name
    editors: dict[Path, Editor] = {}
    label_files: dict[Path, _Rewritten] = {}

    def editor(file: str) -> Editor:
        path = Path(file).resolve()
        return editors.get(path) or editors.setdefault(path, Editor(path))

    left = []
    # Where two findings set one key the later wins: a repaired line, then the channels' offsets, then training's.
    for finding in sorted(result.findings, key=lambda f: (f.kind != "config", f.kind == "normalization")):
        cited = [origin for origin in finding.origins if origin.file and origin.line]
        if finding.note or not finding.lines:
            done = finding.harmless
        elif finding.kind == "labels" and key_of(finding.lines[0]) not in _LABEL_KEYS:
            done = _relabel(finding, deploy, label_files)
        elif finding.kind == "config" and cited:
            done = editor(str(cited[0].file)).rewrite(cited[0].line or 1, finding.lines[0])
        else:
            file = str(cited[0].file) if cited and finding.train is None else config
            done = all([editor(file).set(line) for line in finding.lines])  # noqa: C419 (each one is tried)
        if not done or (finding.needs_export and not finding.harmless):
            left.append(f"{finding.kind}: {finding.fix}")
    changed = {path: one for path, one in (editors | label_files).items() if one.before != one.after}
    inside = all(path.is_relative_to(Path.cwd()) for path in changed)
    folder = Path.cwd() if inside else Path(os.path.commonpath([path.parent for path in changed]))
    diffs = (_diff(path.relative_to(folder).as_posix(), one.before, one.after) for path, one in changed.items())
    return Patch("".join(line for diff in diffs for line in diff), "." if inside else str(folder), tuple(left))


def _relabel(finding: CheckFinding, deploy: Pipeline, files: dict[Path, _Rewritten]) -> bool:
    file = next((origin.file for origin in finding.origins if origin.file and not origin.line), None)
    whole = len(deploy.labels) in (1, len(finding.lines))
    if file is None or not whole or any(re.search("[\r\n]", line) for line in finding.lines):
        return False
    path = Path(file).resolve()
    new = _Rewritten(path.read_bytes().decode(), "".join(f"{line}\n" for line in finding.lines))
    if finding.train or path not in files:  # training's order outranks a mere repair of the layout
        files[path] = new
    return True


def _diff(name: str, before: str, after: str) -> Iterator[str]:
    tab = "\t" * (" " in name)  # or patch takes the name to end at its first blank
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    for line in difflib.unified_diff(old, new, f"a/{name}{tab}", f"b/{name}{tab}"):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
