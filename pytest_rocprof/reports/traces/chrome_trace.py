"""Traces as a Chrome trace, which Perfetto, Trace Compass and chrome://tracing open.

Each process gets a host part, with its ranges and a call stack for each thread, and a part for each GPU, with the
state of the agent, of each queue and of each kernel, the launches of each queue, and the copies.
"""

from __future__ import annotations

import gzip
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ...model.lifetimes import job_numbers, lifetime
from ...model.names import shorten
from ...model.rounds import groups
from ...model.trace import Dispatches, Ints, Spans, Trace


def write_chrome_trace(traces: Sequence[Trace], path: Path) -> None:
    """Processes that ran together keep their offsets; each other run starts at zero. A `.gz` path is compressed."""
    timed = [trace for trace in traces if lifetime(trace)]
    jobs, firsts = job_numbers(timed), list(map(_first_ns, timed))
    origins = [min(first for first, j in zip(firsts, jobs, strict=True) if j == job) for job in jobs]
    processes = list(map(_about, timed, origins))
    with gzip.open(path, "wt", 6, "utf-8") if path.suffix == ".gz" else path.open("w", encoding="utf-8") as stream:
        stream.write(f'{{"baseTimeNanoseconds":{min(origins, default=0)},"displayTimeUnit":"ns",')
        stream.write(f'"rocprofProcesses":{json.dumps(processes)},"traceEvents":[')
        writer = _Writer(stream)
        for position, trace in enumerate(timed):
            writer.process, writer.origin_ns = position, origins[position]
            _write_process(writer, trace, f"Process {trace.pid or position + 1}")
        stream.write("\n]}\n")


def _first_ns(trace: Trace) -> int:
    """Perfetto drops whatever starts before zero, and a launch can be waiting before the first record starts."""
    life, queued = lifetime(trace), trace.dispatches.queued_ns
    assert life is not None
    return life.start_ns if queued is None else int(queued[queued > 0].min(initial=life.start_ns))


def _about(trace: Trace, origin_ns: int) -> dict[str, Any]:
    """What viewers skip, and a comparison needs. A launch whose times cannot be drawn is as good as lost."""
    start, end = trace.dispatches.start_ns, trace.dispatches.end_ns
    undrawn = 0 if start is None or end is None else int(((end <= 0) | (end < start)).sum())
    return {
        "pid": trace.pid,
        "originNs": origin_ns,
        "counterPass": trace.serialised,
        "lost": trace.dropped + undrawn,
        "devices": {number: asdict(device) for number, device in trace.devices.items()},
    }


class _Writer:
    """Numbers parts and tracks in the order in which they are made, which is the order that viewers show."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._separator = stream, "\n"
        self.process = self.origin_ns = self._part = self._track = 0

    def part(self, name: str) -> None:
        self._part += 1
        self._describe("process", 0, {"name": name, "process": self.process}, self._part)

    def track(self, name: str) -> int:
        self._track += 1
        self._describe("thread", self._track, {"name": name}, self._track)
        return self._track

    def slice(self, track: int, category: str, name: str, start_ns: int, end_ns: int, arguments: object = None) -> None:
        event = {"ph": "X", "pid": self._part, "tid": track, "cat": category, "name": name}
        event |= {"ts": (start_ns - self.origin_ns) / 1000, "dur": max(end_ns - start_ns, 0) / 1000}
        self._write({**event, "args": arguments} if arguments else event)

    def _describe(self, what: str, track: int, naming: object, position: int) -> None:
        for key, arguments in (("name", naming), ("sort_index", {"sort_index": position})):
            self._write({"ph": "M", "pid": self._part, "tid": track, "name": f"{what}_{key}", "args": arguments})

    def _write(self, event: object) -> None:
        self._stream.write(self._separator + json.dumps(event, separators=(",", ":")))
        self._separator = ",\n"


def _write_process(writer: _Writer, trace: Trace, title: str) -> None:
    hosted = (
        ("Ranges", "user_annotation", trace.ranges),
        ("API calls", "hip_runtime", trace.calls),
        ("Allocations", "allocation", trace.allocations),
    )
    if any(len(spans) for _, _, spans in hosted):
        writer.part(f"{title}: host")
    for name, category, spans in hosted:
        for thread, rows in _split(spans.thread, np.arange(len(spans))):
            track = name if thread is None else f"{name}, thread {thread}"
            _write_slices(writer, track, category, spans, rows, nested=True)
    table = trace.dispatches
    timed = np.empty(0, np.int64) if table.end_ns is None else np.flatnonzero(table.end_ns > 0)
    kernels, copies = dict(_split(table.device, timed)), dict(_split(trace.copies.device, np.arange(len(trace.copies))))
    for device in dict.fromkeys([*kernels, *copies]):
        kind = f", {trace.devices[device]}" if device is not None and device in trace.devices else ""
        writer.part(f"{title}: GPU{'' if device is None else f' {device}'}{kind}")
        if device in kernels:
            _write_kernels(writer, table, kernels[device])
        if device in copies:
            _write_slices(writer, "Copies", "gpu_memcpy", trace.copies, copies[device], nested=False)


def _write_kernels(writer: _Writer, table: Dispatches, rows: Ints) -> None:
    _write_states(writer, "Agent", table, rows)
    for queue, own in _split(table.queue, rows):
        name = "Queue" if queue is None else f"Queue {queue}"
        _write_states(writer, name, table, own)
        _write_slices(writer, f"{name} launches", "kernel", table, own, nested=False)
    short = shorten(kernel.name for kernel in table.kernels)
    codes = {name: code for code, name in enumerate(short)}
    titles = list(short.values())
    for code, at in groups(np.array([codes[kernel.name] for kernel in table.kernels])[table.kernel[rows]]):
        _write_states(writer, f"Kernel {titles[code]}", table, rows[at])


def _split(column: Ints | None, rows: Ints) -> Iterator[tuple[int | None, Ints]]:
    if column is not None:
        yield from ((key, rows[positions]) for key, positions in groups(column[rows]))
    elif len(rows):
        yield None, rows


def _write_states(writer: _Writer, title: str, table: Dispatches, rows: Ints) -> None:
    """`running` while one of the launches runs; else `waiting` while one is known to be queued."""
    assert table.start_ns is not None
    assert table.end_ns is not None
    start, end = table.start_ns[rows], np.maximum(table.start_ns[rows], table.end_ns[rows])
    queued = start if table.queued_ns is None else table.queued_ns[rows]
    queued = np.where((queued > 0) & (queued < start), queued, start)
    edges = np.unique(np.concatenate([queued, start, end]))
    launched, started, ended = (np.searchsorted(np.sort(times), edges, side="right") for times in (queued, start, end))
    state = np.where(started > ended, 2, launched > started)
    changes = np.flatnonzero(np.diff(state, prepend=0))
    times, states, track = edges[changes].tolist(), state[changes].tolist(), writer.track(title)
    for begin, finish, now in zip(times, times[1:], states, strict=False):
        if now:
            writer.slice(track, "state", "running" if now == 2 else "waiting", begin, finish)


def _write_slices(
    writer: _Writer, title: str, category: str, table: Dispatches | Spans, rows: Ints, *, nested: bool
) -> None:
    """Viewers drop a slice that half overlaps another, so such a one goes on a further track."""
    assert table.start_ns is not None
    assert table.end_ns is not None
    rows = rows[np.lexsort((-table.end_ns[rows], table.start_ns[rows]))]
    tracks: list[tuple[int, list[int]]] = []
    for row, start, end in zip(rows.tolist(), table.start_ns[rows].tolist(), table.end_ns[rows].tolist(), strict=True):
        free = next((track for track in tracks if _fits(track[1], start, end, nested)), None)
        if free is None:
            free = writer.track(f"{title} ({len(tracks) + 1})" if tracks else title), []
            tracks.append(free)
        free[1].append(end)
        name, arguments = _launch(table, row) if isinstance(table, Dispatches) else _span(table, row)
        writer.slice(free[0], category, name, start, end, arguments)


def _fits(open_ends: list[int], start: int, end: int, nested: bool) -> bool:
    while open_ends and open_ends[-1] <= start:
        open_ends.pop()
    return not open_ends or (nested and end <= open_ends[-1])


def _launch(table: Dispatches, row: int) -> tuple[str, dict[str, Any]]:
    """The keys `device`, `stream` and `correlation` are PyTorch's, so that tools for its traces read these too."""
    index = table.kernel[row]
    kernel = table.kernels[index]
    arguments = _numbers(row, device=table.device, stream=table.queue, correlation=table.correlation)
    if table.queued_ns is not None and table.start_ns is not None and table.queued_ns[row] > 0:
        arguments["waited_ns"] = int(table.start_ns[row] - table.queued_ns[row])
    if kernel.grid:
        arguments |= {"work-items": kernel.grid, "workgroup": kernel.block}
    if table.resources:
        arguments |= {name: value for name, value in table.resources[index]._asdict().items() if value is not None}
    if counters := {name: float(values[row]) for name, values in table.counters.items() if math.isfinite(values[row])}:
        arguments["counters"] = counters
    return kernel.name, arguments


def _span(table: Spans, row: int) -> tuple[str, dict[str, Any]]:
    place = _numbers(row, device=table.device, thread=table.thread)
    return table.names[table.name[row]], place | _numbers(row, correlation=table.correlation, bytes=table.size_bytes)


def _numbers(row: int, **columns: Ints | None) -> dict[str, Any]:
    return {name: int(column[row]) for name, column in columns.items() if column is not None}
