"""Turns a run with no baseline into a `Comparison`, which is what the reports render."""

from __future__ import annotations

from dataclasses import replace

from ...analysis.comparison.runs import check_budgets
from ...analysis.comparison.values import Comparison, Series, Settings
from ...model.run import Run


def profile(run: Run) -> Comparison:
    """The tests in the run's order, each with its kernels ordered by their time per round."""
    judged = check_budgets(run, Settings())
    results = (judged.tests[test_id] for test_id in run.tests)
    tests = {r.id: replace(r, kernels=tuple(sorted(r.kernels, key=round_ns, reverse=True))) for r in results}
    return replace(judged, tests=tests)


def round_ns(series: Series) -> float:
    return series.after.round_ns if series.after else 0.0
