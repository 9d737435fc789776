"""From what torch.profiler recorded to a trace on our own clock. Nothing here imports torch."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...errors import MeasureError
from ...model.kernel import Kernel, Resources
from ...model.rounds import StartIndex
from ...model.trace import Ints, Spans, Trace, Window
from ...readers.ranges import call_times
from ..recording import Recording

#: Starts the name of an empty range, whose rest is our clock's time just before it.
MARK = "pytest-rocprof at "
#: Bookkeeping that holds real operators, or does no work of the test's.
_NOT_OPERATORS = ("autograd::engine::", "TorchDynamo Cache Lookup", "PyTorch Profiler", "[", "profiler::")
#: Compiled frames are numbered as they are met, which depends on the tests that ran before.
_FRAME_NUMBER = re.compile(r"(?<=^Torch-Compiled Region).*")
_LAUNCH_CALL = re.compile(r"(cuda|cu|hip)(Ext|Hcc)?(Module)?Launch(Cooperative)?Kernel")


def operators(events: Iterable[Any]) -> Trace:
    """Each thread's outermost operators as its kernels, so that no time counts twice."""
    recording, marks = Recording(), {}
    reach_ns: dict[int, int] = {}
    for event in sorted(events, key=lambda event: (event.start_ns(), -event.duration_ns())):
        name, thread, start_ns = event.name(), event.start_thread_id(), event.start_ns()
        if name.startswith(MARK):
            marks[name] = start_ns
        elif start_ns >= reach_ns.get(thread, 0) and not (
            event.is_user_annotation() or name.startswith(_NOT_OPERATORS)
        ):
            reach_ns[thread] = start_ns + event.duration_ns()
            kernel = recording.kernel(Kernel(_FRAME_NUMBER.sub("", name)), Resources())
            recording.launch(kernel, start_ns, reach_ns[thread], 0, thread, event.correlation_id())
    trace, times = recording.trace(), np.array(list(marks.values()), np.int64)
    trace.ranges = Spans(list(marks), np.arange(len(marks)), times, times.copy())
    return trace


def align(trace: Trace, windows: Sequence[Window]) -> None:
    """Move a trace to our clock, and take the marks out of it.

    The profiler converts from the CPU's and the GPU's clocks, and can be microseconds out. So work stays between the
    two marks that its launch call lay between.
    """
    ranges, table = trace.ranges, trace.dispatches
    stamps = np.array([int(name[len(MARK) :]) if name.startswith(MARK) else -1 for name in ranges.names], np.int64)
    is_mark = stamps[ranges.name] >= 0
    order = np.argsort(ranges.start_ns[is_mark])
    theirs, ours = ranges.start_ns[is_mark][order], stamps[ranges.name][is_mark][order]
    if not np.isin(np.asarray(windows, np.int64), ours).all():
        raise MeasureError(
            "torch.profiler did not record every round. It follows only the thread that started the test, "
            "and must not be stopped or paused: enter regions on that thread, or choose another backend."
        )
    if not len(ours):
        return
    lowest = np.concatenate([[np.iinfo(np.int64).min], ours + 1])
    highest = np.concatenate([ours - 1, [np.iinfo(np.int64).max]])

    def moved(start_ns: Ints, end_ns: Ints, called_ns: Ints | None = None) -> tuple[Ints, Ints]:
        slot = np.searchsorted(theirs, start_ns if called_ns is None else called_ns, side="right")
        shifted = np.clip(start_ns + (ours - theirs)[np.maximum(slot - 1, 0)], lowest[slot], highest[slot])
        return shifted, shifted + (end_ns - start_ns)

    copies, calls = trace.copies, trace.calls
    copies.start_ns, copies.end_ns = moved(
        copies.start_ns, copies.end_ns, call_times(calls, copies.correlation, copies.start_ns)
    )
    if table.start_ns is not None and table.end_ns is not None:
        called_ns = call_times(calls, table.correlation, table.start_ns)
        table.start_ns, table.end_ns = moved(table.start_ns, table.end_ns, called_ns)
        table.queued_ns = None if called_ns is None else moved(called_ns, called_ns)[0]
    calls.start_ns, calls.end_ns = moved(calls.start_ns, calls.end_ns)
    own = np.flatnonzero(~is_mark)
    used, name = np.unique(ranges.name[own], return_inverse=True)
    trace.ranges = Spans([ranges.names[n] for n in used], name, *moved(ranges.start_ns[own], ranges.end_ns[own]))


def count_lost(trace: Trace, windows: Sequence[Window]) -> int:
    """The profiler only logs that its buffers overflowed, so losses are told from the gaps that they leave."""
    calls, launched = trace.calls, trace.dispatches.correlation
    if not len(calls) or not windows or calls.correlation is None:
        return 0
    rows = StartIndex(calls.start_ns).within(windows).row
    names = [calls.names[index] for index in calls.name[rows]]
    # The profiler synchronises as it stops, so a whole trace has a call after the last round.
    lost = int(calls.start_ns.max() < max(window.end_ns for window in windows))
    if not any("BeginCapture" in name for name in names):  # A launch into a graph runs nothing.
        launches = calls.correlation[rows[np.array([bool(_LAUNCH_CALL.match(name)) for name in names], np.bool_)]]
        lost += int((~np.isin(launches, () if launched is None else launched)).sum())
    return lost
