"""Whether a statistic rose between two sets of processes. docs/method.md explains the rule.

Every array has a row for each series. Values are logarithms, so a difference is a ratio, and positive is slower.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from ...model.run import BASELINE_PROCESSES
from ...model.trace import Floats, Ints
from ..samples import middle
from .schedule import ENOUGH_PROCESSES

Flags = NDArray[np.bool_]

#: The significance level of a failure at one look, shared by all the series that are noisy enough to fake it.
FAIL_ALPHA = 0.002
#: The level at which one look clears a series. Over all looks, under 5% of slowdowns at the threshold are cleared.
CLEAR_ALPHA = 0.01
#: The level of the t test, for runs too short to reach FAIL_ALPHA by ranks. Five a side reach 0.004 at best.
SHORT_RUN_ALPHA = 0.005
#: A short run may not fail if the suite's jumping series would fake its result in more than this share of builds.
SHORT_RUN_LUCK = 0.01
#: But this many never stop it: with very few processes, the series' own chance of a fluke is as large as theirs.
FEW_RIVALS = 2
#: Intervals leave this probability on either side, so they have 90% confidence.
INTERVAL_ALPHA = 0.05
#: Medians that tie on a coarse timer do not prove that there is no noise.
LEAST_NOISE = 0.001
#: An assumed noise is trusted as much as one that was measured with this many degrees of freedom.
ASSUMED_DF = 10
#: A slowdown this many standard errors beyond the critical value is caught four times in five.
_POWER = 0.84
#: The mean range of five normal values, in standard deviations.
_RANGE_OF_FIVE = 2.3
#: Beyond this many pairs of processes, the normal approximation to U is as good as the exact distribution.
_MOST_EXACT_PAIRS = 2500


class Prior(NamedTuple):
    """What is assumed where there are too few processes to measure the noise."""

    #: The standard deviation between processes.
    noise: Floats
    #: A further shift that does not count towards a failure.
    jitter: Floats


class Judgement(NamedTuple):
    #: The estimate, and its 90% interval.
    change: Floats
    low: Floats
    high: Floats
    #: The standard deviation between processes.
    noise: Floats
    #: The p-value that decides: that it is slower if the estimate is over the limit, else that it is not.
    p_value: Floats
    #: The change at which a run of this length starts to fail, and the one that fails four times in five.
    critical: Floats
    detectable: Floats
    #: Shown to be over the limit; and shown so by the exact test, so that no more processes are needed.
    slower: Flags
    confirmed: Flags
    #: Shown to be under the limit; and to have fallen by more than it.
    cleared: Flags
    faster: Flags


def judge(
    old: Floats, new: Floats, limit: Floats, prior: Prior, rivals: Callable[[Floats], Ints], alpha: float = FAIL_ALPHA
) -> Judgement:
    """`old` and `new` have a column for each process, and `limit` is the rise that is allowed.

    Given sizes, `rivals` counts the series in the whole baseline whose `spread` is at least each size.
    """
    m, n = old.shape[1], new.shape[1]
    ranks, t_test = _RankTest.of(old, new), _TTest.of(old, new, prior.noise)
    # With too few processes, no ranking could clear a series.
    test = ranks if ranks.least_p <= CLEAR_ALPHA else t_test
    change = test.change
    # The processes of one side share a card and a day, so a shift of half the limit is no evidence, however steady.
    drift, over, under = limit / 2, change > limit, change < -limit

    others = np.zeros(len(old), int)
    if over.any():
        half = change[over] / 2
        others[over] = np.maximum(rivals(half) - (spread(old, prior.noise)[over] >= half), 0)
    p_ranks = ranks.p_above(drift)
    confirmed = over & (p_ranks <= alpha / (others + 1))

    # Where even a perfect ranking would not be enough, require one, and let the size of the gap decide.
    short = ~confirmed & (p_ranks == ranks.least_p)
    short &= (others <= max(SHORT_RUN_LUCK / _two_level_chance(m, n), FEW_RIVALS)) | (m == 1)
    gap = drift + _unmeasured_share(m, n) * prior.jitter
    # One slow process among several adds variance, but is no evidence against a rise.
    capped = np.minimum(new, np.sort(new, axis=1)[:, -2:-1]) if n >= BASELINE_PROCESSES else new
    p_gap = _TTest.of(old, capped, prior.noise).p_above(gap)
    slower = confirmed | (over & short & (p_gap <= SHORT_RUN_ALPHA / (others + 1)))

    p_within, p_fell = test.p_below(limit), test.p_below(-drift)
    faster = under & (p_fell <= CLEAR_ALPHA)
    critical = np.maximum(limit, gap + t_test.margin(SHORT_RUN_ALPHA))
    return Judgement(
        change,
        *test.interval(),
        noise=t_test.noise,
        p_value=np.where(over, np.where(short, p_gap, p_ranks), np.where(faster, p_fell, p_within)),
        critical=critical,
        detectable=critical + _POWER * t_test.error,
        slower=slower,
        confirmed=confirmed,
        # So few processes get only one or two looks, so they need no stricter level than the interval.
        cleared=p_within <= (INTERVAL_ALPHA if _unmeasured_share(m, n) else CLEAR_ALPHA),
        faster=faster,
    )


def spread(values: Floats, assumed_noise: Floats) -> Floats:
    """From the fastest process to the slowest. For one process, it is what five would be expected to span."""
    return np.asarray(np.ptp(values, axis=1)) if values.shape[1] > 1 else _RANGE_OF_FIVE * assumed_noise


def mean_margin(values: Floats, assumed_noise: float) -> float:
    """Half the 90% interval of the mean of one series, which has a value for each process."""
    n = len(values)
    if n == 1:
        return float(-ndtri(INTERVAL_ALPHA) * assumed_noise)
    return float(-stdtrit(n - 1, INTERVAL_ALPHA) * max(values.std(ddof=1), LEAST_NOISE) / np.sqrt(n))


@lru_cache(maxsize=256)
def u_distribution(m: int, n: int) -> Floats:
    """P(U <= u) for each u from 0, where two samples of these sizes come from one distribution.

    scipy.stats has it too, but takes longer to import than a large comparison takes to run.
    """
    if m * n > _MOST_EXACT_PAIRS:
        return np.asarray(ndtr((np.arange(m * n + 1) + 0.5 - m * n / 2) / np.sqrt(m * n * (m + n + 1) / 12)))
    # The numbers of orderings with each U are the coefficients of the product of (1 - q**(n + i)) / (1 - q**i).
    counts = [1] + [0] * (m * n)
    for i in range(1, m + 1):
        for u in range(m * n, n + i - 1, -1):
            counts[u] -= counts[u - n - i]
        for u in range(i, m * n + 1):
            counts[u] += counts[u - i]
    return np.asarray(np.cumsum(np.array(counts, float)) / comb(m + n, m))


def _two_level_chance(m: int, n: int) -> float:
    """At worst, how often a series with two levels has all old processes on the lower and all new on the upper."""
    return max((m / (m + n)) ** m * (n / (m + n)) ** n, 1e-300)


def _unmeasured_share(m: int, n: int) -> float:
    return max(ENOUGH_PROCESSES - m - n, 0) / (ENOUGH_PROCESSES - 2)


class _RankTest(NamedTuple):
    """The exact Mann-Whitney test, with the Hodges-Lehmann estimate and interval that belong to it."""

    #: Every new process less every old one, sorted.
    differences: Floats
    null: Floats

    @classmethod
    def of(cls, old: Floats, new: Floats) -> _RankTest:
        differences = (new[:, None, :] - old[:, :, None]).reshape(len(old), -1)
        return cls(np.sort(differences, axis=1), u_distribution(old.shape[1], new.shape[1]))

    @property
    def change(self) -> Floats:
        return middle(self.differences)

    @property
    def least_p(self) -> float:
        return float(self.null[0])

    def p_above(self, bound: Floats) -> Floats:
        return np.asarray(self.null[(self.differences <= bound[:, None]).sum(axis=1)])

    def p_below(self, bound: Floats) -> Floats:
        return np.asarray(self.null[(self.differences > bound[:, None]).sum(axis=1)])

    def interval(self) -> tuple[Floats, Floats]:
        rank = int(np.searchsorted(self.null, INTERVAL_ALPHA, side="right"))
        return self.differences[:, rank - 1], self.differences[:, -rank]


class _TTest(NamedTuple):
    """Student's t test. Both sides get the larger variance, since a pooled one is too bold at unequal sizes."""

    change: Floats
    noise: Floats
    error: Floats
    df: Floats

    @classmethod
    def of(cls, old: Floats, new: Floats, assumed_noise: Floats) -> _TTest:
        m, n = old.shape[1], new.shape[1]
        variances = [side.var(axis=1, ddof=min(side.shape[1] - 1, 1)) for side in (old, new)]
        measured = (1 - _unmeasured_share(m, n)) * np.maximum(*variances)
        variance = np.maximum(measured + _unmeasured_share(m, n) * assumed_noise**2, LEAST_NOISE**2)
        # Where the assumed part outweighs the measured one, it adds degrees of freedom, as in Satterthwaite's formula.
        df = np.full(len(old), m + n - 2.0)
        if _unmeasured_share(m, n):
            df = np.minimum((ENOUGH_PROCESSES - 2) * (variance / np.maximum(measured, variance / 2)) ** 2, ASSUMED_DF)
        noise = np.sqrt(variance)
        return cls(new.mean(axis=1) - old.mean(axis=1), noise, noise * np.sqrt(1 / m + 1 / n), df.round())

    def p_above(self, bound: Floats) -> Floats:
        return np.asarray(stdtr(self.df, (bound - self.change) / self.error))

    def p_below(self, bound: Floats) -> Floats:
        return np.asarray(stdtr(self.df, (self.change - bound) / self.error))

    def interval(self) -> tuple[Floats, Floats]:
        margin = self.margin(INTERVAL_ALPHA)
        return self.change - margin, self.change + margin

    def margin(self, alpha: float) -> Floats:
        """The rise that noise alone exceeds with this probability."""
        distinct, position = np.unique(self.df, return_inverse=True)  # The quantile is slow to compute.
        return np.asarray(-stdtrit(distinct, alpha)[position] * self.error)
