"""Which of the differences that remain after an export the user has to act on."""

from dataclasses import replace

from unskew.diagnose.check import run_check
from unskew.diagnose.request import CheckRequest
from unskew.diagnose.result import CheckResult
from unskew.export.job import ExportJob, Written
from unskew.export.verify import TEST_SIZES
from unskew.text import listed


def to_do(job: ExportJob, written: Written, checked: CheckResult, request: CheckRequest) -> str | None:
    """No config can match the closed filter, or crop frames of every shape, so these count only if measured."""
    if checked.verdict in ("same", "harmless"):
        return None
    if not written.scaled:
        return checked.reason
    way_out = (
        "Train it on this geometry with unskew train --recipe" if job.secondary else "Give --frame-size HxW --exact"
    )
    if checked.changed is not None and checked.changed > checked.tolerance:
        return f"It changes more decisions than the tolerance. {way_out}."
    if checked.changed is None and not job.frame_size:
        checked = run_check(replace(request, images=None, frame_size=TEST_SIZES[0]))
    left = [one.kind for one in checked.findings if not one.harmless and one.changed is None and one.kind != "filter"]
    if not left:
        return None
    if not {"geometry", "padding"}.issuperset(left):
        return "See the findings."
    return f"It differs from training in {listed(left)}. {way_out}, or measure the cost with --images."
