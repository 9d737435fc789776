"""The sentences in a verdict: what is in doubt, what would help, and what changed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ...model.names import shorten
from ...model.units import format_change, plural
from ..samples import P95, P99
from ..verdict.statistics import TAIL_SAMPLES
from .series import Doubt, Finding
from .values import Series, Verdict

_WHOLES = {"total": "the total", "busy": "the busy time", "host": "the host time"}
_STATISTICS = {"p95": " at P95", "p99": " at P99", "mean": " on average", "share": " in some of its launches"}
_STATISTICS |= {"p50": "", "launches": " in launches"}


def doubt(finding: Finding, every: Sequence[Series]) -> tuple[str, str]:
    """Why a series is inconclusive, and what would help. `every` holds all the series of its test."""
    series, name = finding.series, _subject(finding.series, every)
    old, new = (side.processes if side else () for side in (series.before, series.after))
    if finding.doubt is Doubt.UNLIKE:
        return (
            f"Unlike launches of {name} were pooled, and their number changed, so a slower size could go unseen.",
            "Put each size of a sweep in a range of its own, and compare with --by-range.",
        )
    if finding.doubt is Doubt.FEW_ROUNDS:
        return (
            f"The baseline has enough rounds to judge a tail, but this run has only {min(each.count for each in new)}.",
            "Measure as many rounds as the baseline has, with rounds= on the marker.",
        )
    low, high = map(format_change, series.interval or (0, 0))
    change = (
        f"The change of {name}{_STATISTICS[series.statistic]} is {format_change(series.change or 0)} ({low} to {high})"
    )
    if finding.doubt is Doubt.ONE_STEP:
        return (
            f"{change}, which is a single step of the GPU's timer.",
            "Give a tiny kernel more work, or its test a higher floor=.",
        )
    reason = f"{change}, from {plural(len(new), 'process')} against the baseline's {len(old)}."
    if series.interval and series.interval[1] <= series.threshold:
        reason += " That is a 90% interval, and clearing a test takes 99%."
    if len(old) == len(new) == 1:
        return reason, "Several processes or traces a side would show how much runs differ by chance."
    if series.statistic == "p50":
        reason += f" Its median varies by {percent(series.noise or 0)} between processes."
    return reason, (
        "To settle an inconclusive test, use an idle machine with fixed clocks, add processes to the baseline "
        "(--rocprof-update-mode=add), or give the test a threshold that this runner can hold."
    )


def assumption(total: Finding) -> Iterator[str]:
    series = total.series
    if series.before and series.after and len(series.before.processes) == len(series.after.processes) == 1:
        yield (
            "With one process a side, the noise between runs is unknown. It was assumed to be "
            f"{percent(series.noise or 0)}, so the total fails only beyond a margin of about "
            f"{percent(total.critical)}, and each kernel beyond a similar margin of its own."
        )


def left_to_the_total(series: Sequence[Series]) -> str:
    count = sum(each.kind == "kernel" and each.verdict is Verdict.INCONCLUSIVE for each in series)
    return f"{plural(count, 'kernel')} could not be judged alone. The total includes that time." if count else ""


def unjudged_tails(total: Series) -> str:
    rounds = min(samples.count for samples in total.before.processes) if total.before else 1
    # A whole trace has one total however long it runs.
    if not 1 < rounds < TAIL_SAMPLES[P95]:
        return ""
    return (
        f"Some tests have too few rounds for their tails to be judged: P95 needs {TAIL_SAMPLES[P95]} in each process, "
        f"and P99 needs {TAIL_SAMPLES[P99]}. To gate them, set rounds= on the marker and update the baseline."
    )


def _subject(series: Series, every: Sequence[Series]) -> str:
    if series.kind in _WHOLES:
        return _WHOLES[series.kind]
    if series.kind == "copy":
        return f"the {series.name} copy"
    kernel = series.after and series.after.kernel
    ambiguous = kernel and kernel.grid and sum(each.name == series.name for each in every) > 1
    return listing([series.name]) + (f" (grid {'x'.join(map(str, kernel.grid))})" if kernel and ambiguous else "")


def listing(kernel_names: Iterable[str], most: int = 3) -> str:
    names = sorted(shorten(kernel_names).values())
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def moved(what: str, before: float, after: float, texts: tuple[str, str] | None = None) -> str:
    """As "VGPRs rose from 4 to 16"."""
    old, new = texts or (number(before), number(after))
    return f"{what} {'rose' if after > before else 'fell'} from {old} to {new}"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def percent(fraction: float) -> str:
    """A threshold as it was written, or an estimate to one decimal."""
    return f"{round(fraction * 100, 2 if fraction < 0.01 else 1):g}%"
