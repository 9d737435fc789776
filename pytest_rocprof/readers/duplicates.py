"""Profilers write one run in several formats side by side. Each run must count once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from ..model.lifetimes import devices_of, lifetime
from ..model.trace import Trace, Window


def without_duplicates(traces: Sequence[Trace]) -> list[Trace]:
    """Of traces with the same dispatches, keep the one that holds most. Drop statistics that lie beside a trace."""
    if len(traces) < 2:
        return list(traces)
    timed = {Path(trace.source).parent for trace in traces if trace.dispatches.start_ns is not None}
    _drop_repeated_statistics(traces)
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
            # One format may show a loss that the other has no ids to show.
            doubted = next((each for each in (kept[twin], trace) if each.error), None)
            kept[twin] = max(kept[twin], trace, key=_detail)
            if doubted and not kept[twin].error:
                kept[twin].error = doubted.error
                kept[twin].warnings.append(doubted.error)
    return _without_excerpts(kept)


def _drop_repeated_statistics(traces: Sequence[Trace]) -> None:
    """Totals of calls and copies would count twice if a trace in the same folder has the records themselves."""
    for kind in ("calls", "copies", "allocations"):
        tables = [(Path(trace.source).parent, getattr(trace, kind)) for trace in traces]
        recorded = {(folder, name) for folder, table in tables for name in table.names}
        for folder, table in tables:
            table.totals = [total for total in table.totals if (folder, total.name) not in recorded]


def _without_excerpts(traces: Sequence[Trace]) -> list[Trace]:
    """A file that was cut short or lost records, beside a whole one of another format, is not a second process."""
    folders: dict[Path, list[tuple[Trace, Window]]] = defaultdict(list)
    for trace in traces:
        if life := lifetime(Trace(trace.dispatches)):
            folders[Path(trace.source).parent].append((trace, life))
    excerpts = set()
    for found in folders.values():
        found.sort(key=lambda pair: -len(pair[0].dispatches))
        for position, (part, life) in enumerate(found):
            around = (t for t, other in found[:position] if other.start_ns <= life.start_ns <= other.end_ns)
            if whole := next((trace for trace in around if _is_excerpt(part, trace)), None):
                excerpts.add(part)
                whole.warnings.append(
                    f"{Path(part.source).name} is left out: it has only {len(part.dispatches):,} of the "
                    f"{len(whole.dispatches):,} dispatches in {Path(whole.source).name}."
                )
    return [trace for trace in traces if trace not in excerpts]


def _is_excerpt(part: Trace, whole: Trace) -> bool:
    few, many = part.dispatches, whole.dispatches
    if _same_format(part, whole) or len(few) >= len(many) or few.counters.keys() - many.counters.keys():
        return False
    assert few.start_ns is not None
    assert few.end_ns is not None
    assert many.start_ns is not None
    assert many.end_ns is not None
    if few.start_ns[0] not in many.start_ns:  # Far quicker than the whole test, and nearly always enough.
        return False
    return bool(np.isin(few.start_ns, many.start_ns).all() and np.isin(few.end_ns, many.end_ns).all())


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
    """Whether two traces with equal times are two runs. Pids and GPU numbers only compare within one format."""
    ours, theirs = first.dispatches.counters.keys(), second.dispatches.counters.keys()
    if ours and theirs and ours != theirs:
        # rocprofiler-compute gives each of its passes the same timestamps.
        return True
    other_pid = None not in (first.pid, second.pid) and first.pid != second.pid
    return _same_format(first, second) and (other_pid or devices_of(first) != devices_of(second))


def _same_format(first: Trace, second: Trace) -> bool:
    return len({Path(trace.source.removesuffix(".gz")).suffix for trace in (first, second)}) == 1


def _detail(trace: Trace) -> tuple[int, ...]:
    table = trace.dispatches
    registers = any(resources.vgpr is not None for resources in table.resources)
    counts = len(table.counters), len(table.dimensions), len(trace.ranges)
    return *counts, registers, len(trace.devices), len(trace.copies), len(trace.calls)
