"""Profilers write one run in several formats side by side. Each run must count once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from pathlib import Path

from ..model.trace import Trace


def without_duplicates(traces: Sequence[Trace]) -> list[Trace]:
    """Of traces with the same dispatches, keep the one that knows most. Statistics yield to a trace beside them."""
    if len(traces) < 2:
        return list(traces)
    timed = {Path(trace.source).parent for trace in traces if trace.dispatches.start_ns is not None}
    kept: dict[Hashable, Trace] = {}
    for trace in traces:
        if not (trace.totals and Path(trace.source).parent in timed):
            key = _fingerprint(trace)
            if key in kept and _other_counters(kept[key], trace):
                key = key, frozenset(trace.dispatches.counters)
            kept[key] = max(kept.get(key, trace), trace, key=_detail)
    return list(kept.values())


def _fingerprint(trace: Trace) -> Hashable:
    table = trace.dispatches
    if table.start_ns is not None and table.end_ns is not None and len(table):
        return (
            len(table),
            int(table.start_ns.min()),
            int(table.end_ns.max()),
            int((table.end_ns - table.start_ns).sum()),
        )
    if table.counters:
        return Path(trace.source).with_suffix(""), trace.pid, len(table), frozenset(table.counters)
    return id(trace)


def _other_counters(first: Trace, second: Trace) -> bool:
    """rocprofiler-compute gives each of its passes the same timestamps."""
    ours, theirs = first.dispatches.counters.keys(), second.dispatches.counters.keys()
    return bool(ours and theirs and ours != theirs)


def _detail(trace: Trace) -> tuple[int, ...]:
    table = trace.dispatches
    registers = any(resources.vgpr is not None for resources in table.resources)
    return len(table.counters), len(trace.ranges), registers, len(trace.devices), len(trace.copies), len(trace.calls)
