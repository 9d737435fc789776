"""From the findings on a test's series, and its budgets and other limits, to the verdict on the test."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...model.run import IMPORTED, Entry
from ...model.units import format_ns
from ..bottleneck import classify
from . import budgets, diagnosis, environment, figures, wording
from .budgets import Objection
from .context import weigh_together
from .series import Finding
from .values import Result, Series, Settings, Verdict

RANK = {verdict: rank for rank, verdict in enumerate(Verdict)}
#: A test that got this many times faster has more likely stopped doing its work.
_IMPLAUSIBLE_GAIN = 50


class Common(NamedTuple):
    """What holds for all the tests of a comparison."""

    settings: Settings
    backend: str
    #: That of both runs, or empty.
    architecture: str
    #: The baseline would hold copies, had there been any. A trace may have been recorded without them.
    copies_known: bool


def judge_test(test_id: str, old: Entry, new: Entry, findings: Sequence[Finding], common: Common) -> Result:
    """`old` is empty for a test with no baseline, which is held to its limits alone.

    The result's `undecided` only says that more processes could change the verdict. The caller applies the schedule.
    """
    settings, backend, architecture, copies_known = common
    series, verdict = [finding.series for finding in findings], Verdict.NEW
    objections: list[Objection] = []
    if same_processes(old, new):
        # The very same samples are one measurement, so their noise is beside the point.
        verdict = Verdict.UNCHANGED
        series = [replace(each, verdict=verdict, interval=(0.0, 0.0)) for each in series]
    elif old.processes:
        series, objections = weigh_together(old, new, findings, copies_known)
        verdict = Verdict.IMPROVED if any(_gains(series)) else Verdict.UNCHANGED
        objections += _implausible(series[0]) if backend != IMPORTED else ()
    speedup = figures.speedup(old, new)
    objections = [*budgets.objections(old, new, speedup, settings, backend), *objections]
    objections.sort(key=lambda objection: RANK[objection.verdict])
    verdict = min([verdict, *(objection.verdict for objection in objections)], key=RANK.__getitem__)
    deciding = [objection for objection in objections if objection.verdict is verdict]

    whole = {each.kind: each for each in series if each.kind in ("total", "busy", "host")}
    total = whole["total"]
    if verdict in (Verdict.UNCHANGED, Verdict.IMPROVED) and (gaps := wording.left_to_the_total(series)):
        total = replace(total, notes=(*total.notes, gaps))
    parts = sorted((_diagnosed(each, architecture) for each in series if each.kind not in whole), key=_worst_first)
    copies = tuple(each for each in parts if each.kind == "copy")
    rates = figures.throughput(old, new, whole.get("busy", total))
    advice = [objection.advice for objection in deciding]
    if verdict is Verdict.REGRESSED:
        advice.append(environment.other_card(old, new))
    return Result(
        id=test_id,
        verdict=verdict,
        total=total,
        busy=whole.get("busy"),
        host=whole.get("host"),
        kernels=tuple(each for each in parts if each.kind == "kernel"),
        copies=copies,
        reasons=_distinct(objection.reason for objection in objections),
        causes=diagnosis.entry_causes(old, new, series) if old.processes else (),
        notes=(*new.warnings, *wording.assumption(findings[0]), *figures.ungated_changes(old, new, settings)),
        advice=_distinct([*advice, wording.unjudged_tails(total)]),
        environment=environment.differences(old, new) if old.processes else {},
        figures=figures.figures(old, new, rates, copies),
        throughput=rates,
        speedup=speedup,
        case=new.case,
        location=new.location,
        fixed_limit=bool(deciding) and all(objection.fixed for objection in deciding),
        looks_slower=verdict is Verdict.INCONCLUSIVE and any(objection.looks_slower for objection in deciding),
        # One sure reason to fail is enough, but every doubt must be settled before a pass.
        undecided=(all if verdict is Verdict.REGRESSED else any)(objection.open for objection in deciding),
    )


def same_processes(old: Entry, new: Entry) -> bool:
    if {p.total.ns.tobytes() for p in old.processes} != {p.total.ns.tobytes() for p in new.processes}:
        return False
    return all(each in old.processes for each in new.processes) and all(each in new.processes for each in old.processes)


def _gains(series: Sequence[Series]) -> Iterator[bool]:
    """A faster kernel improves its test unless its work may only have moved, to more launches or to another kernel."""
    moved = any(each.verdict is Verdict.NEW for each in series)
    # Kernels that no longer overlap get shorter, though the work ends no sooner.
    if any(each.kind == "busy" and (each.change or 0) >= 0 for each in series):
        return
    for each in series:
        if each.verdict is Verdict.IMPROVED and each.before and each.after:
            saved = each.after.round_ns * (1 + each.threshold) < each.before.round_ns
            yield each.kind not in ("kernel", "copy") or (saved and not moved)


def _implausible(total: Series) -> list[Objection]:
    before, after = total.before, total.after
    if not before or not after or after.p50_ns * _IMPLAUSIBLE_GAIN > before.p50_ns:
        return []
    reason = (
        f"A round took {format_ns(before.p50_ns)} and now takes {format_ns(after.p50_ns)}, so most of its work may no "
        "longer be done or seen. If a result is cached after the first call, clear it before each round with "
        "gpu_profile.measure(function, setup=reset). If the gain is real, record it with --rocprof-update."
    )
    return [Objection(Verdict.ERROR, reason)]


def _diagnosed(series: Series, architecture: str) -> Series:
    causes = (
        diagnosis.series_causes(series.before, series.after, architecture) if series.before and series.after else ()
    )
    side = series.after or series.before
    bound = classify(side.counters) if side and side.counters else ""
    return replace(series, causes=causes, bound=bound) if causes or bound else series


def _worst_first(series: Series) -> tuple[int, float]:
    """Regressions by the time that they cost, and the others by the time that they take."""
    before_ns = series.before.round_ns if series.before else 0.0
    after_ns = series.after.round_ns if series.after else 0.0
    weight = after_ns - before_ns if series.verdict is Verdict.REGRESSED else max(before_ns, after_ns)
    return RANK[series.verdict], -weight


def _distinct(sentences: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, sentences)))
