"""Measures in fresh processes until each test is cleared, or has had them all."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Protocol

from ..analysis.comparison.values import Comparison, Result, Verdict
from ..analysis.verdict.looks import looks
from ..model.run import Run
from .collect.tally import Outcome, Tally

DEFAULT_PROCESSES = 5

Judge = Callable[[Run], Comparison]

_OPEN = (Verdict.REGRESSED, Verdict.INCONCLUSIVE, Verdict.IMPROVED)
_CUT_SHORT = "--rocprof-time-budget was spent before this test had all its processes."


class Sampler(Protocol):
    """A thing to measure: a suite, a suite beside another commit's, or a program."""

    @property
    def tally(self) -> Tally: ...

    def sample(self, tests: Collection[str] | None, step: str) -> None:
        """Measure these tests, or all, in one more fresh process. `step` is for the progress line."""

    def run(self) -> Run:
        """All that has been measured so far."""

    def out_of_time(self) -> bool: ...


def measure(
    sampler: Sampler, judge: Judge, processes: int, *, in_full: bool = False, first_look: int = 1
) -> Comparison:
    """`in_full` gives every test all its processes, as a run that is stored must have them."""
    schedule = sorted({max(look, processes if in_full else first_look) for look in looks(processes)})
    cleared: dict[str, Result] = {}
    wanted: set[str] | None = None
    done = 0
    for look in schedule:
        while done < look and not (done and sampler.out_of_time()):
            done += 1
            most = processes if in_full and done <= processes else f"at most {schedule[-1]}"
            sampler.sample(wanted, f"process {done} of {most}")
        if in_full and sampler.out_of_time():
            _fail_the_short(sampler.tally, processes)
        comparison = judge(sampler.run())
        results = _keeping(cleared, comparison)
        cleared = {entry_id: result for entry_id, result in results.items() if result.verdict is Verdict.UNCHANGED}
        owners = sampler.tally.owners()
        wanted = {owners[entry_id] for entry_id, result in results.items() if result.verdict in _OPEN}
        if not wanted or comparison.errors:
            break
        if sampler.out_of_time() and look != schedule[-1]:
            results = {key: _cut_short(result) for key, result in results.items()}
            break
    return with_results(comparison, results)


def with_results(comparison: Comparison, results: dict[str, Result]) -> Comparison:
    order = list(Verdict)
    return replace(comparison, tests=dict(sorted(results.items(), key=lambda item: order.index(item[1].verdict))))


def _fail_the_short(tally: Tally, processes: int) -> None:
    for test_id, regions in list(tally.regions.items()):
        if max(len(entry.processes) for entry in regions.values()) < processes:
            tally.fail(test_id, Outcome(error=f"{_CUT_SHORT} Raise it, or split the suite."))


def _keeping(cleared: dict[str, Result], comparison: Comparison) -> dict[str, Result]:
    """A test that was cleared stays so: it is not measured again, so a later look knows no more about it."""
    return {
        entry_id: result if result.verdict is Verdict.ERROR else cleared.get(entry_id, result)
        for entry_id, result in comparison.tests.items()
    }


def _cut_short(result: Result) -> Result:
    return replace(result, reasons=(_CUT_SHORT, *result.reasons)) if result.verdict in _OPEN else result
