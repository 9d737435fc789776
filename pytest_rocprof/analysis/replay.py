"""Plays the sequential gate over processes that were measured beforehand."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..model.run import Run
from .comparison.runs import compare_runs
from .comparison.values import Comparison, Settings, Verdict
from .verdict.looks import looks


def replay(baseline: Run, current: Run, settings: Settings, processes: int) -> Iterator[Comparison]:
    """The comparison after each look. As in the plugin, a test that was cleared gets no further process."""
    settings = replace(settings, min_processes=2)
    seen = dict(current.tests)
    undecided = list(current.tests)
    for count in looks(processes):
        for test_id in undecided:
            seen[test_id] = replace(current.tests[test_id], processes=current.tests[test_id].processes[:count])
        comparison = compare_runs(baseline, replace(current, tests=dict(seen)), settings)
        yield comparison
        undecided = [test_id for test_id in undecided if comparison.tests[test_id].verdict is not Verdict.UNCHANGED]
        if not undecided:
            return
