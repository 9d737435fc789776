"""From a trace and its rounds to one process's samples."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .device import Device
from .kernel import Kernel, Resources
from .names import is_collective, matches
from .run import Counter, Process
from .samples import Samples
from .trace import Ints, Trace, Window


@dataclass(frozen=True)
class KernelFilter:
    """`kernels=` and `exclude=`. What they leave out is no part of the total either."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def keeps(self, name: str) -> bool:
        wanted = not self.include or any(matches(name, pattern) for pattern in self.include)
        return wanted and not any(matches(name, pattern) for pattern in self.exclude)


KEEP_ALL = KernelFilter()


class Rows(NamedTuple):
    """Some rows of a table, and the round (from 0) that each belongs to."""

    row: Ints
    round: Ints


NO_ROWS = Rows(np.empty(0, np.int64), np.empty(0, np.int64))


class Part(NamedTuple):
    """What one operating-system process, such as a rank, adds to a test."""

    trace: Trace
    dispatches: Rows
    copies: Rows = NO_ROWS


class StartIndex:
    """Finds the rows that start in given windows, at a cost that follows the rows found, not the trace's size."""

    def __init__(self, start_ns: Ints) -> None:
        self._order = np.argsort(start_ns, kind="stable")
        self._starts = start_ns[self._order]

    def within(self, windows: Sequence[Window]) -> Rows:
        bounds = np.asarray(windows, dtype=np.int64).reshape(-1, 2)
        first = np.searchsorted(self._starts, bounds[:, 0], side="left")
        counts = np.searchsorted(self._starts, bounds[:, 1], side="right") - first
        positions = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        return Rows(self._order[positions], np.repeat(np.arange(len(bounds)), counts))


def union_ns(start_ns: Ints, end_ns: Ints) -> int:
    """The time that at least one of the intervals covers."""
    if not len(start_ns):
        return 0
    order = np.argsort(start_ns, kind="stable")
    starts, reach = start_ns[order], np.maximum.accumulate(end_ns[order])
    return int(reach[-1] - starts[0] - np.maximum(starts[1:] - reach[:-1], 0).sum())


def groups(keys: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct key with its positions, in their original order."""
    order = np.argsort(keys, kind="stable")
    distinct, first = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, first[1:]), strict=False)


class _Launches(NamedTuple):
    """One kernel's launches on one device of one process."""

    lane: tuple[int, int]
    start_ns: Ints
    duration_ns: Ints
    round: Ints


def kernel_names(parts: Sequence[Part]) -> list[str]:
    """The names that the parts launched, before any filter."""
    tables = [(part.trace.dispatches, part.dispatches.row) for part in parts]
    return sorted({table.kernels[index].name for table, rows in tables for index in np.unique(table.kernel[rows])})


def devices_used(parts: Sequence[Part]) -> list[Device]:
    """The devices that ran the parts' kernels, the one with most launches first."""
    used: list[tuple[int, Device]] = []
    for trace, rows, _ in parts:
        if trace.dispatches.device is not None:
            keys, counts = np.unique(trace.dispatches.device[rows.row], return_counts=True)
            used += [(n, trace.devices[key]) for key, n in zip(keys, counts, strict=True) if key in trace.devices]
    return [device for _, device in sorted(used, key=lambda pair: -pair[0])]


def build_process(
    parts: Sequence[Part], rounds: int, keep: KernelFilter = KEEP_ALL, host_ns: Sequence[int] = ()
) -> Process | None:
    """Gather the parts' timed kernels into one sample; None if there are none."""
    launches, resources = _gather(parts, keep)
    if not launches:
        return None
    kernels: dict[Kernel, Samples] = {}
    total = np.zeros(rounds)
    per_device: dict[int, Ints] = defaultdict(lambda: np.zeros(rounds, np.int64))
    for kernel, lanes in launches.items():
        duration_ns, round_of = _fastest_rank(lanes) if is_collective(kernel.name) else _pooled(lanes)
        kernels[kernel] = Samples.of(duration_ns)
        total += np.bincount(round_of, duration_ns, rounds)
        for lane in lanes:
            per_device[lane.lane[1]] += np.bincount(lane.round, lane.duration_ns, rounds).astype(np.int64)

    readings = {}
    if sum(host_ns):
        every = [lane for lanes in launches.values() for lane in lanes]
        starts = np.concatenate([lane.start_ns for lane in every])
        busy_ns = union_ns(starts, starts + np.concatenate([lane.duration_ns for lane in every]))
        readings["busy_share"] = round(min(1.0, busy_ns / sum(host_ns)), 3)
    copies, copy_bytes = _copies(parts, rounds)
    device_ns = {f"GPU {n}": round(np.median(per_device[key])) for n, key in enumerate(sorted(per_device))}
    return Process(
        total=Samples.of(total),
        kernels=kernels,
        resources=resources,
        copies=copies,
        copy_bytes=copy_bytes,
        host=Samples.of(host_ns) if len(host_ns) else None,
        device_ns=device_ns if len(device_ns) > 1 else {},
        readings=readings,
        versions={name: version for part in parts for name, version in part.trace.versions.items()},
        card=next((device.card for device in devices_used(parts)), ""),
    )


def counter_means(parts: Sequence[Part], keep: KernelFilter = KEEP_ALL) -> dict[Kernel, dict[str, Counter]]:
    """Each kernel's counters, averaged over its dispatches, which is right for percentages too."""
    found: dict[Kernel, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for trace, rows, _ in parts:
        table = trace.dispatches
        for index, positions in groups(table.kernel[rows.row]) if table.counters else ():
            if keep.keeps(table.kernels[index].name):
                for name, column in table.counters.items():
                    values = column[rows.row[positions]]
                    found[table.kernels[index]][name] += values[np.isfinite(values)].tolist()
    means = {
        kernel: {name: Counter(float(np.mean(values)), len(values)) for name, values in counters.items() if values}
        for kernel, counters in found.items()
    }
    return {kernel: counters for kernel, counters in means.items() if counters}


def _gather(parts: Sequence[Part], keep: KernelFilter) -> tuple[dict[Kernel, list[_Launches]], dict[Kernel, Resources]]:
    launches: dict[Kernel, list[_Launches]] = defaultdict(list)
    resources: dict[Kernel, Resources] = {}
    for rank, (trace, rows, _) in enumerate(parts):
        table = trace.dispatches
        if table.start_ns is None or table.end_ns is None or trace.serialised:
            continue
        devices = np.zeros(len(rows.row), np.int64) if table.device is None else table.device[rows.row]
        for device, on_device in groups(devices):
            for index, positions in groups(table.kernel[rows.row[on_device]]):
                kernel, chosen = table.kernels[index], on_device[positions]
                if keep.keeps(kernel.name):
                    start_ns = table.start_ns[rows.row[chosen]]
                    duration_ns = table.end_ns[rows.row[chosen]] - start_ns
                    launches[kernel].append(_Launches((rank, device), start_ns, duration_ns, rows.round[chosen]))
                    if table.resources and table.resources[index] != Resources():
                        resources.setdefault(kernel, table.resources[index])
    return launches, resources


def _pooled(lanes: list[_Launches]) -> tuple[Ints, Ints]:
    return np.concatenate([lane.duration_ns for lane in lanes]), np.concatenate([lane.round for lane in lanes])


def _fastest_rank(lanes: list[_Launches]) -> tuple[Ints, Ints]:
    """The last rank to arrive waits for nobody, so its time is the collective's own."""
    if len({lane.lane for lane in lanes}) < len(lanes) or len({len(lane.round) for lane in lanes}) > 1:
        return _pooled(lanes)
    orders = [np.argsort(lane.start_ns, kind="stable") for lane in lanes]
    durations = [lane.duration_ns[order] for lane, order in zip(lanes, orders, strict=True)]
    return np.min(durations, axis=0), lanes[0].round[orders[0]]


def _copies(parts: Sequence[Part], rounds: int) -> tuple[dict[str, Samples], dict[str, int]]:
    durations: dict[str, list[Ints]] = defaultdict(list)
    sizes: dict[str, int] = defaultdict(int)
    for trace, _, rows in parts:
        table = trace.copies
        for index, positions in groups(table.name[rows.row]):
            chosen = rows.row[positions]
            durations[table.names[index]].append(table.end_ns[chosen] - table.start_ns[chosen])
            if table.size_bytes is not None:
                sizes[table.names[index]] += int(table.size_bytes[chosen].sum())
    samples = {name: Samples.of(np.concatenate(pieces)) for name, pieces in durations.items()}
    return samples, {name: size // rounds for name, size in sizes.items() if size > 0}
