"""Narrows a trace to some ranges, a stretch of time or one device."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..model.lifetimes import lifetime, origin_ns
from ..model.trace import Dispatches, Ints, Spans, Trace, Window
from .ranges import copy_times, launch_times, outermost, owners

_Table = TypeVar("_Table", Dispatches, Spans)


@dataclass(frozen=True)
class Selection:
    #: A glob for the names of ranges, at any depth.
    range_name: str | None = None
    #: Counted from `origin_ns`. A record belongs to the stretch that holds its start.
    from_ns: int | None = None
    to_ns: int | None = None
    device: int | None = None

    @property
    def needs_times(self) -> bool:
        return (self.range_name, self.from_ns, self.to_ns) != (None, None, None)

    def wants_range(self, name: str) -> bool:
        return self.range_name is not None and (name == self.range_name or fnmatchcase(name, self.range_name))


def select(trace: Trace, selection: Selection) -> tuple[Trace, list[Window]]:
    """What is left of the trace, and the stretches of time that it covers. No stretch means the whole trace."""
    if selection == Selection():
        return trace, []
    origin, pattern = origin_ns(trace), selection.range_name
    first = np.iinfo(np.int64).min if selection.from_ns is None else origin + selection.from_ns
    last = np.iinfo(np.int64).max if selection.to_ns is None else origin + selection.to_ns
    outer = outermost(trace.ranges, selection.wants_range)

    def chosen(table: Dispatches | Spans, launched: Ints | None) -> NDArray[np.bool_]:
        if table.start_ns is None or launched is None:
            mask = np.full(len(table), not selection.needs_times)
        else:
            mask = (table.start_ns >= first) & (table.start_ns < last)
            mask &= pattern is None or owners(trace.ranges, outer, launched) >= 0
        if selection.device is not None:
            mask &= table.device is not None and table.device == selection.device
        return mask

    launched = launch_times(trace)
    mask = chosen(trace.dispatches, launched)
    narrowed = replace(
        trace,
        dispatches=_take(trace.dispatches, mask),
        copies=_take(trace.copies, chosen(trace.copies, copy_times(trace, trace.copies))),
        allocations=_take(trace.allocations, chosen(trace.allocations, trace.allocations.start_ns)),
        calls=_take(trace.calls, chosen(trace.calls, trace.calls.start_ns)),
        totals=[],
    )
    if launched is None or not selection.needs_times or not mask.any():
        return narrowed, []
    if pattern is None:
        life = lifetime(Trace(trace.dispatches))
        assert life is not None
        windows = [life]
    else:
        windows = _on_the_gpu(trace, outer, owners(trace.ranges, outer, launched))
    clipped = [Window(max(start, first), min(end, last)) for start, end in windows]
    return narrowed, [window for window in clipped if window.start_ns < window.end_ns]


def _on_the_gpu(trace: Trace, outer: Ints, owner: Ints) -> list[Window]:
    """A range lasts until its last kernel ends. It begins once the kernels queued ahead of it are done."""
    table, own = trace.dispatches, owner >= 0
    assert table.start_ns is not None
    assert table.end_ns is not None
    starts, ends = trace.ranges.start_ns[outer], trace.ranges.end_ns[outer]
    first_kernel = ends.copy()
    np.maximum.at(ends, owner[own], table.end_ns[own])
    first_kernel[owner[own]] = ends[owner[own]]
    np.minimum.at(first_kernel, owner[own], table.start_ns[own])
    others = np.concatenate([[0], np.sort(table.end_ns[~own])])
    starts = np.maximum(starts, others[np.maximum(np.searchsorted(others, first_kernel, side="right") - 1, 0)])
    return list(map(Window, starts.tolist(), ends.tolist()))


def _take(table: _Table, mask: NDArray[np.bool_]) -> _Table:
    members = {member.name: getattr(table, member.name) for member in fields(table)}
    columns: dict[str, Any] = {name: column[mask] for name, column in members.items() if isinstance(column, np.ndarray)}
    if isinstance(table, Spans):
        columns["totals"] = []
    else:
        columns["counters"] = {name: column[mask] for name, column in table.counters.items()}
        columns["dimensions"] = {key: units[mask] for key, units in table.dimensions.items()}
    return replace(table, **columns)
