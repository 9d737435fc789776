"""Judges a run against a baseline."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from ...model.identity import device_caveats, match_entries
from ...model.run import IMPORTED, Entry, Run, collector_paused
from . import coverage
from .pairing import pair_series
from .rule import judge_series
from .tests import RANK, judge_new, judge_test
from .values import Comparison, Result, Settings, Verdict


@collector_paused()
def compare_runs(baseline: Run, current: Run, settings: Settings) -> Comparison:
    caveats = device_caveats(baseline, current, allow_other_device=settings.allow_other_device)
    usable = replace(baseline, tests={test_id: entry for test_id, entry in baseline.tests.items() if entry.timed})
    matched = match_entries(usable, current)
    results = list(_judge(usable, current, matched, settings))
    absent = "" if settings.one_shard else coverage.absent_shards(current)
    errors = list(filter(None, [absent, coverage.idle_shard(usable, current), coverage.mixed_commits(current)]))
    notes = list(current.warnings)
    if settings.strict:
        skipped = coverage.skipped(usable, current, matched)
        results += [Result(test_id, Verdict.MISSING, reasons=(why,)) for test_id, why in skipped.items()]
    if current.complete and not absent and not settings.one_shard:
        for test_id in coverage.unclaimed(usable, current, matched):
            if test_id in current.tests:
                notes.append(f"The parameter values that the baseline holds as {test_id} are no longer tested.")
            else:
                reason = "It is in the baseline but was not measured. If it was removed, use --rocprof-prune."
                results.append(Result(test_id, Verdict.MISSING, reasons=(reason,)))
    # Tests that could not be measured are errors of their own, and say why.
    if not matched and all(entry.timed for entry in current.tests.values()):
        nothing_selected = not (current.complete or current.tests or coverage.ungated_tests(usable, current))
        (notes if nothing_selected or settings.one_shard else errors).append(coverage.nothing_compared(usable, current))
    comparison = _comparison(results, usable, current, settings, errors, notes)
    return replace(comparison, caveats=(*caveats, *comparison.caveats))


def check_budgets(run: Run, settings: Settings) -> Comparison:
    """Judge a run with no baseline. A test that keeps its budgets is `unchanged`, and one with none is `new`."""
    settings = replace(settings, strict=False)
    results = [
        replace(result, verdict=Verdict.UNCHANGED)
        if result.verdict is Verdict.NEW and run.tests[result.id].criteria.budgets
        else result
        for result in _judge(Run({}), run, {}, settings)
    ]
    return _comparison(results, Run({}), run, settings, (), run.warnings)


def unchanged_tests(baseline: Run, current: Run, settings: Settings) -> set[str]:
    """The tests that are `unchanged` and launch the same kernels and copies, so that their entries can be kept."""
    return {
        result.id
        for result in compare_runs(baseline, current, replace(settings, min_processes=1)).tests.values()
        if result.verdict is Verdict.UNCHANGED
        and all(series.before and series.after for series in (*result.kernels, *result.copies))
    }


def _judge(baseline: Run, current: Run, matched: Mapping[str, str], settings: Settings) -> Iterator[Result]:
    entries = {}
    for test_id, new in current.tests.items():
        old = baseline.tests[matched[test_id]] if test_id in matched else Entry()
        if problem := _untimed(new) if not new.timed else _unlike(old, new):
            yield Result(test_id, Verdict.ERROR, reasons=(problem,), notes=new.warnings, location=new.location)
        else:
            entries[test_id] = old, new
    # A trace file may have been recorded without its copies.
    copies_known = baseline.backend != IMPORTED or any(p.copies for e in baseline.tests.values() for p in e.processes)
    suite = judge_series([pair_series(old, new, settings) for old, new in entries.values()], settings)
    for (test_id, (old, new)), findings in zip(entries.items(), suite, strict=True):
        if test_id in matched:
            result = judge_test(test_id, old, new, findings, settings, copies_known)
            yield result if matched[test_id] == test_id else replace(result, baseline_id=matched[test_id])
        else:
            result = judge_new(test_id, new, findings, settings)
            note = "The baseline's entry with this id had other parameter values, so it was not used."
            yield replace(result, notes=(*result.notes, note)) if test_id in baseline.tests else result


def _unlike(old: Entry, new: Entry) -> str:
    if not old.timed or old.cold_cache == new.cold_cache:
        return ""
    return (
        f"Only {'the baseline' if old.cold_cache else 'this run'} had cold caches, so their times say nothing about "
        "each other. Use --rocprof-cold-cache or cold_cache= on both sides or on neither, or record it again."
    )


def _untimed(entry: Entry) -> str:
    if entry.error:
        return entry.error
    if entry.counters:
        return "It has counters but no durations, as a counter pass serialises kernels. Merge it with a timing run."
    return "No kernel was timed. Check that the test launches one, and that kernels= and exclude= keep it."


def _comparison(
    results: Iterable[Result], baseline: Run, run: Run, settings: Settings, errors: Iterable[str], notes: Iterable[str]
) -> Comparison:
    tests = {result.id: result for result in sorted(results, key=_worst_first)}
    ungated = coverage.ungated_tests(baseline, run)
    commits = baseline.commit, run.commit
    return Comparison(tests, settings, run.backend, run.device, tuple(errors), tuple(notes), ungated, commits=commits)


def _worst_first(result: Result) -> tuple[int, float, str]:
    series = filter(None, (result.total, *result.kernels, *result.copies))
    worst = max((each.change or 0 for each in series if each.verdict is Verdict.REGRESSED), default=0)
    return RANK[result.verdict], -worst, result.id
