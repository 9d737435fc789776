"""A run with no baseline, in the shape that the reports render."""

from __future__ import annotations

from dataclasses import replace

from ..analysis.compare import compare_runs
from ..analysis.comparison import Comparison, Result, Series, Settings, Verdict
from ..model.run import Run


def profile(run: Run) -> Comparison:
    """Every measured test is `new`, and lists its kernels by the time they take per round."""
    judged = compare_runs(Run({}, run.backend, run.device), replace(run, complete=False), Settings())
    tests = {test_id: _described(judged.tests[test_id], run) for test_id in run.tests if test_id in judged.tests}
    return replace(judged, tests=tests, errors=(), notes=run.warnings)


def round_ns(series: Series) -> float:
    """The time that a series typically takes in one round."""
    return series.after.p50_ns * series.after.launches if series.after else 0.0


def _described(result: Result, run: Run) -> Result:
    return replace(
        result,
        kernels=tuple(sorted(result.kernels, key=round_ns, reverse=True)),
        reasons=() if result.verdict is Verdict.NEW else result.reasons,
        notes=run.tests[result.id].warnings,
    )
