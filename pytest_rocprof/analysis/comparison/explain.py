"""Says why a verdict is uncertain, and what would help."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...model.units import format_change, plural
from .readings import TAIL_SAMPLES
from .rule import Doubt, Finding
from .values import Series, Verdict
from .wording import percent, subject

_STATISTICS = {"p50": "", "p95": " at P95", "p99": " at P99", "launches": " in launches"}


def doubt(finding: Finding) -> str:
    series = finding.series
    low, high = map(format_change, series.interval or (0, 0))
    return (
        f"The change of {subject(series)}{_STATISTICS[series.statistic]} is {format_change(series.change or 0)} "
        f"({low} to {high}), and the smallest slowdown that could be seen is {percent(series.detectable or 0)}. "
        f"{_cause_and_remedy(finding)}"
    )


def _cause_and_remedy(finding: Finding) -> str:
    series = finding.series
    old, new = (len(side.processes) if side else 0 for side in (series.before, series.after))
    more = f"--rocprof-processes={max(5, 2 * min(old, new))}"
    if finding.doubt is Doubt.FEW_PROCESSES:
        return f"It was measured in only {plural(new, 'process')}, and more are needed to confirm it."
    if finding.doubt is Doubt.FEW_LAUNCHES:
        check = "The Mann-Whitney test over its launches" if series.statistic == "p50" else "The count of slow launches"
        return f"{check} does not confirm it. More launches or rounds would help."
    if finding.doubt is Doubt.ONE_STEP:
        return "That is a single step of the GPU's timer. Give the kernel more work, or the test a higher floor=."
    if finding.doubt is Doubt.FLIPPING_SUITE:
        return (
            "Other tests in this suite jump that far between processes with no change, so this may be chance. "
            f"More processes on both sides would tell ({more})."
        )
    if old == new == 1:
        return f"More processes on both sides would help ({more}, or several traces a side)."
    if series.statistic != "p50":
        return f"That figure varies between processes. More rounds would help, or more processes ({more})."
    return (
        f"Its median varies by {percent(series.noise or 0)} between processes. More processes on both sides would "
        f"help ({more}), as would fixed clocks and an idle GPU; or give it a threshold that this runner can hold."
    )


def assumption(total: Finding) -> Iterator[str]:
    if total.assumed_margin is not None:
        yield (
            "With one process a side, the noise between runs is unknown. It was assumed to be "
            f"{percent(total.series.noise or 0)}, so the total fails only beyond a margin of about "
            f"{percent(total.assumed_margin)}, and each kernel beyond a like margin of its own. "
            "Several processes a side would measure the noise."
        )


def left_to_the_total(series: Sequence[Series]) -> Iterator[str]:
    if count := sum(each.kind == "kernel" and each.verdict is Verdict.INCONCLUSIVE for each in series):
        yield f"{plural(count, 'kernel')} could not be judged alone. The total includes that time."


def unjudged_tails(series: Sequence[Series]) -> Iterator[str]:
    """One sentence for the test, however many of its series have too few samples."""
    counts = [
        min([samples.count for samples in each.before.processes + each.after.processes])
        for each in series
        # A whole trace has one total however long it runs, so only its kernels can have tails.
        if each.before and each.after and (each.kind != "total" or each.after.processes[0].count > 1)
    ]
    short = [
        f"{name.upper()} needs {needed}"
        for name, needed in TAIL_SAMPLES.items()
        if min(counts, default=needed) < needed
    ]
    if short:
        yield f"{' and '.join(short)} samples in each process to be judged; the fewest here is {min(counts)}."
