"""Sums up each series in one run, for all of a suite's series at once."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ...model.kernel import Kernel, Resources
from ...model.run import Counter, Entry
from ..samples import ERROR, LAUNCHES, MEAN, P50, P95, P99, Table, middle, positions_by
from .pairing import Track
from .values import Side


def tabulate(tracks: Sequence[Track | None], *, totals: Iterable[int] = ()) -> Table:
    """`totals` are the positions of the tracks that add up a test's kernels."""
    table = Table([track.samples if track else () for track in tracks], [track.rounds for track in tracks if track])
    for position in totals:
        track = tracks[position]
        # One round shows no spread of its own, so it gets the spread of the launches in it.
        for row, process in enumerate(track.entry.processes if track else (), table.starts[position]):
            if process.rounds == 1:
                variance = sum(float(each.ns.var()) * each.count for each in process.kernels.values())
                table.rows[row, ERROR + P50] = math.sqrt(variance) / max(table.rows[row, P50], 1)
    return table


def sides_of(tracks: Sequence[Track | None], table: Table) -> list[Side | None]:
    """Each figure is that of the median process."""
    figures = np.zeros((len(tracks), 5))
    for size, positions in positions_by(table.sizes).items():
        if size:
            block = table.block(positions)
            figures[positions, :4] = middle(block[:, :, [P50, P95, P99, MEAN]])
            figures[positions, 4] = block[:, :, LAUNCHES].sum(axis=1)
    return [track and _side(track, *row) for track, row in zip(tracks, figures.tolist(), strict=True)]


def _side(track: Track, p50_ns: float, p95_ns: float, p99_ns: float, mean_ns: float, launches: float) -> Side:
    entry, kernel = track.entry, track.kernels[0] if track.kernels else None
    launches /= len(entry.processes)
    if kernel is None:
        return Side(p50_ns, p95_ns, p99_ns, track.samples, launches, mean_ns=mean_ns)
    counters = _counters(entry, track.kernels) if entry.counters else {}
    resources, shapes = _resources(entry, kernel), len(track.kernels)
    return Side(p50_ns, p95_ns, p99_ns, track.samples, launches, kernel, resources, counters, mean_ns, shapes)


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
