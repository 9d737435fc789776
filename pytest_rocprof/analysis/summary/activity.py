"""When each GPU was busy, when it was idle, and how much its kernels overlapped."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...model.rounds import groups, union_ns
from ...model.trace import Ints, Trace, Window


@dataclass(frozen=True)
class Gap:
    """Idle time between two kernels."""

    start_ns: int
    #: From the start of the process's first kernel.
    offset_ns: int
    length_ns: int
    after: str
    before: str


@dataclass(frozen=True)
class Gpu:
    """One GPU, as one process used it."""

    #: The file that it comes from.
    source: str
    pid: int | None
    #: The trace's own number for the GPU, and what kind it is.
    device: int | None
    description: str
    dispatches: int
    #: From the first kernel's start to the last one's end, or the length of the chosen ranges or stretch of time.
    span_ns: int
    #: Time with at least one kernel running, and with at least two.
    busy_ns: int
    busy_share: float
    overlap_ns: int
    #: The longest first.
    gaps: tuple[Gap, ...]
    #: Time with a collective running, and the part of it with no other kernel running.
    communication_ns: int = 0
    exposed_communication_ns: int = 0


class Lane:
    """The kernels that one process ran on one GPU, in the order of their starts."""

    def __init__(self, trace: Trace, device: int | None, rows: Ints | slice) -> None:
        table = trace.dispatches
        assert table.start_ns is not None
        assert table.end_ns is not None
        self.trace, self.device = trace, device
        self.kernel, self._start, self._end = table.kernel[rows], table.start_ns[rows], table.end_ns[rows]
        if (self._start[1:] < self._start[:-1]).any():
            order = np.argsort(self._start, kind="stable")
            self.kernel, self._start, self._end = self.kernel[order], self._start[order], self._end[order]
        if (self._end < self._start).any():
            self._end = np.maximum(self._end, self._start)
        self._reach = np.maximum.accumulate(self._end)
        self._busy_ns = _covered_ns(self._start, self._reach)

    def describe(self, windows: Sequence[Window], origin_ns: int, gaps: int, collectives: Sequence[bool]) -> Gpu:
        """`collectives` says which kernels of the trace's table are collectives."""
        start, reach = self._start, self._reach
        idle = start[1:] - reach[:-1]
        overlapping = np.flatnonzero(idle < 0) + 1
        overlap_ns = union_ns(start[overlapping], np.minimum(self._end[overlapping], reach[overlapping - 1]))
        span_ns = int(reach[-1] - start[0])
        if windows:
            opens, closes = np.array(windows, np.int64).T
            span_ns = union_ns(np.concatenate([opens, start]), np.concatenate([closes, self._end]))
            window = np.searchsorted(np.sort(opens), start, side="right")
            idle[window[1:] != window[:-1]] = 0
        kind = self.trace.devices.get(self.device) if self.device is not None else None
        return Gpu(
            source=self.trace.source,
            pid=self.trace.pid,
            device=self.device,
            description=str(kind or ""),
            dispatches=len(start),
            span_ns=span_ns,
            busy_ns=self._busy_ns,
            busy_share=self._busy_ns / span_ns if span_ns else 0.0,
            overlap_ns=overlap_ns,
            gaps=tuple(self._longest_gaps(idle, origin_ns, gaps)),
            communication_ns=self._covered_by(np.array(collectives, np.bool_)) if any(collectives) else 0,
            exposed_communication_ns=self.alone_ns(collectives) if any(collectives) else 0,
        )

    def alone_ns(self, kernels: Sequence[bool]) -> int:
        """The time during which only the chosen kernels ran. The rest of theirs is hidden behind other work."""
        return self._busy_ns - self._covered_by(~np.array(kernels, np.bool_))

    def _covered_by(self, kernels: NDArray[np.bool_]) -> int:
        rows = np.flatnonzero(kernels.take(self.kernel))
        reach = self._end.take(rows)
        return _covered_ns(self._start.take(rows), np.maximum.accumulate(reach, out=reach))

    def _longest_gaps(self, idle: Ints, origin_ns: int, count: int) -> Iterator[Gap]:
        kernels = self.trace.dispatches.kernels
        for _ in range(min(count, len(idle))):
            row = int(idle.argmax())
            if idle[row] <= 0:
                return
            last = np.searchsorted(self._reach, self._reach[row])
            names = kernels[self.kernel[last]].name, kernels[self.kernel[row + 1]].name
            yield Gap(int(self._reach[row]), int(self._reach[row]) - origin_ns, int(idle[row]), *names)
            idle[row] = 0


def lanes(trace: Trace) -> Iterator[Lane]:
    """One lane for each GPU. Launches that were never timed are left out."""
    table = trace.dispatches
    if table.start_ns is None or table.end_ns is None or not len(table):
        return
    devices, timed = table.device, table.end_ns > 0
    if timed.all() and (devices is None or (devices == devices[0]).all()):
        yield Lane(trace, None if devices is None else int(devices[0]), slice(None))
        return
    rows = np.flatnonzero(timed)
    for device, positions in groups(np.zeros(len(rows), np.int16) if devices is None else devices[rows]):
        yield Lane(trace, None if devices is None else device, rows[positions])


def _covered_ns(start: Ints, reach: Ints) -> int:
    """As `union_ns` for intervals that are sorted already. `reach` is the latest end so far."""
    if not len(start):
        return 0
    idle = start[1:] - reach[:-1]
    return int(reach[-1] - start[0] - np.maximum(idle, 0, out=idle).sum())
