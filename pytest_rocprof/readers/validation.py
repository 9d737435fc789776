"""Finds the signs that a trace is wrong: timestamps that cannot be true, missing records and dead counters."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..model.rounds import groups
from ..model.trace import Ints, Spans, Trace
from ..model.units import plural
from .io.table import distinct_rows, positions_in

_Mask = NDArray[np.bool_]

#: How far the host's clock and the device's can be apart in a trace that is otherwise right.
CLOCK_SKEW_NS = 10**8
#: The share of a trace that may be missing or set aside. It stays well below the default threshold of 3%.
TOLERATED_DAMAGE = 0.01
DEAD_COUNTERS = (
    "The counters read zero for every kernel, so they are left out of stored runs. On Radeon GPUs they count only at "
    "the power level profile_standard (amd-smi set -g N -l stable_std)."
)
_LONGEST_KERNEL_NS = 24 * 3600 * 10**9
#: Neighbours on one stream can seem to overlap by this much, through rounding and the timer's steps.
_OVERLAP_SLACK_NS = 5_000
#: A call that launches exactly one kernel. A graph launch can hold any number, even none.
_LAUNCH = re.compile(r"(hip|cuda|cu)\w*Launch\w*Kernel")
#: The same as an SQL condition on a call's name.
LAUNCH_SQL = "LIKE '%Launch%Kernel%'"


def flag(trace: Trace) -> None:
    """Warn of each kind of fault, and set `trace.error` where records are missing.

    Timestamps that are all zero were never taken, and are removed.
    """
    table = trace.dispatches
    if table.start_ns is not None and table.end_ns is not None and not (table.start_ns.any() or table.end_ns.any()):
        table.start_ns = table.end_ns = table.queued_ns = None
    for fault, mask in _faults(trace).items():
        if count := int(mask.sum()):
            name = table.kernels[table.kernel[mask.argmax()]].name
            trace.warnings.append(
                f"Impossible timestamps: {count:,} of {plural(len(table), 'dispatch')} with {fault}, "
                f"the first of them {name[:80]}."
            )
    if trace.dropped:
        trace.warnings.append(f"The profiler lost {plural(trace.dropped, 'record')}.")
    # A counter pass often records only the kernels that a filter chose.
    elif len(table) and not trace.serialised and not trace.error:
        _flag_losses(trace)
    if trace.error:
        trace.warnings.append(trace.error)


def impossible_times(trace: Trace) -> _Mask:
    """True for each dispatch whose timestamps cannot be right."""
    mask = np.zeros(len(trace.dispatches), np.bool_)
    for fault in _faults(trace).values():
        mask |= fault
    return mask


def _faults(trace: Trace) -> dict[str, _Mask]:
    table = trace.dispatches
    start, end = table.start_ns, table.end_ns
    if start is None or end is None:
        return {}
    faults = {
        "an end before the start": end < start,
        "a start before the clock's zero": start < 0,
        "a duration of more than a day": end - start > _LONGEST_KERNEL_NS,
        "no start and no end": (start == 0) & (end == 0),
    }
    if table.queued_ns is not None:
        faults["a start before the launch"] = start < table.queued_ns - CLOCK_SKEW_NS
    possible = ~np.logical_or.reduce(list(faults.values()))
    faults["a duration that covers later kernels of the same stream"] = _overruns(trace, possible)
    return faults


def _overruns(trace: Trace, possible: _Mask) -> _Mask:
    """A stream runs one kernel after another, so no kernel outlasts one that started later on it.

    Kernels that are meant to run out of order do. They are told by doing so routinely, or by being part of a graph.
    """
    table, mask = trace.dispatches, np.zeros(len(trace.dispatches), np.bool_)
    start, end = table.start_ns, table.end_ns
    if table.queue is None or start is None or end is None or (not _covers(start, end).any() and _is_sorted(start)):
        return mask
    rows = np.flatnonzero(possible)
    _, stream = distinct_rows(
        [column[rows] for column in (table.device, table.queue, table.stream) if column is not None]
    )
    for _, positions in groups(stream):
        own = rows[positions[np.argsort(start[rows[positions]], kind="stable")]]
        mask[own] = _covers(start[own], end[own])
    if mask.any():
        graphs = _calls_named(trace.calls, re.compile(r"\w+GraphLaunch"))
        duration_ns = table.duration_ns
        for index in np.unique(table.kernel[mask]):
            launches = np.flatnonzero((table.kernel == index) & possible)
            if len(launches) >= 3:
                mask[launches] &= duration_ns[launches] > 2 * np.median(duration_ns[launches])
            elif table.correlation is not None and trace.calls.correlation is not None:
                mask[launches] &= ~np.isin(table.correlation[launches], trace.calls.correlation[graphs])
    return mask


def _is_sorted(values: Ints) -> bool:
    return bool((values[1:] >= values[:-1]).all())


def _covers(start: Ints, end: Ints) -> _Mask:
    """For intervals in the order of their starts: whether each outlasts one that starts later."""
    first_end = np.minimum.accumulate(end[::-1])[::-1]
    covers = end > first_end + _OVERLAP_SLACK_NS
    rows = np.flatnonzero(covers)
    later = np.searchsorted(start, start[rows], side="right")
    covers[rows] = (later < len(start)) & (end[rows] > first_end[np.minimum(later, len(start) - 1)] + _OVERLAP_SLACK_NS)
    return covers


def _flag_losses(trace: Trace) -> None:
    recorded = len(trace.dispatches)
    if trace.skipped_ids:
        trace.error = (
            f"{trace.source} has lost records: {trace.skipped_ids:,} of {recorded + trace.skipped_ids:,} dispatch ids "
            "are missing, so its times are too low. Record it again. If you removed rows from a CSV file on purpose, "
            "remove its column of dispatch ids too."
        )
        return
    launches, lost = _launches_without_kernel(trace)
    sign = f"{lost:,} of {plural(launches, 'launch call')} {'has' if lost == 1 else 'have'} no kernel"
    if lost > TOLERATED_DAMAGE * (recorded + lost):
        trace.error = (
            f"{trace.source} has lost records: {sign}, so its times are too low. Record a shorter run, and "
            "synchronise the GPU before the profiler stops."
        )
    elif lost:
        name = Path(trace.source).name
        trace.warnings.append(f"{name} may have lost records: {sign}, so its times may be a little low.")


def _launches_without_kernel(trace: Trace) -> tuple[int, int]:
    """How many calls launched a kernel, and at least how many of those kernels are not in the trace."""
    calls, table = trace.calls, trace.dispatches
    launches = np.flatnonzero(_calls_named(calls, _LAUNCH) & ~_during_capture(calls))
    if not len(launches) or calls.correlation is None or table.correlation is None:
        return len(launches), max(len(launches) - len(table), 0)
    ids = [table.correlation, *([] if trace.copies.correlation is None else [trace.copies.correlation])]
    call = positions_in(np.where(calls.correlation > 0, calls.correlation, -2), np.concatenate(ids))
    # A kernel can carry the id of a call within the launch, such as HSA's within HIP's, so match them by time.
    launched = np.sort(calls.start_ns[call[call >= 0]])
    before = np.searchsorted(launched, calls.start_ns[launches], side="left")
    unmatched = int((np.searchsorted(launched, calls.end_ns[launches], side="right") == before).sum())
    # A kernel whose call is not known could belong to any launch.
    return len(launches), max(unmatched - int((call[: len(table)] < 0).sum()), 0)


def _during_capture(calls: Spans) -> _Mask:
    """While a stream is captured into a graph, launch calls run nothing."""
    begins, ends = (
        np.sort(calls.start_ns[_calls_named(calls, re.compile(rf"\w+Stream{edge}Capture"))])
        for edge in ("Begin", "End")
    )
    already_open = int(len(ends) > 0 and (not len(begins) or ends[0] < begins[0]))
    return already_open + np.searchsorted(begins, calls.start_ns) > np.searchsorted(ends, calls.start_ns)


def _calls_named(calls: Spans, pattern: re.Pattern[str]) -> _Mask:
    return np.array([pattern.match(name) is not None for name in calls.names], np.bool_)[calls.name]


def dead_counters(traces: Sequence[Trace]) -> set[str]:
    """Outside a stable power state, a Radeon counts its waves and reads zero for everything else."""
    if any(device.architecture.startswith("gfx9") for trace in traces for device in trace.devices.values()):
        return set()
    columns = [item for trace in traces for item in trace.dispatches.counters.items() if item[0] != "SQ_WAVES"]
    return set() if any(np.nan_to_num(column).any() for _, column in columns) else {name for name, _ in columns}
