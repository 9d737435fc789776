"""Tests one statistic of every series in a suite against its threshold and its noise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ...model.trace import Floats, Ints
from ..verdict.evidence import Evidence, of_launches, of_quantile
from ..verdict.shift import Flags, critical
from ..verdict.statistics import P50, P95, P99, positions_by
from ..verdict.suite import discover, flips, reach_of_luck, shares
from .pairing import Pair
from .sides import Sides
from .values import Side

Statistic = Literal["p50", "p95", "p99", "launches"]

#: The share of unchanged builds that each statistic may fail. Together they stay under 1%.
FALSE_ALARMS: dict[Statistic, float] = {"p50": 0.005, "launches": 0.0005, "p95": 0.001, "p99": 0.001}
#: The processes of one side share a card and a day, so a shift of this share of the threshold is no evidence at all.
DRIFT = 1 / 2
#: Noise mostly adds time, so even the fastest current process must show this share of a slowdown.
EVERY_PROCESS = 1 / 3
#: A false improvement blocks nobody, and the Mann-Whitney test is only a necessary condition: the usual level will do.
SIGNIFICANT = 0.05
#: With this many samples in a process, two lie beyond the quantile, so that one stray launch does not set it.
TAIL_SAMPLES: dict[Statistic, int] = {"p95": 40, "p99": 200}
#: Tails follow interrupts and neighbours as well as the code, so their threshold is at least this.
TAIL_THRESHOLD = 0.10
#: Launches per round must rise by this much, as a one-off launch is a larger share of fewer rounds.
EXTRA_LAUNCHES = 0.5
#: A slowdown this many standard errors above the bar is caught four times in five.
POWER = 0.84
_COLUMNS = {"p50": P50, "p95": P95, "p99": P99}


class Reading(NamedTuple):
    """One statistic of one series. Sizes are fractions."""

    statistic: Statistic
    change: float
    low: float
    high: float
    #: The threshold, raised by the floor where that is higher.
    limit: float
    noise: float
    #: The change at which it starts to fail, and the one that fails four times in five.
    needed: float
    detectable: float
    looks_slower: bool
    slower: bool
    #: It would be `slower`, but that other tests in the suite jump as far.
    lucky: bool
    faster: bool


def read(
    statistic: Statistic, pairs: Sequence[Pair], old: Sides, new: Sides, test_of: Ints
) -> Iterator[tuple[int, Reading]]:
    """By position: every reading of the median, and those of the other statistics that look slower."""
    chosen = np.flatnonzero(_judged(statistic, pairs, old, new))
    if not len(chosen):
        return
    subjects, test = [pairs[position] for position in chosen.tolist()], test_of[chosen]
    over = np.log1p(_limits(statistic, subjects, old.quantiles[chosen]))
    # With one process a side, the noise that is assumed stands for the drift too.
    drift = np.where(np.add(old.sizes, new.sizes)[chosen] > 2, DRIFT * over, 0)
    evidence = _gather(statistic, chosen, old, new, drift)
    # A tail wanders so far that only a rise beyond its own standard error is worth more processes.
    looks_slower = evidence.size > (over if statistic == "p50" else np.maximum(over, evidence.error))
    looks_faster = (evidence.size < -over) & (evidence.high < 0)

    at_risk = evidence.worst_size > over
    share = shares(at_risk, test, np.array([pair.kind == "total" for pair in subjects]))
    bar = FALSE_ALARMS[statistic] * share
    significant = discover(evidence.chance_slower, at_risk, bar)
    slower = looks_slower & significant & (evidence.least > EVERY_PROCESS * evidence.size)
    luck = reach_of_luck(evidence, at_risk & flips(evidence, bar), test, np.take(new.sizes, chosen))
    lucky = slower & (evidence.size < luck)
    faster = looks_faster & discover(evidence.chance_faster, at_risk, SIGNIFICANT * share)

    bar_now = np.minimum(bar * max(significant.sum(), 1), FALSE_ALARMS[statistic])
    needed = np.maximum(np.maximum(over, luck), drift + critical(evidence.freedom, bar_now) * evidence.error)
    logs = [evidence.size, evidence.low, evidence.high, over, evidence.noise, needed, needed + POWER * evidence.error]
    wanted = np.flatnonzero(looks_slower | (statistic == "p50"))
    # The cap keeps the figures finite where the noise is absurd.
    sizes = np.expm1(np.minimum(logs, 100)).T[wanted].tolist()
    flags = np.column_stack([looks_slower, slower & ~lucky, lucky, faster])[wanted].tolist()
    for position, values, truths in zip(chosen[wanted].tolist(), sizes, flags, strict=True):
        yield position, Reading(statistic, *values, *truths)


def _judged(statistic: Statistic, pairs: Sequence[Pair], old: Sides, new: Sides) -> Flags:
    if statistic == "launches":
        return np.array([_launched_more(*each) for each in zip(pairs, old.sides, new.sides, strict=True)], bool)
    return np.asarray(np.minimum(old.fewest, new.fewest) >= TAIL_SAMPLES.get(statistic, 1))


def _launched_more(pair: Pair, before: Side | None, after: Side | None) -> bool:
    """More launches count when they cost more time: work that was split in two is no regression."""
    if before is None or after is None or after.launches - before.launches < EXTRA_LAUNCHES:
        return False
    return after.round_ns - before.round_ns > max(pair.threshold * before.round_ns, pair.floor_ns)


def _gather(statistic: Statistic, chosen: Ints, old: Sides, new: Sides, drift: Floats) -> Evidence:
    evidence = Evidence.blank(len(chosen))
    for sizes, positions in positions_by((old.sizes[i], new.sizes[i]) for i in chosen.tolist()).items():
        before, after = (
            side.starts[chosen[positions], None] + np.arange(size) for side, size in zip((old, new), sizes, strict=True)
        )
        if statistic == "launches":
            part = of_launches(old.launches[before], new.launches[after], drift[positions])
        else:
            part = of_quantile(old.table[before], new.table[after], _COLUMNS[statistic], drift[positions])
        evidence.fill(positions, part)
    return evidence


def _limits(statistic: Statistic, pairs: Sequence[Pair], quantiles_ns: Floats) -> Floats:
    threshold = np.array([pair.threshold for pair in pairs], float)
    if statistic == "launches":
        return threshold
    floor = np.array([pair.floor_ns for pair in pairs]) / np.maximum(quantiles_ns[:, _COLUMNS[statistic]], 1)
    return np.asarray(np.maximum(np.maximum(threshold, floor), 0 if statistic == "p50" else TAIL_THRESHOLD))
