"""Follows the gate's schedule over processes that were measured beforehand."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..model.identity import match_entries
from ..model.run import Run, collector_paused
from .comparison.runs import judge_tests, still_to_record
from .comparison.series import Rivals
from .comparison.values import Result, Settings


def replay_recording(supply: Run, settings: Settings) -> Run:
    """The baseline that would be recorded, if each test's processes came in the order of `supply`."""
    counts, wanted = dict.fromkeys(supply.tests, 0), list(supply.tests)
    while wanted := _advance(counts, wanted, supply):
        wanted = still_to_record(_first(supply, {key: counts[key] for key in wanted}), settings)
    return _first(supply, counts)


@collector_paused()
def replay_gating(baseline: Run, supply: Run, settings: Settings) -> dict[str, Result]:
    """Each test's final result. A test whose supply runs out keeps the result that it has by then."""
    counts, wanted = dict.fromkeys(supply.tests, 0), list(supply.tests)
    results: dict[str, Result] = {}
    rivals, matched = Rivals(baseline), match_entries(baseline, supply)
    while wanted := _advance(counts, wanted, supply):
        # A verdict depends on no other test of the run, so those that are settled can be left out.
        due = {
            key: n
            for key in wanted
            if settings.plan.looks_at(n := counts[key]) or n == len(supply.tests[key].processes)
        }
        results |= {each.id: each for each in judge_tests(baseline, _first(supply, due), matched, settings, rivals)}
        wanted = [key for key in wanted if key not in due or results[key].undecided]
    return results


def _advance(counts: dict[str, int], wanted: Sequence[str], supply: Run) -> list[str]:
    """Give one more process to each wanted test that has one left, and return those."""
    given = [key for key in wanted if counts[key] < len(supply.tests[key].processes)]
    counts.update({key: counts[key] + 1 for key in given})
    return given


def _first(supply: Run, counts: Mapping[str, int]) -> Run:
    tests = {key: replace(supply.tests[key], processes=supply.tests[key].processes[:n]) for key, n in counts.items()}
    return replace(supply, tests=tests)
