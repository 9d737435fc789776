"""What one measuring process and its ranks left behind, and which traces hold which region's kernels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ...backends.host import rounds_as_trace
from ...backends.protocol import Backend
from ...errors import MeasureError
from ...model.rounds import Part, StartIndex
from ...model.run import HOST
from ...model.trace import Trace, Window
from ...model.units import plural
from ..inside.pacing import region_warmups
from ..ipc.job import Job
from ..ipc.journal import GuestLog, Recorded, read_guests
from ..ipc.trace_files import load_trace


class Rank(NamedTuple):
    """One process's rounds of a region, and the traces in which to look for their kernels."""

    windows: Sequence[Window]
    traces: Sequence[Trace]


class Captured:
    def __init__(self, backend: Backend, job: Job, collected: Sequence[Trace]) -> None:
        self.backend = backend
        self.collected = collected
        self._folder = Path(job.folder)
        self._guests = read_guests(self._folder)
        self._guest_traces: dict[str, Trace] = {}
        self._indexes: dict[Trace, tuple[StartIndex, StartIndex]] = {}

    def of_test(self, test: Recorded, warmup: int | None) -> dict[str, list[Rank]]:
        """By region; "" is the test itself."""
        traces = [load_trace(self._folder / test.trace)] if test.trace else self.collected
        self._indexes = {trace: index for trace, index in self._indexes.items() if trace in self.collected}
        regions = self.of_guests(*test.span_ns, warmup)
        for name, windows in test.regions.items():
            own = traces if name not in regions or test.trace else self._without_guests()
            regions.setdefault(name, []).insert(0, Rank(_warmed(name, windows, warmup), own))
        return regions | {name: [Rank(windows, traces)] for name, windows in test.repeated.items()}

    def of_guests(self, start_ns: int, end_ns: int, warmup: int | None) -> dict[str, list[Rank]]:
        found: dict[str, list[tuple[GuestLog, list[Window]]]] = defaultdict(list)
        for guest in self._guests:
            for name, windows in guest.regions(start_ns, end_ns).items():
                found[name].append((guest, windows))
        return {
            name: [Rank(_warmed(name, windows, warmup), self._traces_of(guest)) for guest, windows in ranks]
            for name, ranks in found.items()
        }

    def parts(self, rank: Rank) -> list[Part]:
        if self.backend.name == HOST:
            trace = rounds_as_trace(rank.windows, rank.traces[0].devices[0])
            return [self._part(trace, [Window(start, start) for start, _ in rank.windows])]
        return [self._part(trace, rank.windows) for trace in rank.traces if trace.dispatches.start_ns is not None]

    def _part(self, trace: Trace, windows: Sequence[Window]) -> Part:
        assert trace.dispatches.start_ns is not None
        if trace not in self._indexes:
            self._indexes[trace] = StartIndex(trace.dispatches.start_ns), StartIndex(trace.copies.start_ns)
        kernels, copies = self._indexes[trace]
        return Part(trace, kernels.within(windows), copies.within(windows))

    def _traces_of(self, guest: GuestLog) -> Sequence[Trace]:
        if guest.problem:
            raise MeasureError(guest.problem)
        if guest.trace:
            if guest.trace not in self._guest_traces:
                self._guest_traces[guest.trace] = load_trace(self._folder / guest.trace)
            return [self._guest_traces[guest.trace]]
        own = [trace for trace in self.collected if trace.pid == guest.pid]
        if guest.closed and (own or len(self._guests) == 1):
            # A lone script may do its work in programs that it starts.
            return own if len(self._guests) > 1 else self.collected
        raise MeasureError(
            "a process that entered a region left no kernels. If it launched some, it was killed, left through "
            "os._exit, or was forked: start ranks with the spawn method, and wait for them to end (join)."
        )

    def _without_guests(self) -> list[Trace]:
        pids = {guest.pid for guest in self._guests}
        return [trace for trace in self.collected if trace.pid not in pids]


def check_lifetime(traces: Sequence[Trace], start_ns: int, end_ns: int) -> None:
    """A profiler on another clock would put kernels in the wrong rounds, or in none."""
    starts = [trace.dispatches.start_ns for trace in traces if trace.dispatches.start_ns is not None]
    if outside := sum(int(((each < start_ns) | (each > end_ns)).sum()) for each in starts):
        raise MeasureError(
            f"the profiler stamped {plural(outside, 'kernel')} outside the lifetime of the process, so its clock is "
            "not CLOCK_BOOTTIME, and kernels cannot be matched to tests. Use --rocprof-backend=torch, and report "
            "this with the output of `rocprof-gate doctor`."
        )


def all_traces(regions: Mapping[str, Sequence[Rank]]) -> list[Trace]:
    return list(dict.fromkeys(trace for ranks in regions.values() for rank in ranks for trace in rank.traces))


def _warmed(name: str, windows: Sequence[Window], warmup: int | None) -> Sequence[Window]:
    skipped = region_warmups(len(windows), warmup)
    if skipped >= len(windows):
        raise MeasureError(
            f'the region "{name}" was entered {plural(len(windows), "time")}, and the first {skipped} are warm-up. '
            "Enter it more often, or ask for less warm-up."
        )
    return windows[skipped:]
