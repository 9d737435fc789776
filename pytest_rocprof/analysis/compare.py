"""Judges a run against a baseline."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from ..model.collector import collector_paused
from ..model.identity import require_same_kind
from ..model.run import IMPORTED, Entry, Run
from ..model.units import plural
from .comparison import Comparison, Result, Settings, Verdict
from .matching import match_entries
from .pairing import pair_series
from .result import RANK, judge_new, judge_test
from .rule import judge_series


@collector_paused()
def compare_runs(baseline: Run, current: Run, settings: Settings) -> Comparison:
    require_same_kind(baseline, current, "compare")
    usable = replace(baseline, tests={test_id: entry for test_id, entry in baseline.tests.items() if _timed(entry)})
    matched = match_entries(usable, current)
    results = list(_judge(usable, current, matched, settings))
    absent = [] if settings.one_shard else sorted(set(range(1, current.shard_count + 1)) - current.shards)
    errors, notes = list(_absent_shards(absent, current)), list(current.warnings)
    if current.complete and not absent and not settings.one_shard:
        for test_id in _unclaimed(usable, current, matched):
            if test_id in current.tests:
                notes.append(f"The parameter values that the baseline holds as {test_id} are no longer tested.")
            else:
                reason = "It is in the baseline but was not measured. If it was removed, use --rocprof-prune."
                results.append(Result(test_id, Verdict.MISSING, reasons=(reason,)))
    # Tests that could not be measured are errors of their own, and say why.
    if not matched and all(map(_timed, current.tests.values())):
        nothing_selected = not (current.complete or current.tests or current.ungated)
        (notes if nothing_selected or settings.one_shard else errors).append(_nothing_compared(usable, current))
    return _comparison(results, current, settings, errors, notes)


@collector_paused()
def check_budgets(run: Run, settings: Settings) -> Comparison:
    """Judge a run with no baseline. A test that keeps its budgets is `unchanged`, and one with none is `new`."""
    settings = replace(settings, strict=False)
    results = [
        replace(result, verdict=Verdict.UNCHANGED)
        if result.verdict is Verdict.NEW and run.tests[result.id].criteria.budgets
        else result
        for result in _judge(Run({}), run, {}, settings)
    ]
    return _comparison(results, run, settings, (), run.warnings)


def _timed(entry: Entry) -> bool:
    return bool(entry.processes) and not entry.error


def _judge(baseline: Run, current: Run, matched: Mapping[str, str], settings: Settings) -> Iterator[Result]:
    entries = {}
    for test_id, new in current.tests.items():
        if _timed(new):
            entries[test_id] = baseline.tests[matched[test_id]] if test_id in matched else Entry(), new
        else:
            yield Result(test_id, Verdict.ERROR, reasons=(_untimed(new),), notes=new.warnings, location=new.location)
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


def _untimed(entry: Entry) -> str:
    if entry.error:
        return entry.error
    if entry.counters:
        return "It has counters but no durations, as a counter pass serialises kernels. Merge it with a timing run."
    return "No kernel was timed. Check that the test launches one, and that kernels= and exclude= keep it."


def _unclaimed(baseline: Run, current: Run, matched: Mapping[str, str]) -> Iterator[str]:
    """Baseline entries that nothing was compared with, unless their test was skipped or could not be measured."""
    excused = {*current.ungated, *(test_id for test_id, entry in current.tests.items() if not _timed(entry))}
    for test_id in sorted(baseline.tests.keys() - set(matched.values())):
        parts = test_id.split("::")
        if excused.isdisjoint("::".join(parts[:length]) for length in range(1, len(parts) + 1)):
            yield test_id


def _absent_shards(absent: list[int], current: Run) -> Iterator[str]:
    if absent:
        which = f"Shard {absent[0]}" if len(absent) == 1 else f"Shards {', '.join(map(str, absent))}"
        yield (
            f"{which} of {current.shard_count} {'is' if len(absent) == 1 else 'are'} absent, so some tests were not "
            "judged. Pass the saved run of every shard, empty ones too."
        )


def _nothing_compared(baseline: Run, current: Run) -> str:
    if not current.tests and current.ungated:
        test_id, why = next(iter(current.ungated.items()))
        return f"Nothing was compared: {plural(len(current.ungated), 'marked test')} gave no times ({test_id}: {why})."
    if not current.tests:
        return "Nothing was compared: no test marked gpu_profile was selected."
    if not baseline.tests:
        return "Nothing was compared: the baseline holds no timed test. Record one with --rocprof-update."
    return (
        f"Nothing was compared: no measured test is in the baseline. The run has {min(current.tests)!r}, for example, "
        f"and the baseline {min(baseline.tests)!r}. Check that it is the right baseline and that pytest's rootdir is "
        "the same, or record new tests with --rocprof-update."
    )


def _comparison(
    results: Iterable[Result], run: Run, settings: Settings, errors: Iterable[str], notes: Iterable[str]
) -> Comparison:
    tests = {result.id: result for result in sorted(results, key=_worst_first)}
    return Comparison(tests, settings, run.backend, run.device, tuple(errors), tuple(notes), run.ungated)


def _worst_first(result: Result) -> tuple[int, float, str]:
    series = filter(None, (result.total, *result.kernels, *result.copies))
    worst = max((each.change or 0 for each in series if each.verdict is Verdict.REGRESSED), default=0)
    return RANK[result.verdict], -worst, result.id
