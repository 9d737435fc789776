"""Judges each series again beside the rest of its test: the other kernels, the total, the card and its clocks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...model.run import Entry
from ...model.units import format_ns
from . import environment, wording
from .budgets import Objection
from .pairing import MATERIAL
from .series import Doubt, Finding
from .values import Series, Verdict

_MOST_DOUBTS = 3
_FUSED = "Other kernels gave up as much time, as in a fusion, so the total decides."
_OVERLAPS = "It takes longer because kernels now overlap more, so the time for which the GPU is busy decides."
_LOOP = "It is launched more often because another kernel got faster, as in a loop that runs for a fixed time."


def weigh_together(
    old: Entry, new: Entry, findings: Sequence[Finding], copies_known: bool
) -> tuple[list[Series], list[Objection]]:
    """The series, in the same order, and the objections to clearing the test. `findings` starts with the total."""
    total, whole_program = findings[0], new.processes[0].rounds == 1
    explained = dict(
        [*_fused(findings, whole_program), *_overlapping(findings), *(_looping(findings) if whole_program else ())]
    )
    gained = any(each.series.kind in ("total", "busy") and each.series.verdict is Verdict.IMPROVED for each in findings)
    excuse = environment.excuse(old, new) if any(each.over for each in findings) else None
    weighed, objections, doubtful, proven = [], [], [], []
    for position, finding in enumerate(findings):
        series = finding.series
        if position in explained:
            series = _set_aside(series, explained[position])
        elif series.verdict is Verdict.REGRESSED and excuse and finding.excess <= excuse.slowdown:
            series = replace(series, verdict=Verdict.INCONCLUSIVE)
            objections.append(Objection(Verdict.INCONCLUSIVE, excuse.reason, excuse.advice, True, finding.open))
        elif series.verdict is Verdict.REGRESSED:
            proven.append(finding)
        elif finding.doubt is Doubt.OCCASIONAL:
            series = _set_aside(series, "It ran in only some processes, so the total decides.")
        elif finding.doubt and _matters(finding, total, gained):
            doubtful.append(finding)
        elif copies_known and (objection := _new_copy(series, total, len(new.processes))):
            series = replace(series, verdict=Verdict.REGRESSED, statistic="launches")
            objections.append(objection)
        weighed.append(series)
    if proven:
        objections.append(Objection(Verdict.REGRESSED, open=all(finding.open for finding in proven)))
    if failures := [objection for objection in objections if objection.verdict is Verdict.REGRESSED]:
        return weighed, failures
    return weighed, objections + _doubts(doubtful, [finding.series for finding in findings])


def _set_aside(series: Series, note: str) -> Series:
    return replace(series, verdict=Verdict.INCONCLUSIVE, notes=(note,))


def _fused(findings: Sequence[Finding], whole_program: bool) -> list[tuple[int, str]]:
    """The slower kernels, if the time that vanished launches gave up pays for all of them."""
    freed_ns, added_ns, slower = 0.0, 0.0, []
    for position, finding in enumerate(findings):
        before, after, threshold = finding.series.before, finding.series.after, finding.series.threshold
        if finding.series.kind != "kernel":
            continue
        if before and after:
            launches = min(before.launches, after.launches)
            freed_ns += (before.launches - launches) * before.mean_ns
            # A loop that runs for a fixed time launches a slower kernel less often, which is no saving.
            looped = whole_program and after.launches < before.launches and after.kernel == before.kernel
            if finding.over and not finding.singled_out and not looped:
                added_ns += max(after.round_ns - launches * before.mean_ns * (1 + threshold), 0)
                slower.append((position, _FUSED))
        elif before:
            freed_ns += before.round_ns
        elif after:
            # A renamed kernel frees nothing, even if noise made it a little faster.
            freed_ns -= after.round_ns * (1 + threshold)
    return slower if freed_ns > 0 and added_ns <= freed_ns else []


def _overlapping(findings: Sequence[Finding]) -> Iterator[tuple[int, str]]:
    """The total and the kernels that got longer, if the kernels overlap more and busy time fell.

    Without more overlap the two figures move together, and a slower kernel fails whatever the others gained.
    """
    total = findings[0].series
    busy = next((each for each in findings if each.series.kind == "busy"), None)
    if busy is None or busy.over or busy.series.change is None or total.change is None:
        return
    fell = busy.series.change < -total.threshold / 2
    if fell and (1 + total.change) / (1 + busy.series.change) > 1 + total.threshold:
        for position, finding in enumerate(findings):
            if (
                finding.series.kind in ("total", "kernel")
                and (finding.over or finding.doubt)
                and not finding.singled_out
            ):
                yield position, _OVERLAPS


def _looping(findings: Sequence[Finding]) -> Iterator[tuple[int, str]]:
    """In the trace of a whole program, the launch counts that a faster kernel accounts for, and their total."""
    parts = [(n, s, s.before, s.after) for n, each in enumerate(findings) if (s := each.series).before and s.after]
    parts = [part for part in parts if part[1].kind in ("kernel", "copy")]
    # A loop can speed up by no more than the kernel in it did. Work that was only split in two fails this.
    speedups = [
        growth
        for _, series, before, after in parts
        if after.mean_ns * (1 + series.threshold / 2) < before.mean_ns
        and (growth := after.launches / before.launches) > 1
        and after.round_ns <= before.round_ns * (1 + series.threshold)
    ]
    extra_ns = 0.0
    for position, series, before, after in parts if speedups else ():
        if series.statistic == "launches" and after.launches <= before.launches * max(speedups) * (
            1 + series.threshold
        ):
            extra_ns += (after.launches - before.launches) * before.mean_ns
            yield position, _LOOP
    for position, finding in enumerate(findings) if extra_ns else ():
        whole = finding.series
        if whole.kind in ("total", "busy") and (finding.over or finding.doubt) and whole.before and whole.after:
            added_ns = whole.after.p50_ns - whole.before.p50_ns
            if added_ns <= extra_ns + finding.limit_ns:
                yield position, "More launches in a loop that runs for a fixed time account for it."


def _matters(finding: Finding, total: Finding, gained: bool) -> bool:
    if finding.series.kind not in ("kernel", "copy") or finding.singled_out:
        return True
    if finding.series.kind == "kernel" and gained and not finding.over:
        return False
    if finding.doubt is Doubt.UNLIKE and finding.series.before:
        return finding.series.before.round_ns > total.limit_ns
    # If every doubt counted, no test of many kernels would ever be cleared.
    return finding.over or finding.unexplored_ns > MATERIAL * total.limit_ns


def _new_copy(series: Series, total: Finding, processes: int) -> Objection | None:
    """Copies are no part of the total, so one in a new direction is held to the total's threshold by itself."""
    after = series.after
    if series.kind != "copy" or series.before or not after:
        return None
    if len(after.processes) < processes or after.round_ns <= total.limit_ns:
        return None
    return Objection(
        Verdict.REGRESSED,
        f"There are new {series.name} copies. They take {format_ns(after.round_ns)} a round, and the threshold "
        f"allows this test {format_ns(total.limit_ns)}.",
    )


def _doubts(doubtful: Sequence[Finding], every: Sequence[Series]) -> list[Objection]:
    """A few get a sentence: those that look slower first, the total before its kernels, and the surest first."""
    objections = []
    said: set[object] = set()
    for each in sorted(doubtful, key=lambda f: (not f.over, f.series.kind != "total", -(f.series.interval or (0,))[0])):
        # The only kernel of a test would say the same as the total.
        key = each.series.statistic, each.series.interval
        reason, advice = wording.doubt(each, every) if key not in said and len(said) < _MOST_DOUBTS else ("", "")
        objections.append(Objection(Verdict.INCONCLUSIVE, reason, advice, each.over, each.open))
        said.add(key)
    return objections
