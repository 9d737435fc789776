"""What the processes say about each series, before any threshold or any other series is considered."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields

import numpy as np

from ...model.trace import Floats
from .shift import ASSUMED_JITTER_NS, MOST_JITTER, Known, estimate, spread
from .statistics import ERROR, MIDDLE, P50, centre

#: Intervals leave this chance on either side, as in the usual test for equivalence.
INTERVAL_TAIL = 0.05


@dataclass(frozen=True)
class Evidence:
    """One value for each series. Sizes are differences of logarithms, and positive is slower."""

    #: Between the typical processes of the two sides.
    size: Floats
    #: The interval around `size`.
    low: Floats
    high: Floats
    #: The standard deviation between processes, and the standard error and degrees of freedom of the t test.
    noise: Floats
    error: Floats
    freedom: Floats
    chance_slower: Floats
    chance_faster: Floats
    #: From the baseline's typical process to the fastest current one.
    least: Floats
    #: The size and the chance if, by bad luck, the slowest processes had all been the current ones.
    worst_size: Floats
    worst_chance: Floats
    #: How often that luck strikes; zero where the sides are apart already, so that it need not be luck.
    worst_odds: Floats

    @classmethod
    def blank(cls, length: int) -> Evidence:
        return cls(*np.zeros((len(fields(cls)), length)))

    def fill(self, positions: list[int], part: Evidence) -> None:
        for field in fields(self):
            getattr(self, field.name)[positions] = getattr(part, field.name)


def of_quantile(old: Floats, new: Floats, column: int, drift: Floats) -> Evidence:
    """`old` and `new` hold a row of `statistics.describe` for each series and process.

    The chances are of a shift larger than `drift`.
    """
    sampling_error = np.sqrt(sum((side[:, :, ERROR + column] ** 2).mean(axis=1) for side in (old, new)) / 2)
    old, new = np.maximum(old, 1), np.maximum(new, 1)
    jitter = np.minimum(ASSUMED_JITTER_NS / centre(old[:, :, column]), MOST_JITTER)
    if column == P50:
        known = Known(sampling_error, jitter, np.zeros(len(old)))
        least = _least(old[:, :, MIDDLE], new[:, :, MIDDLE])
    else:
        # Whatever moves a whole process can move a part of one, so a tail is at least as noisy as its median.
        known = Known(sampling_error, jitter, spread(np.log(old[:, :, P50]), np.log(new[:, :, P50])))
        least = _least(old[:, :, column], new[:, :, column])
        # A tail that only follows its median is no evidence of its own.
        drift = drift + np.maximum(np.log(centre(new[:, :, P50]) / centre(old[:, :, P50])), 0)
    return _weigh(old[:, :, column], new[:, :, column], known, least, drift)


def of_launches(old: Floats, new: Floats, drift: Floats) -> Evidence:
    """`old` and `new` hold the launches per round of each series and process."""
    return _weigh(old, new, Known(*np.zeros((3, len(old)))), _least(old, new), drift)


def _least(old: Floats, new: Floats) -> Floats:
    return np.asarray(np.log(new.min(axis=1) / centre(old)))


def _weigh(old: Floats, new: Floats, known: Known, least: Floats, drift: Floats) -> Evidence:
    size = np.log(centre(new) / centre(old))
    old, new = np.sort(np.log(old), axis=1), np.sort(np.log(new), axis=1)
    rise, bound = estimate(old, new, known)
    fall, _ = estimate(new, old, known)
    margin = bound.margin(INTERVAL_TAIL)
    # A baseline that jumped in most of its processes would hide a slowdown, so the fastest fifths are compared too.
    fast_end = new[:, (new.shape[1] - 1) // 5] - old[:, (old.shape[1] - 1) // 5]
    both = np.sort(np.hstack([old, new]), axis=1)
    worst, _ = estimate(both[:, : old.shape[1]], both[:, old.shape[1] :], known)
    apart = (new[:, 0] > old[:, -1]) | (old[:, 0] > new[:, -1])
    return Evidence(
        size=size,
        low=size - margin,
        high=np.maximum(size + margin, fast_end),
        noise=rise.noise,
        error=rise.error,
        freedom=rise.freedom,
        chance_slower=rise.chance(drift),
        chance_faster=fall.chance(drift),
        least=least,
        worst_size=np.maximum(worst.size, np.abs(size)),
        worst_chance=worst.chance(drift),
        worst_odds=np.where(apart, 0, 1 / math.comb(both.shape[1], old.shape[1])),
    )
