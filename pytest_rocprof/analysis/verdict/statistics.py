"""Applies the rule to each statistic of a series, with the limit and the assumed noise that suit it.

`old` and `new` are blocks of `samples.Table`: arrays by series, process and column.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from ...model.run import BASELINE_PROCESSES
from ...model.trace import Floats, Ints
from ..samples import BANDS, CENTRE, COUNT, ERROR, LAUNCHES, MEAN, P5, P50, P95, P99, THINNING, middle
from .rule import FAIL_ALPHA, Flags, Prior, judge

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


class Allowance(NamedTuple):
    """The rise that each series is allowed. `negligible_ns` is a second floor, for durations but not launch counts."""

    threshold: Floats
    floor_ns: Floats
    negligible_ns: Floats


class Statistic(NamedTuple):
    name: Name
    column: int
    #: Which series it is judged for, and the rise that is allowed in each, as a logarithm.
    judged: Flags
    limit: Floats


class Outcome(NamedTuple):
    """The rule's judgement of one statistic of one series. Sizes are fractions."""

    statistic: Name
    column: int
    limit: float
    change: float
    low: float
    high: float
    noise: float
    critical: float
    detectable: float
    p_value: float
    slower: bool
    confirmed: bool
    cleared: bool
    faster: bool


def judge_statistics(
    old: Floats, new: Floats, allowed: Allowance, rivals: Callable[[int, Floats], Ints], *, part: bool
) -> Iterator[tuple[int, Outcome]]:
    """By row: the median of every series, and then each other statistic that is over its limit.

    `rivals` takes a column and sizes. `part` says that these series are kernels or copies, and no totals.
    """

    def judged(statistic: Statistic, alpha: float = FAIL_ALPHA) -> Iterator[tuple[int, Outcome]]:
        name, column, chosen, limit = statistic
        before, after = logarithms(old, column), logarithms(new, column)
        if column != CENTRE:  # No estimate can be over the limit if no pair of processes is.
            chosen = chosen & (after.max(axis=1) - before.min(axis=1) > limit)
        if not len(rows := np.flatnonzero(chosen)):
            return
        assumed = prior(old[rows], new[rows], column, part)
        j = judge(before[rows], after[rows], limit[rows], assumed, partial(rivals, column), alpha)
        # The cap keeps the figures finite where the noise is absurd.
        sizes = np.expm1(np.minimum([limit[rows], j.change, j.low, j.high, j.noise, j.critical, j.detectable], 100))
        columns = [rows, *sizes, j.p_value, j.slower, j.confirmed, j.cleared, j.faster]
        wanted = (column == CENTRE) | (j.change > limit[rows])
        for row, *values in zip(*(each[wanted].tolist() for each in columns), strict=True):
            yield row, Outcome(name, column, *values)

    limit = _limit(old, allowed)
    medians = dict(judged(Statistic("p50", CENTRE, np.ones(len(old), bool), limit)))
    # Interference only adds time, so the fastest launches can confirm a slower median that is too noisy by itself.
    # As a second try at the same question, that test gets half the level.
    unconfirmed = np.array([each.change > each.limit and not each.confirmed for each in medians.values()])
    second_try = Statistic("p50", P5, unconfirmed, _limit(old, allowed, P5))
    for row, fastest in judged(second_try, FAIL_ALPHA / 2):
        if fastest.confirmed:
            medians[row] = medians[row]._replace(slower=True, confirmed=True, p_value=fastest.p_value)
    yield from medians.items()
    for statistic in _beyond_the_median(old, new, allowed, part):
        yield from judged(statistic)


def _limit(old: Floats, allowed: Allowance, column: int = P50, least: float = 0.0) -> Floats:
    threshold, floor_ns = np.maximum(allowed.threshold, least), np.maximum(allowed.floor_ns, allowed.negligible_ns)
    return np.asarray(np.log1p(np.maximum(threshold, floor_ns / np.maximum(_typical(old, column), 1))))


def _beyond_the_median(old: Floats, new: Floats, allowed: Allowance, part: bool) -> Iterator[Statistic]:
    """What can get slower while the median stays."""

    def limit(column: int, least: float) -> Floats:
        # These statistics wander, so a rise of under two standard deviations is not worth more processes.
        noise = logarithms(old, column).std(axis=1)
        # A quantile can sit on the edge of the outliers with no process showing it. A mean has no such edge.
        if column != MEAN or old.shape[1] < BASELINE_PROCESSES:
            noise = np.maximum(noise, _sampling_error(old, column))
        return np.asarray(np.maximum(_limit(old, allowed, column, least), 2 * noise))

    for column in TAIL_SAMPLES:
        judged = has_tail(old, column) & has_tail(new, column, share=0.5)
        yield Statistic("p95" if column == P95 else "p99", column, judged, limit(column, TAIL_THRESHOLD))
    if (judged := unlike(old) & _same_launches(old, new)).any():
        thinning = np.maximum(old[:, :, THINNING].max(axis=1), new[:, :, THINNING].max(axis=1))
        yield from (Statistic("share", band, judged, limit(band, TAIL_THRESHOLD) + thinning) for band in BANDS)
    if not part:
        yield Statistic("mean", MEAN, old[:, :, COUNT].min(axis=1) > 1, limit(MEAN, 0))
        return
    # More launches count when they cost more time: work that was split in two is no regression.
    threshold, floor_ns, _ = allowed
    before, after = _typical(old, LAUNCHES), _typical(new, LAUNCHES)
    before_ns, after_ns = before * _typical(old, MEAN), after * _typical(new, MEAN)
    more = (after - before >= EXTRA_LAUNCHES) & (after_ns - before_ns > np.maximum(threshold * before_ns, floor_ns))
    yield Statistic("launches", LAUNCHES, more, np.log1p(threshold))


def has_tail(side: Floats, column: int, share: float = 1.0) -> Flags:
    """Slower code gets fewer rounds in a fixed time, so the current side needs only a `share` of the samples."""
    return np.asarray(side[:, :, COUNT].min(axis=1) >= share * TAIL_SAMPLES.get(column, 0))


def unlike(side: Floats) -> Flags:
    return _typical(side, P95) >= UNLIKE * np.maximum(_typical(side, P5), 1)


def _same_launches(old: Floats, new: Floats) -> Flags:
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
