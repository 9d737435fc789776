"""Finds what a profiler recorded but cannot be true."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..model.trace import Dispatches, Trace
from ..model.units import plural

_LONGEST_KERNEL_NS = 24 * 3600 * 10**9
#: The host's and the device's clocks are matched only so well.
CLOCK_SKEW_NS = 10**8
DEAD_COUNTERS = (
    "The counters read zero for every kernel, and no stored run keeps them. On Radeon GPUs they count only at the "
    "power level profile_standard (amd-smi set -g N -l stable_std)."
)


def _faults(table: Dispatches) -> dict[str, NDArray[np.bool_]]:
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
    return faults


def impossible_times(trace: Trace) -> NDArray[np.bool_]:
    """True for each dispatch whose timestamps cannot be right."""
    table = trace.dispatches
    mask = np.zeros(len(table), np.bool_)
    for fault in _faults(table).values():
        mask |= fault
    return mask


def flag(trace: Trace) -> None:
    """Add a warning for each kind of fault. Timestamps that are all zero were never taken, and are removed."""
    table = trace.dispatches
    if table.start_ns is not None and table.end_ns is not None and not (table.start_ns.any() or table.end_ns.any()):
        table.start_ns = table.end_ns = table.queued_ns = None
    for fault, mask in _faults(table).items():
        if count := int(mask.sum()):
            name = table.kernels[table.kernel[mask.argmax()]].name
            trace.warnings.append(
                f"Impossible timestamps: {count:,} of {plural(len(table), 'dispatch')} with {fault}, "
                f"the first of them {name[:80]}."
            )
    if trace.dropped:
        trace.warnings.append(f"The profiler lost {plural(trace.dropped, 'record')}.")


def dead_counters(traces: Sequence[Trace]) -> set[str]:
    """Outside a stable power state a Radeon counts its waves, and reads zero for all else. One zero can be true."""
    if any(device.architecture.startswith("gfx9") for trace in traces for device in trace.devices.values()):
        return set()
    columns = [item for trace in traces for item in trace.dispatches.counters.items() if item[0] != "SQ_WAVES"]
    return set() if any(np.nan_to_num(column).any() for _, column in columns) else {name for name, _ in columns}
