"""When a trace was recorded, and which traces were recorded together, as the ranks of one job are."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np

from .device import Device
from .trace import Trace, Window


def lifetime(trace: Trace) -> Window | None:
    """From the first record to the last, or None if nothing is timed. A start of 0 means that none was recorded."""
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


def devices_of(trace: Trace) -> set[int]:
    """The numbers of the devices that ran kernels."""
    return set() if trace.dispatches.device is None else set(np.unique(trace.dispatches.device).tolist())


def job_numbers(traces: Sequence[Trace]) -> list[int]:
    """A number for each trace, shared by those whose lifetimes overlap. A counter pass is always on its own.

    Clocks count from boot, so runs on two machines can overlap by chance. Those that used the same GPU numbers and
    lie in different folders are taken for such runs.
    """
    numbers = list(range(len(traces)))
    lives = [(life, n) for n, trace in enumerate(traces) if not trace.serialised and (life := lifetime(trace))]
    reach: dict[int, int] = {}
    folders: dict[tuple[int, int], str] = {}
    for life, position in sorted(lives):
        folder, devices = os.path.dirname(traces[position].source), devices_of(traces[position])
        running = (job for job, end_ns in reach.items() if life.start_ns < end_ns)
        job = next((j for j in running if all(folders.get((j, d), folder) == folder for d in devices)), position)
        numbers[position], reach[job] = job, max(reach.get(job, life.end_ns), life.end_ns)
        folders.update({(job, device): folder for device in devices})
    return numbers


def processor_of(traces: Sequence[Trace]) -> str:
    """What to call the devices of these traces: "CPU" if all are known to be CPUs, and otherwise "GPU"."""
    kinds = {device.processor for trace in traces for device in trace.devices.values() or [Device()]}
    return "CPU" if kinds == {"CPU"} else "GPU"
