"""Traces as one CSV file, with a row for each launch. The layout is rocprofv2's, so it reads back as a trace."""

from __future__ import annotations

import csv
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

import numpy as np

from ...model.kernel import Resources
from ...model.trace import Trace
from ...text import to_cell

_SHAPES = [f"{shape}_Size_{axis}" for shape in ("Grid", "Workgroup") for axis in "XYZ"]
_RESOURCES = ("Arch_VGPR", "Accum_VGPR", "SGPR", "LDS_Per_Workgroup", "Scratch_Per_Workitem")
_CHUNK = 50_000


def write_trace_csv(traces: Sequence[Trace], stream: TextIO) -> None:
    """A column is written only if every process has it, except for counters, whose cells may be empty."""
    traces = [trace for trace in traces if len(trace.dispatches)]
    pids = [trace.pid or 0 for trace in traces]
    # Processes in containers often share a pid, and would read back as one.
    pids = pids if len(set(pids)) == len(pids) else list(range(1, len(pids) + 1))
    tables = [_columns(trace, pid) for trace, pid in zip(traces, pids, strict=True)]
    counters = list(dict.fromkeys(name for trace in traces for name in trace.dispatches.counters))
    titles = [title for title in tables[0] if all(title in table for table in tables)]
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow([*titles, *map(to_cell, counters)])
    for trace, table in zip(traces, tables, strict=True):
        writer.writerows(_rows(trace, [table[title] for title in titles], counters))


def _columns(trace: Trace, pid: int) -> dict[str, tuple[Any, bool]]:
    """Each column's values, and whether they go by kernel rather than by launch."""
    table = trace.dispatches
    by_kernel: dict[str, list[Any]] = {
        "Kernel_Name": [to_cell(kernel.name) for kernel in table.kernels],
        "PID": [pid] * len(table.kernels),
    }
    if any(kernel.grid for kernel in table.kernels):
        sizes = [[*_padded(kernel.grid), *_padded(kernel.block)] for kernel in table.kernels]
        by_kernel |= {title: [row[n] for row in sizes] for n, title in enumerate(_SHAPES)}
    for title, field in zip(_RESOURCES, Resources._fields, strict=True):
        values = [getattr(resources, field) for resources in table.resources]
        if any(value is not None for value in values):
            by_kernel[title] = [-1 if value is None else value for value in values]
    timed = table.start_ns is not None and table.end_ns is not None
    by_launch = {
        "GPU_ID": np.zeros(len(table), np.int8) if table.device is None else table.device,
        "Queue_ID": table.queue,
        "DispatchNs": table.queued_ns,
        "Start_Timestamp": table.start_ns,
        "End_Timestamp": table.end_ns,
        "DurationNs": table.duration_ns if timed else None,
        "Stream_ID": table.stream,
    }
    columns: dict[str, tuple[Any, bool]] = {t: (np.array(values, object), True) for t, values in by_kernel.items()}
    return columns | {title: (values, False) for title, values in by_launch.items() if values is not None}


def _padded(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape, 1, 1)[:3] if shape else (0, 0, 0)


def _rows(trace: Trace, columns: Sequence[tuple[Any, bool]], counters: Sequence[str]) -> Iterator[Sequence[Any]]:
    table = trace.dispatches
    order = table.in_time_order()
    for first in range(0, len(order), _CHUNK):
        rows = order[first : first + _CHUNK]
        cells = [values[table.kernel[rows] if by_kernel else rows].tolist() for values, by_kernel in columns]
        for name in counters:
            values = table.counters[name][rows] if name in table.counters else np.full(len(rows), np.nan)
            cells.append(np.where(np.isnan(values), np.array(None), values).tolist())
        yield from zip(*cells, strict=True)
