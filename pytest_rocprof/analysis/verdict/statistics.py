"""Statistics of launches: what each process's samples come to, and the Mann-Whitney test between two sides."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TypeVar

import numpy as np
from scipy.special import bdtrc

from ...model.samples import QUANTILES, Samples, kept_ranks
from ...model.trace import Floats, Ints

#: The columns of `describe`. MIDDLE averages P30 to P70, so unlike P50 it cannot jump by a whole timer tick or mode.
P50, P95, P99, MIDDLE, MEAN, COUNT = range(6)
#: Add this to P50, P95 or P99 for the column of its relative standard error.
ERROR = 6
_MIDDLE_QUANTILES = (0.3, 0.4, 0.5, 0.6, 0.7)
#: Converting ticks to nanoseconds moves a duration by up to this.
ROUNDING_NS = 2
#: Bounds the memory of one batch.
_BATCH_VALUES = 2**20

_Key = TypeVar("_Key", bound=Hashable)


def positions_by(keys: Iterable[_Key]) -> dict[_Key, list[int]]:
    found = defaultdict(list)
    for position, key in enumerate(keys):
        found[key].append(position)
    return found


def describe(samples: Sequence[Samples]) -> Floats:
    """One row for each of `samples`. Those of one size are done together, as a suite has a great many."""
    table = np.empty((len(samples), ERROR + len(QUANTILES)))
    for (count, kept), positions in positions_by((each.count, len(each.ns)) for each in samples).items():
        step = max(1, _BATCH_VALUES // kept)
        for batch in (positions[start : start + step] for start in range(0, len(positions), step)):
            table[batch] = _describe_alike(np.array([samples[position].ns for position in batch]), count)
    return table


def _describe_alike(values: Ints, count: int) -> Floats:
    ranks, q = kept_ranks(count, values.shape[1]), np.array(QUANTILES)
    # The rank of a sample quantile is binomial. Two standard deviations each way are wide enough to span ties.
    reach = 2 * np.sqrt(q * (1 - q) / count)
    wanted = np.concatenate([q, q - reach, q + reach, _MIDDLE_QUANTILES])
    at = np.interp(wanted * (count - 1), ranks, np.arange(len(ranks)))
    below, above = values[:, np.floor(at).astype(int)], values[:, np.ceil(at).astype(int)]
    exact, low, high, middle = np.split(below + (above - below) * (at % 1), [3, 6, 9], axis=1)
    mean = (values * _weights(ranks)).sum(axis=1) / count
    errors = (high - low) / 4 / np.maximum(exact, 1)
    return np.column_stack([exact, middle.mean(axis=1), mean, np.full(len(values), count), errors])


def _weights(ranks: Ints) -> Floats:
    """How many durations each held value stands for."""
    return np.diff(np.concatenate([[-0.5], (ranks[1:] + ranks[:-1]) / 2, [ranks[-1] + 0.5]]))


def centre(values: Floats) -> Floats:
    """The typical process, along axis 1: the mean without the highest and lowest fifth, so one jump moves nothing."""
    count = values.shape[1]
    cut = (count + 2) // 5
    kept = np.sort(values, axis=1)[:, cut : count - cut]
    return np.asarray(kept[:, 0] + (kept - kept[:, :1]).mean(axis=1))


def blocks(sizes: Sequence[int]) -> Iterator[tuple[list[int], Ints]]:
    """For runs of rows that lie end to end: the runs of each size, and a matrix of their row numbers."""
    starts = np.cumsum([0, *sizes])
    for size, positions in positions_by(sizes).items():
        yield positions, starts[positions][:, None] + np.arange(size)


def pool(samples: Sequence[Samples]) -> Samples:
    """The samples as one. Where any was thinned, so is the result."""
    if len(samples) == 1:
        return samples[0]
    values, count = np.concatenate([each.ns for each in samples]), sum(each.count for each in samples)
    if len(values) == count:
        return Samples.of(values)
    order = np.argsort(values)
    weights = np.concatenate([_weights(each.ranks) for each in samples])[order]
    ranks = np.cumsum(weights) - (weights + 1) / 2
    return Samples(np.interp(kept_ranks(count, len(values)), ranks, values[order]).round().astype(np.int64), count)


def mann_whitney(before: Sequence[Samples], after: Sequence[Samples]) -> tuple[float, float]:
    """The p-values that `after` is slower, and that it is faster.

    As scipy's asymptotic test, with its corrections for ties and continuity, at a tenth of the cost of a call.
    """
    old, new = _launches(before), _launches(after)
    pairs, size = len(old) * len(new), len(old) + len(new)
    # The lowest bit tells the sides apart, so that one sort ranks both.
    keys = np.concatenate([old * 2, new * 2 + 1])
    keys.sort()
    values = keys >> 1
    edges = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [size]])
    if len(edges) == 2:
        return 1.0, 1.0
    starts, ends = edges[:-1], edges[1:]
    rank_sum = int(np.add.reduceat(keys & 1, starts) @ (starts + ends + 1)) / 2
    excess = rank_sum - len(new) * (len(new) + 1) / 2 - pairs / 2
    ties = float(((ends - starts).astype(np.float64) ** 3).sum()) - size
    scale = math.sqrt(pairs / 6 * (size + 1 - ties / (size * (size - 1))))
    return math.erfc((excess - 0.5) / scale) / 2, math.erfc((-excess - 0.5) / scale) / 2


def more_exceed(before: Sequence[Samples], after: Sequence[Samples], level_ns: float) -> float:
    """The p-value that a larger share of `after` takes longer than `level_ns`, by a binomial test of the counts."""
    old, new = (round(sum(_count_above(each, level_ns) for each in side)) for side in (before, after))
    old_size, new_size = (sum(each.count for each in side) for side in (before, after))
    return float(bdtrc(new - 1, old + new, new_size / (old_size + new_size))) if new else 1.0


def timer_step_ns(samples: Sequence[Samples]) -> int:
    """The smallest gap between durations, rounding aside; 0 if they are all alike."""
    gaps = np.diff(np.unique(np.concatenate([each.ns for each in samples])))
    return int(min(gaps[gaps > ROUNDING_NS], default=0))


def _count_above(samples: Samples, level_ns: float) -> float:
    return float(_weights(samples.ranks)[samples.ns > level_ns].sum())


def _launches(processes: Sequence[Samples]) -> Ints:
    return np.concatenate(
        [each.ns if len(each.ns) == each.count else each.ns[_evenly(each.count, len(each.ns))] for each in processes],
        dtype=np.int64,
    )


@lru_cache(maxsize=1024)
def _evenly(count: int, kept: int) -> Ints:
    """Thinning favours the tail. These positions undo that, so that thinned samples do not look slower."""
    wanted = (np.arange(kept) + 0.5) * count / kept - 0.5
    return np.asarray(np.interp(wanted, kept_ranks(count, kept), np.arange(kept)).round(), dtype=np.intp)
