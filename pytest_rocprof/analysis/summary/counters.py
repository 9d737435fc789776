"""Each kernel name's counters, as means per dispatch, which is right for percentages too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...model.rounds import groups
from ...model.run import Counter
from ...model.trace import Floats, Trace
from .passes import counter_columns


def counters_by_kernel(traces: Sequence[Trace]) -> dict[str, dict[str, Counter]]:
    sums: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(lambda: [0.0, 0]))
    for table, counter, column in counter_columns(traces):
        known = np.isfinite(column)
        totals, counts = np.bincount(table.kernel[known], column[known]), np.bincount(table.kernel[known])
        for index in np.flatnonzero(counts):
            entry = sums[table.kernels[index].name][counter]
            entry[0], entry[1] = entry[0] + float(totals[index]), entry[1] + int(counts[index])
    return {
        name: {counter: Counter(total / count, int(count)) for counter, (total, count) in found.items()}
        for name, found in sums.items()
    }


def dimensions_by_kernel(traces: Sequence[Trace]) -> dict[str, dict[tuple[str, str], tuple[float, ...]]]:
    pieces: dict[tuple[str, tuple[str, str], int], list[Floats]] = defaultdict(list)
    for table, counter, column in counter_columns(traces):
        known = np.flatnonzero(np.isfinite(column))
        for key in (key for key in table.dimensions if key[0] == counter):
            rows = known[np.isfinite(table.dimensions[key][known]).all(axis=1)]
            for index, positions in groups(table.kernel[rows]):
                units = table.dimensions[key][rows[positions]]
                pieces[table.kernels[index].name, key, units.shape[1]].append(units)
    means: dict[str, dict[tuple[str, str], tuple[float, ...]]] = defaultdict(dict)
    for (name, key, _), found in pieces.items():
        means[name].setdefault(key, tuple(np.concatenate(found).mean(axis=0).tolist()))
    return means
