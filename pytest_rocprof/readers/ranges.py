"""Which range a kernel or a copy belongs to.

The GPU runs behind the host, so a kernel often starts after the range that launched it has closed. It belongs to the
range that was open at its launch, where the trace tells when that was, and else to the one open at its start.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..model.trace import Ints, Spans, Trace
from .io.table import look_up


def call_times(calls: Spans, correlation: Ints | None, start_ns: Ints) -> Ints | None:
    """When the call (or range) with each correlation id began, else `start_ns`; None if no id is found."""
    if correlation is None or calls.correlation is None:
        return None
    known = calls.correlation > 0
    times = look_up(calls.correlation[known], calls.start_ns[known], correlation, -1)
    return np.where(times < 0, start_ns, times) if (times >= 0).any() else None


def launch_times(trace: Trace) -> Ints | None:
    """A time for each dispatch that lies within the range that launched it; None where the trace has no times."""
    table = trace.dispatches
    if table.start_ns is None:
        return None
    return _in_own_range(trace, table.correlation, table.start_ns if table.queued_ns is None else table.queued_ns)


def copy_times(trace: Trace, copies: Spans) -> Ints:
    """As `launch_times`, for copies or allocations."""
    called = call_times(trace.calls, copies.correlation, copies.start_ns)
    return _in_own_range(trace, copies.correlation, copies.start_ns if called is None else called)


def _in_own_range(trace: Trace, correlation: Ints | None, times: Ints) -> Ints:
    """Where it traces no HIP calls, rocprofv3 gives a kernel the id of the innermost open range."""
    opened = call_times(trace.ranges, correlation, times)
    return times if opened is None else np.minimum(opened, times)


def outermost(ranges: Spans, wanted: Callable[[str], bool] = lambda name: True) -> Ints:
    """The wanted ranges that lie within no other wanted one, in order of time. Marks (no length) are skipped."""
    chosen = np.array([wanted(name) for name in ranges.names], np.bool_)[ranges.name]
    rows = np.flatnonzero(chosen & (ranges.end_ns > ranges.start_ns))
    rows = rows[np.lexsort((-ranges.end_ns[rows], ranges.start_ns[rows]))]
    ends = ranges.end_ns[rows]
    outer = np.ones(len(rows), np.bool_)
    outer[1:] = ends[1:] > np.maximum.accumulate(ends)[:-1]
    return rows[outer]


def owners(ranges: Spans, outer: Ints, times: Ints) -> Ints:
    """For each time, the position in `outer` of the range that holds it, or -1."""
    if not len(outer):
        return np.full(len(times), -1)
    position = np.searchsorted(ranges.start_ns[outer], times, side="right") - 1
    return np.where(times <= ranges.end_ns[outer][position], position, -1)
