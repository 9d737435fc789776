"""When a trace was recorded, and which traces were recorded together, as the ranks of one job are."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .trace import Trace, Window


def lifetime(trace: Trace) -> Window | None:
    """From the first record to the last; None where nothing is timed. A start of 0 was never taken."""
    windows = []
    for table in (trace.dispatches, trace.copies, trace.allocations, trace.calls, trace.ranges):
        if table.start_ns is not None and table.end_ns is not None and len(table):
            taken = table.start_ns[table.start_ns > 0]
            windows.append(Window(int(taken.min()) if len(taken) else 0, int(table.end_ns.max())))
    return Window(min(w.start_ns for w in windows), max(w.end_ns for w in windows)) if windows else None


def origin_ns(trace: Trace) -> int:
    """The start of the first kernel, or of the first record where there is no kernel."""
    life = lifetime(Trace(trace.dispatches)) or lifetime(trace)
    return life.start_ns if life else 0


def job_numbers(traces: Sequence[Trace]) -> list[int]:
    """A number for each trace, shared by those whose lifetimes overlap. A counter pass is always on its own."""
    numbers = list(range(len(traces)))
    lives = [(life, n) for n, trace in enumerate(traces) if not trace.serialised and (life := lifetime(trace))]
    job, reach = 0, -math.inf
    for life, position in sorted(lives):
        job = job if life.start_ns < reach else position
        numbers[position], reach = job, max(reach, life.end_ns)
    return numbers
