"""Sums up each series in one run, for all of a suite's series at once."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ...model.kernel import Kernel, Resources
from ...model.run import Counter, Entry
from ...model.trace import Floats
from ..verdict.statistics import COUNT, ERROR, MEAN, P50, P95, P99, blocks, centre, describe
from .pairing import Track
from .values import Side


class Sides:
    """Tracks, by position. `table` has a row of `describe` for each of their processes, track after track."""

    def __init__(self, tracks: Sequence[Track | None]) -> None:
        present = [track for track in tracks if track]
        self.sizes = [len(track.samples) if track else 0 for track in tracks]
        self.starts = np.cumsum([0, *self.sizes])
        self.table = describe([samples for track in present for samples in track.samples])
        self.launches: Floats = self.table[:, COUNT] / [rounds for track in present for rounds in track.rounds]
        typical = np.zeros((len(tracks), self.table.shape[1]))
        self.fewest, launches = np.zeros(len(tracks)), np.zeros(len(tracks))
        for positions, rows in blocks(self.sizes):
            if rows.size:
                typical[positions] = centre(self.table[rows])
                self.fewest[positions] = self.table[rows, COUNT].min(axis=1)
                launches[positions] = self.launches[rows].sum(axis=1)
        self.quantiles = typical[:, [P50, P95, P99]]
        values = np.column_stack([self.quantiles, typical[:, MEAN], launches]).tolist()
        self.sides = [track and _side(track, *row) for track, row in zip(tracks, values, strict=True)]

    def widen_single_rounds(self, position: int, entry: Entry) -> None:
        """One round shows no spread of its own, so give the total at `position` the spread of the launches in it."""
        for row, process in enumerate(entry.processes, self.starts[position]):
            if process.rounds == 1:
                variance = sum(float(each.ns.var()) * each.count for each in process.kernels.values())
                self.table[row, ERROR + P50] = math.sqrt(variance) / max(self.table[row, P50], 1)


def _side(track: Track, p50_ns: float, p95_ns: float, p99_ns: float, mean_ns: float, launches: float) -> Side:
    entry, kernel = track.entry, track.kernels[0] if track.kernels else None
    launches /= len(entry.processes)
    if kernel is None:
        return Side(p50_ns, p95_ns, p99_ns, track.samples, launches, mean_ns=mean_ns)
    counters = _counters(entry, track.kernels) if entry.counters else {}
    return Side(p50_ns, p95_ns, p99_ns, track.samples, launches, kernel, _resources(entry, kernel), counters, mean_ns)


def _resources(entry: Entry, kernel: Kernel) -> Resources | None:
    for process in reversed(entry.processes):
        if kernel in process.resources:
            return process.resources[kernel]
    return None


def _counters(entry: Entry, kernels: Sequence[Kernel]) -> dict[str, float]:
    """Counter files may give a launch's size but not its shape, so the size or the name alone may have to do."""
    found = [kernel for kernel in kernels if kernel in entry.counters]
    if not found:
        named = [kernel for kernel in entry.counters if kernel.name == kernels[0].name]
        sizes = {math.prod(kernel.grid) for kernel in kernels}
        found = [kernel for kernel in named if math.prod(kernel.grid) in sizes] or named
    return mean_counters([entry.counters[kernel] for kernel in found])


def mean_counters(kernels: Sequence[Mapping[str, Counter]]) -> dict[str, float]:
    """Each counter's mean over the dispatches of several kernels."""
    means = {}
    for name in sorted({name for counters in kernels for name in counters}):
        found = [counters[name] for counters in kernels if name in counters]
        weights = [max(counter.dispatches, 1) for counter in found]
        means[name] = sum(c.mean * (weight / sum(weights)) for c, weight in zip(found, weights, strict=True))
    return means
