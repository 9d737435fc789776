"""Judges each series again beside the rest of its test: the other kernels, the total, the card and its clocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...model.run import Entry
from ...model.units import format_ns
from . import environment, explain
from .budgets import Breach
from .rule import Doubt, Finding
from .values import Series, Settings, Verdict

#: A kernel that does not look slower keeps its test undecided only if what it may have lost beyond its threshold is
#: more than this share of the total's threshold. Otherwise no test of many kernels would ever be cleared.
MATERIAL = 0.1
_MOST_DOUBTS = 3


def weigh_together(
    old: Entry, new: Entry, findings: Sequence[Finding], settings: Settings, copies_known: bool
) -> tuple[list[Series], list[Breach]]:
    """The series, in the same order, and what else keeps the test from being cleared."""
    if _same_processes(old, new):
        return [_identical(finding.series) for finding in findings], []
    total = findings[0]
    if len(old.processes) == len(new.processes) == 1 < settings.min_processes and not total.doubt:
        # Where more processes can be had, an assumption about the noise clears nothing.
        total = total._replace(series=replace(total.series, verdict=Verdict.INCONCLUSIVE), doubt=Doubt.FEW_PROCESSES)
    excuse, absorbed = environment.excuse(old, new), _absorbed(findings)
    weighed, breaches, doubtful = [], [], []
    for position, finding in enumerate([total, *findings[1:]]):
        series = finding.series
        if position in absorbed:
            series = _set_aside(series, "Other kernels gave up as much time, as in a fusion, so the total decides.")
        elif excuse and series.verdict is Verdict.REGRESSED and finding.excess <= excuse.slowdown:
            series = replace(series, verdict=Verdict.INCONCLUSIVE)
            breaches.append(Breach(Verdict.INCONCLUSIVE, excuse.reason))
        elif finding.doubt is Doubt.OCCASIONAL:
            series = _set_aside(series, "It ran in only some processes, so the total decides.")
        elif finding.doubt and _matters(finding, total):
            doubtful.append(finding)
        elif copies_known and (breach := _new_copy(series, total, len(new.processes), settings)):
            series = replace(series, verdict=breach.verdict, statistic="launches")
            breaches.append(breach)
        weighed.append(series)
    if any(series.verdict is Verdict.REGRESSED for series in weighed):
        return weighed, [breach for breach in breaches if breach.verdict is Verdict.REGRESSED]
    return weighed, breaches + _doubts(doubtful)


def _same_processes(old: Entry, new: Entry) -> bool:
    return all(each in old.processes for each in new.processes) and all(each in new.processes for each in old.processes)


def _identical(series: Series) -> Series:
    """The very same samples are one measurement, so their noise is beside the point."""
    return replace(series, verdict=Verdict.UNCHANGED, interval=(0.0, 0.0))


def _set_aside(series: Series, note: str) -> Series:
    return replace(series, verdict=Verdict.INCONCLUSIVE, notes=(note,))


def _absorbed(findings: Sequence[Finding]) -> set[int]:
    """The positions of the slower kernels, if the time that vanished launches gave up pays for all of them."""
    freed_ns, added_ns, slower = 0.0, 0.0, set()
    for position, finding in enumerate(findings):
        before, after, threshold = finding.series.before, finding.series.after, finding.series.threshold
        if finding.series.kind != "kernel":
            continue
        if before and after:
            launches = min(before.launches, after.launches)
            freed_ns += (before.launches - launches) * before.mean_ns
            if finding.looks_slower and not finding.singled_out:
                added_ns += max(after.round_ns - launches * before.mean_ns * (1 + threshold), 0)
                slower.add(position)
        elif before:
            freed_ns += before.round_ns
        elif after:
            # A renamed kernel frees nothing, even if noise made it a little faster.
            freed_ns -= after.round_ns * (1 + threshold)
    return slower if freed_ns > 0 and added_ns <= freed_ns else set()


def _matters(finding: Finding, total: Finding) -> bool:
    if finding is total or finding.singled_out:
        return True
    if finding.series.kind == "kernel" and total.series.verdict is Verdict.IMPROVED:
        return False
    return finding.looks_slower or finding.unexplored_ns > MATERIAL * total.limit_ns


def _new_copy(series: Series, total: Finding, processes: int, settings: Settings) -> Breach | None:
    """Copies are no part of the total, so one in a new direction is held to the total's threshold by itself."""
    after = series.after
    if series.kind != "copy" or series.before or not after:
        return None
    if len(after.processes) < processes or after.round_ns <= total.limit_ns:
        return None
    return Breach(
        Verdict.REGRESSED if processes >= settings.min_processes else Verdict.INCONCLUSIVE,
        f"There are new {series.name} copies. They take {format_ns(after.round_ns)} a round, and the threshold "
        f"allows this test {format_ns(total.limit_ns)}.",
    )


def _doubts(doubtful: Sequence[Finding]) -> list[Breach]:
    """The total's first. The one kernel of a test would only say the same again."""
    distinct: dict[object, Finding] = {}
    for finding in sorted(doubtful, key=lambda each: (each.series.kind != "total", -(each.series.change or 0))):
        distinct.setdefault((finding.series.statistic, finding.series.interval), finding)
    return [Breach(Verdict.INCONCLUSIVE, explain.doubt(finding)) for finding in list(distinct.values())[:_MOST_DOUBTS]]
