"""Measures in one fresh process after another, for as long as the schedule asks for more."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import count
from typing import Literal, Protocol

from ..analysis.comparison.runs import still_to_record, worst_first
from ..analysis.comparison.values import Comparison, Result, Verdict
from ..model.run import Run
from ..model.units import plural
from .collect.entries import Outcome
from .collect.run_builder import RunBuilder

#: Which tests must have enough processes to serve as a baseline: none, those that a user might accept, or all.
Keep = Literal["nothing", "changes", "all"]

_ACCEPTABLE = (Verdict.REGRESSED, Verdict.IMPROVED, Verdict.NEW)
_CUT_SHORT = "--rocprof-time-budget was spent before this test had all its processes."


class Sampler(Protocol):
    """A thing to measure: a suite, a suite beside another commit's, or a program."""

    @property
    def builder(self) -> RunBuilder: ...

    def sample(self, tests: Collection[str] | None, step: str) -> None:
        """Measure these tests or entries, or all, in one more fresh process. `step` is for the progress line."""

    def run(self) -> Run:
        """All that has been measured so far."""

    def out_of_time(self) -> bool: ...


def measure(sampler: Sampler, judge: Callable[[Run], Comparison], *, keep: Keep = "nothing") -> Comparison:
    wanted: list[str] | None = None
    for number in count(1):
        sampler.sample(wanted, f"process {number}")
        comparison = judge(run := sampler.run())
        wanted = _wanted(comparison, run, keep)
        if not wanted or sampler.out_of_time():
            break
    if not wanted:
        return comparison
    if keep == "all":
        _fail_the_short(sampler.builder, comparison.settings.plan.usual)
        comparison = judge(sampler.run())
    return _cut_short(comparison)


def with_results(comparison: Comparison, results: Iterable[Result]) -> Comparison:
    return replace(comparison, tests={result.id: result for result in sorted(results, key=worst_first)})


def _wanted(comparison: Comparison, run: Run, keep: Keep) -> list[str]:
    results = comparison.tests
    kept = still_to_record(run, comparison.settings) if keep != "nothing" else []
    if keep == "changes":
        kept = [key for key in kept if results[key].verdict in _ACCEPTABLE or comparison.fails(results[key])]
    # After an error in the comparison as a whole, no verdict can make it pass, but a stored run must still be whole.
    undecided = [key for key, result in results.items() if result.undecided and not comparison.errors]
    return sorted({*kept, *undecided})


def _fail_the_short(builder: RunBuilder, processes: int) -> None:
    for test_id, regions in list(builder.regions.items()):
        if min(len(entry.processes) for entry in regions.values()) < processes:
            builder.fail(test_id, Outcome(error=f"{_CUT_SHORT} Raise it, or split the suite."))


def _cut_short(comparison: Comparison) -> Comparison:
    """A suspect that was not settled in time neither fails nor passes: the comparison is an error."""
    results, suspects = [], 0
    for result in comparison.tests.values():
        if result.undecided and (result.looks_slower or result.verdict is Verdict.REGRESSED):
            result, suspects = replace(result, verdict=Verdict.INCONCLUSIVE, looks_slower=True), suspects + 1
        cut = result.undecided and result.verdict in (Verdict.INCONCLUSIVE, Verdict.IMPROVED)
        results.append(replace(result, reasons=(_CUT_SHORT, *result.reasons)) if cut else result)
    error = (
        f"--rocprof-time-budget was spent while {plural(suspects, 'test')} still looked slower, so the gate cannot "
        "pass. Raise it, or split the suite."
    )
    return replace(with_results(comparison, results), errors=(*comparison.errors, *[error] * bool(suspects)))
