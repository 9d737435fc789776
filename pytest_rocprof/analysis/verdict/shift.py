"""How far a statistic moved between two sets of processes, against how far it moves between processes anyway.

Every function takes many series at once, as rows of logarithms with one column for each process.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from ...model.trace import Floats, Ints

Flags = NDArray[np.bool_]

#: The degrees of freedom of three processes a side. Fewer cannot show the noise, so an assumption makes up the rest.
MIN_FREEDOM = 4
#: That assumption: on a steady GPU, two processes differ by about 1%, which is this much each.
ASSUMED_NOISE = 0.007
#: Before a short kernel fails on that assumption, its launch overhead is taken to differ too: by this time, or share.
ASSUMED_JITTER_NS, MOST_JITTER = 100, 0.015
#: Medians that tie on a coarse timer do not show that there is no noise.
LEAST_NOISE = 0.001
#: A process this many standard deviations slower than the next has jumped. A bell curve hardly ever does that.
JUMP = 5


class Shift(NamedTuple):
    """A difference of means, with the standard deviation between processes and what follows from it."""

    size: Floats
    noise: Floats
    error: Floats
    freedom: Floats

    def chance(self, beyond: Floats) -> Floats:
        """The one-sided p-value of Student's t test for a rise of more than `beyond`."""
        return np.asarray(stdtr(self.freedom, (beyond - self.size) / self.error))

    def margin(self, chance: float) -> Floats:
        """The rise that noise alone exceeds with this chance."""
        return critical(self.freedom, chance) * self.error


def critical(freedom: Floats, chance: Floats | float) -> Floats:
    """The value that Student's t exceeds with this chance. It is slow to find, and few of the cases differ."""
    cases, position = np.unique(freedom + 1j * chance, return_inverse=True)
    return np.asarray(-stdtrit(cases.real, cases.imag)[position])


class Known(NamedTuple):
    """What is known of each series' noise besides the spread of its own values."""

    #: The standard error of the statistic within one process.
    sampling_error: Floats
    jitter: Floats
    least_noise: Floats


def estimate(old: Floats, new: Floats, known: Known) -> tuple[Shift, Shift]:
    """The shift as evidence of a rise, and the shift for bounding one. The rows must be sorted.

    A few slow processes say that processes can jump, not that they all scatter so widely, so they are set aside.
    But a baseline that was once as slow as the current run is evidence against a rise, and then they stay in.
    """
    old_jumped, new_jumped = _jumps(old, new)
    excused = old_jumped * (old[:, -1] < new[:, 0])
    assumed = np.hypot(ASSUMED_NOISE, known.sampling_error)
    rise = _shift(_moments(old, excused), _moments(new, new_jumped), np.hypot(assumed, known.jitter), known.least_noise)
    return rise, _shift(_moments(old, old_jumped), _moments(new, new_jumped), assumed, known.least_noise)


def spread(*sides: Floats) -> Floats:
    """The pooled standard deviation within the sides; zero where each has one process."""
    freedom = sum(side.shape[1] - 1 for side in sides)
    return np.asarray(np.sqrt(sum(side.var(axis=1) * side.shape[1] for side in sides) / max(freedom, 1)))


def _jumps(old: Floats, new: Floats) -> tuple[Ints, Ints]:
    """How many of each side's slowest processes stand apart from the rest: up to a fifth, or one of three or four."""
    rests = [side[:, : -max(side.shape[1] // 5, 1)] if side.shape[1] > 2 else side for side in (old, new)]
    if sum(rest.shape[1] - 1 for rest in rests) < MIN_FREEDOM:
        return np.zeros(len(old), int), np.zeros(len(old), int)
    gap = JUMP * np.maximum(spread(*rests), ASSUMED_NOISE)

    def beyond_a_gap(side: Floats, rest: Floats) -> Ints:
        wide = np.diff(side[:, rest.shape[1] - 1 :], axis=1) > gap[:, None]
        return np.asarray(np.logical_or.accumulate(wide, axis=1).sum(axis=1))

    return beyond_a_gap(old, rests[0]), beyond_a_gap(new, rests[1])


class _Moments(NamedTuple):
    mean: Floats
    squares: Floats
    processes: Floats


def _moments(side: Floats, set_aside: Ints) -> _Moments:
    weights = (np.arange(side.shape[1], 0, -1) > set_aside[:, None]).astype(float)
    processes = weights.sum(axis=1)
    mean = (side * weights).sum(axis=1) / processes
    return _Moments(mean, ((side - mean[:, None]) ** 2 * weights).sum(axis=1), processes)


def _shift(old: _Moments, new: _Moments, assumed_noise: Floats, least_noise: Floats) -> Shift:
    measured = old.processes + new.processes - 2
    freedom = np.maximum(measured, MIN_FREEDOM)
    noise = np.sqrt((old.squares + new.squares + (freedom - measured) * assumed_noise**2) / freedom)
    noise = np.maximum(noise, np.maximum(least_noise, LEAST_NOISE))
    return Shift(new.mean - old.mean, noise, noise * np.sqrt(1 / old.processes + 1 / new.processes), freedom)
