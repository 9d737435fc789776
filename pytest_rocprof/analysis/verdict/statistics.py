"""The statistics that the rule is applied to, each with its limit and its assumed noise.

`old` and `new` are blocks of `samples.Table`: arrays by series, process and column.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from ...model.trace import Floats
from ..samples import BANDS, COUNT, ERROR, LAUNCHES, MEAN, P5, P50, P95, P99, THINNING, middle
from .rule import Flags, Prior

Name = Literal["p50", "p95", "p99", "mean", "share", "launches"]

#: With this many samples in a process, two lie beyond the quantile, so that one stray launch does not set it.
TAIL_SAMPLES = {P95: 40, P99: 200}
#: A few launches follow interrupts and neighbours as well as the code, so their threshold is at least this.
TAIL_THRESHOLD = 0.10
#: Launches per round must rise by this much, as a one-off launch is a larger share of fewer rounds.
EXTRA_LAUNCHES = 0.5
#: A kernel whose P95 is this many times its P5 does unlike work under one name and shape, as in a sweep.
UNLIKE = 2
#: Its launches are compared rank by rank only if their number moved by no more than this share.
SAME_LAUNCHES = 0.01
#: On a steady GPU two processes differ by about 1%, which is this much each.
ASSUMED_NOISE = 0.007
#: The launch overhead in a short kernel's time differs between processes too: by up to this time, or this share.
JITTER_NS, MOST_JITTER = 300, 0.05
#: Fewer launches of a kernel show no spread, and a single one can take twice as long by chance.
_FEWEST_LAUNCHES = 3


class Statistic(NamedTuple):
    name: Name
    column: int
    #: Which series it is judged for, and the rise that is allowed in each, as a logarithm.
    judged: Flags
    limit: Floats


def median_limit(old: Floats, threshold: Floats, floor_ns: Floats, column: int = P50) -> Floats:
    return np.asarray(np.log1p(np.maximum(threshold, floor_ns / np.maximum(_typical(old, column), 1))))


def beyond_the_median(old: Floats, new: Floats, threshold: Floats, floor_ns: Floats, part: bool) -> Iterator[Statistic]:
    """What can get slower while the median stays. `part` says that these are kernels or copies, and no totals."""

    def limit(column: int, least: float) -> Floats:
        # These statistics wander, so a rise of under two standard deviations is not worth more processes.
        noise = np.maximum(logarithms(old, column).std(axis=1), _sampling_error(old, column))
        return np.asarray(np.maximum(median_limit(old, np.maximum(threshold, least), floor_ns, column), 2 * noise))

    for column in TAIL_SAMPLES:
        judged = has_tail(old, column) & has_tail(new, column, share=0.5)
        yield Statistic("p95" if column == P95 else "p99", column, judged, limit(column, TAIL_THRESHOLD))
    if not part:
        yield Statistic("mean", MEAN, old[:, :, COUNT].min(axis=1) > 1, limit(MEAN, 0))
        return
    if (judged := unlike(old) & same_launches(old, new)).any():
        thinning = np.maximum(old[:, :, THINNING].max(axis=1), new[:, :, THINNING].max(axis=1))
        yield from (Statistic("share", band, judged, limit(band, TAIL_THRESHOLD) + thinning) for band in BANDS)
    # More launches count when they cost more time: work that was split in two is no regression.
    before, after = _typical(old, LAUNCHES), _typical(new, LAUNCHES)
    before_ns, after_ns = before * _typical(old, MEAN), after * _typical(new, MEAN)
    more = (after - before >= EXTRA_LAUNCHES) & (after_ns - before_ns > np.maximum(threshold * before_ns, floor_ns))
    yield Statistic("launches", LAUNCHES, more, np.log1p(threshold))


def has_tail(side: Floats, column: int, share: float = 1.0) -> Flags:
    """Slower code gets fewer rounds in a fixed time, so the current side needs only a `share` of the samples."""
    return np.asarray(side[:, :, COUNT].min(axis=1) >= share * TAIL_SAMPLES.get(column, 0))


def unlike(side: Floats) -> Flags:
    return _typical(side, P95) >= UNLIKE * np.maximum(_typical(side, P5), 1)


def same_launches(old: Floats, new: Floats) -> Flags:
    return np.abs(_typical(new, LAUNCHES) / _typical(old, LAUNCHES) - 1) <= SAME_LAUNCHES


def logarithms(side: Floats, column: int) -> Floats:
    return np.asarray(np.log(side[:, :, column] if column == LAUNCHES else np.maximum(side[:, :, column], 1)))


def prior(old: Floats, new: Floats, column: int, part: bool) -> Prior:
    if column == LAUNCHES:
        return Prior(np.full(len(old), ASSUMED_NOISE), np.zeros(len(old)))
    error = np.hypot(*(_sampling_error(side, column if column <= MEAN else P50) for side in (old, new))) / np.sqrt(2)
    too_few = part & (np.minimum(_typical(old, COUNT), _typical(new, COUNT)) < _FEWEST_LAUNCHES)
    jitter = np.minimum(JITTER_NS / np.maximum(_typical(old, column), 1), MOST_JITTER)
    return Prior(np.where(too_few, np.log(2), np.hypot(ASSUMED_NOISE, error)), jitter)


def _sampling_error(side: Floats, column: int) -> Floats:
    return np.sqrt((side[:, :, ERROR + column] ** 2).mean(axis=1)) if column <= MEAN else np.zeros(len(side))


def _typical(side: Floats, column: int) -> Floats:
    return middle(side[:, :, column])
