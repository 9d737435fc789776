"""Profilers write one run in several formats side by side. Each run must count once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

from ..model.jobs import devices_of
from ..model.trace import Trace


def without_duplicates(traces: Sequence[Trace]) -> list[Trace]:
    """Of traces with the same dispatches, keep the one that knows most. Statistics yield to a trace beside them."""
    if len(traces) < 2:
        return list(traces)
    timed = {Path(trace.source).parent for trace in traces if trace.dispatches.start_ns is not None}
    kept: list[Trace] = []
    alike: dict[Hashable, list[int]] = defaultdict(list)
    for trace in traces:
        if trace.totals and Path(trace.source).parent in timed:
            continue
        positions = alike[_fingerprint(trace)]
        twin = next((position for position in positions if not _differ(kept[position], trace)), None)
        if twin is None:
            positions.append(len(kept))
            kept.append(trace)
        else:
            kept[twin] = max(kept[twin], trace, key=_detail)
    return kept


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


def _differ(first: Trace, second: Trace) -> bool:
    """For traces with equal times. Formats number processes and GPUs in their own ways, so those count within one."""
    ours, theirs = first.dispatches.counters.keys(), second.dispatches.counters.keys()
    if ours and theirs and ours != theirs:
        # rocprofiler-compute gives each of its passes the same timestamps.
        return True
    same_format = Path(first.source).suffix == Path(second.source).suffix
    other_pid = None not in (first.pid, second.pid) and first.pid != second.pid
    return same_format and (other_pid or devices_of(first) != devices_of(second))


def _detail(trace: Trace) -> tuple[int, ...]:
    table = trace.dispatches
    registers = any(resources.vgpr is not None for resources in table.resources)
    counts = len(table.counters), len(table.dimensions), len(trace.ranges)
    return *counts, registers, len(trace.devices), len(trace.copies), len(trace.calls)
