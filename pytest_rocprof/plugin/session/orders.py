"""Turns a session's verdicts into the orders that `Enforcer` carries out, test by test."""

from __future__ import annotations

from collections import defaultdict

from ...analysis.comparison.values import Comparison, Result, Verdict
from ...reports import junit
from ...reports.terminal import failure_message
from .enforcer import Notice, Orders
from .measurement import Measurement

_MOST_MESSAGES = 10
_NOT_TAKEN = (
    "the session seemed to have only gpu_code tests. Run it without xdist, add `and not gpu_profile` to -m, "
    "or mention gpu_profile in the test's file."
)


def orders_of(measurement: Measurement) -> Orders:
    builder, comparison = measurement.builder, measurement.with_commands(measurement.comparison)
    results: dict[str, dict[str, Result]] = defaultdict(dict)
    for entry_id, test_id in builder.owners().items():
        if entry_id in comparison.tests:
            results[test_id][entry_id.removeprefix(test_id).removeprefix("::")] = comparison.tests[entry_id]

    def fails(result: Result) -> bool:
        return result.verdict is Verdict.ERROR or (comparison.fails(result) and not measurement.choices.update_mode)

    def notice(test_id: str) -> Notice:
        mine = results[test_id]
        backend = measurement.run.backend
        return Notice(
            failure=_failure([(name, result) for name, result in mine.items() if fails(result)], comparison),
            fatal=test_id in builder.failures and builder.failures[test_id].fatal,
            regions=list(mine) if test_id in builder.regions else None,
            inputs=builder.specs[test_id].inputs,
            properties=[pair for name, r in mine.items() for pair in junit.properties(r, backend=backend, region=name)],
        )

    error = measurement.error if measurement.taken else _NOT_TAKEN
    return Orders(
        notices={} if error else {test_id: notice(test_id) for test_id in (*builder.regions, *builder.failures)},
        error=error and f"not measured: {error}",
        stop=measurement.no_backend,
        warn_only=measurement.choices.warn_only,
    )


def _failure(results: list[tuple[str, Result]], comparison: Comparison) -> str:
    """One message for all the failing cases and regions of a test."""
    messages = [failure_message(result, comparison, region=name) for name, result in results[:_MOST_MESSAGES]]
    if len(results) > _MOST_MESSAGES:
        messages.append(f"And {len(results) - _MOST_MESSAGES:,} more; --rocprof-report=report.html lists them all.")
    return "\n\n".join(messages)
