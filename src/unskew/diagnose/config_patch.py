"""Two ways out of a skewed DeepStream config: a patch to it, and the export that does what no config can."""

import difflib
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from unskew.arguments import Live
from unskew.backends import named_source
from unskew.diagnose.request import CheckRequest
from unskew.diagnose.result import CheckFinding, CheckResult, Patch
from unskew.diagnose.verdict import Evidence
from unskew.errors import UnskewError
from unskew.findings import Edit, ReplaceLine, SetKey, WriteLabels
from unskew.formats.deepstream.advice import Adviser
from unskew.formats.deepstream.editor import Editor
from unskew.formats.pipeline import Pipeline


class ExportAdvice(NamedTuple):
    command: str
    is_exact: bool  # or as near as a secondary can be


def export_command(request: CheckRequest, evidence: Evidence) -> ExportAdvice | None:
    """None unless a config is at fault in a way that its own keys cannot put right."""
    train, deploy, given = request.train.stated, evidence.deploy, request.train.options
    beyond = (
        f.needs_export or (f.kind == "head" and not f.edits)
        for f in evidence.findings
        if not (f.harmless or f.accepted)
    )
    if deploy is None or deploy.deepstream.adviser is None or not any(beyond) or "geometry" in train.unstated:
        return None
    own = deploy.model and not request.train.model_given
    source = named_source(deploy) if own else request.local_model
    if source and source.export_record:
        return None  # the original is needed, and only the user knows where it is
    name = deploy.model if own else source.name if source and not isinstance(source.argument, Live) else None
    model = name if name and Path(name).suffix.lower() not in (".engine", ".plan", ".uff") else "MODEL.onnx"
    stage = train.stage if train.stage != next(iter(train.stages), None) else None
    options = {"--stage": stage, "--network": given.network, "--head": given.head, "--size": given.size}
    words = ["unskew", "export", model, "--recipe", train.name, "--to", "deepstream"]
    words += [str(word) for option, value in options.items() if value for word in (option, value)]
    placing, is_exact = _placing(request, deploy.deepstream.adviser)
    return ExportAdvice(shlex.join([*words, *placing, "-o", "exported"]), is_exact)


def _placing(request: CheckRequest, adviser: Adviser) -> tuple[list[str], bool]:
    if adviser.on_objects:
        return ["--secondary"], True
    frame = request.frame_size or (request.image_sizes[0] if len(request.image_sizes) == 1 else adviser.muxer)
    exact = frame is not None and not (frame.height % 2 or frame.width % 2)
    return ["--frame-size", str(frame), *["--exact"] * exact] if frame else [], exact


@dataclass
class _Rewritten:
    before: str
    after: str


def patch_for(result: CheckResult) -> Patch:
    """Every finding's lines, as a unified diff."""
    deploy = result.deploy_pipeline
    if deploy is None or deploy.deepstream.adviser is None:
        raise UnskewError("--fix patches DeepStream configs, and this is not one.", result.deploy)
    config = deploy.deepstream.adviser.file or deploy.name
    editors: dict[Path, Editor] = {}
    label_files: dict[Path, _Rewritten] = {}

    def editor(file: str) -> Editor:
        path = Path(file).resolve()
        return editors.get(path) or editors.setdefault(path, Editor(path))

    def apply(finding: CheckFinding, edit: Edit) -> bool:
        file, line = next(((one.file, one.line) for one in finding.origins if one.file and one.line), (config, None))
        match edit:
            case SetKey():  # a difference cites the lines of other files too, such as the muxer's
                return editor(file if finding.train is None else config).set(edit.text)
            case ReplaceLine():
                return editor(file).rewrite(line, edit.text) if line else editor(file).set(edit.text)
            case WriteLabels():
                return _relabel(finding, deploy, label_files)
        return False

    left = []
    # Where two findings set one key the later wins: a repaired line, then the channels' offsets, then training's.
    wanted = (finding for finding in result.findings if not finding.accepted)
    for finding in sorted(wanted, key=lambda f: (f.kind != "config", f.kind == "normalization")):
        applied = [] if finding.note else [apply(finding, edit) for edit in finding.edits]
        done = all(applied) if applied else finding.harmless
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
