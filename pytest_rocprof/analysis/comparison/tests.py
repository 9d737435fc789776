"""From the findings on a test's series, its budgets and its counter limits to the verdict on the test."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...model.run import Entry
from ..bottleneck import classify
from . import diagnosis, environment, explain
from .budgets import Breach, broken_budgets, broken_counter_limits
from .context import weigh_together
from .figures import figures
from .rule import Finding
from .values import Result, Series, Settings, Verdict

RANK = {verdict: rank for rank, verdict in enumerate(Verdict)}


def judge_new(test_id: str, new: Entry, findings: Sequence[Finding], settings: Settings) -> Result:
    """A test with no baseline is held to its limits alone."""
    return _result(test_id, Entry(), new, [finding.series for finding in findings], Verdict.NEW, [], settings)


def judge_test(
    test_id: str, old: Entry, new: Entry, findings: Sequence[Finding], settings: Settings, copies_known: bool
) -> Result:
    """`findings` starts with the total. `copies_known` says that the baseline would hold copies, had there been any."""
    series, breaches = weigh_together(old, new, findings, settings, copies_known)
    result = _result(test_id, old, new, series, _overall(series), breaches, settings)
    return replace(
        result,
        causes=diagnosis.entry_causes(old, new, series),
        notes=(*result.notes, *explain.assumption(findings[0])),
        environment=environment.differences(old, new),
    )


def _overall(series: Sequence[Series]) -> Verdict:
    if any(each.verdict is Verdict.REGRESSED for each in series):
        return Verdict.REGRESSED
    return Verdict.IMPROVED if any(_gains(series)) else Verdict.UNCHANGED


def _gains(series: Sequence[Series]) -> Iterator[bool]:
    """A faster kernel improves its test unless its work may only have moved, to more launches or to another kernel."""
    moved = any(each.verdict is Verdict.NEW for each in series)
    for each in series:
        if each.verdict is Verdict.IMPROVED and each.before and each.after:
            saved = each.after.round_ns * (1 + each.threshold) < each.before.round_ns
            yield each.kind == "total" or (saved and not moved)


def _result(
    test_id: str,
    old: Entry,
    new: Entry,
    series: Sequence[Series],
    verdict: Verdict,
    breaches: Sequence[Breach],
    settings: Settings,
) -> Result:
    breaches = [*broken_budgets(new, settings), *broken_counter_limits(old, new), *breaches]
    breaches.sort(key=lambda breach: RANK[breach.verdict])
    verdict = min([verdict, *(breach.verdict for breach in breaches)], key=RANK.__getitem__)
    gaps = explain.left_to_the_total(series) if verdict in (Verdict.UNCHANGED, Verdict.IMPROVED) else ()
    total = replace(series[0], notes=(*series[0].notes, *gaps, *explain.unjudged_tails(series)))
    others = sorted(map(_diagnosed, series[1:]), key=_worst_first)
    copies = tuple(each for each in others if each.kind == "copy")
    return Result(
        id=test_id,
        verdict=verdict,
        total=total,
        kernels=tuple(each for each in others if each.kind == "kernel"),
        copies=copies,
        reasons=tuple(dict.fromkeys(breach.reason for breach in breaches)),
        notes=new.warnings,
        figures=figures(old, new, total, copies),
        location=new.location,
    )


def _diagnosed(series: Series) -> Series:
    causes = diagnosis.series_causes(series.before, series.after) if series.before and series.after else ()
    side = series.after or series.before
    bound = classify(side.counters) if side and side.counters else ""
    return replace(series, causes=causes, bound=bound) if causes or bound else series


def _worst_first(series: Series) -> tuple[int, float]:
    """Regressions by the time that they cost, and the others by the time that they take."""
    before_ns = series.before.round_ns if series.before else 0.0
    after_ns = series.after.round_ns if series.after else 0.0
    weight = after_ns - before_ns if series.verdict is Verdict.REGRESSED else max(before_ns, after_ns)
    return RANK[series.verdict], -weight
