"""The rule: a verdict for every series of a suite, from its processes. docs/method.md explains it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import Literal, NamedTuple

import numpy as np

from ..model.trace import Floats, Ints
from . import evidence as weigh
from .comparison import Series, Settings, Side, Verdict
from .evidence import Evidence
from .looks import CONFIRMING_PROCESSES
from .pairing import Pair
from .shift import Flags, critical
from .sides import Sides
from .statistics import P50, P95, P99, mann_whitney, positions_by
from .suite import could_be_luck, discover, flips, shares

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


class Doubt(Enum):
    """Why a series is inconclusive."""

    NOISE = auto()
    FEW_PROCESSES = auto()
    FEW_LAUNCHES = auto()
    FLIPPING_SUITE = auto()
    #: An autotuner chose it in only some processes.
    OCCASIONAL = auto()


class Finding(NamedTuple):
    series: Series
    singled_out: bool = False
    #: The rise of the median that the threshold and the floor allow.
    limit_ns: float = 0.0
    #: The time per round, beyond that, which the interval does not rule out.
    unexplored_ns: float = 0.0
    #: The estimate is over the threshold, whether or not that is certain.
    looks_slower: bool = False
    doubt: Doubt | None = None
    #: What a slowdown had to exceed, where there are too few processes to measure the noise.
    assumed_margin: float | None = None
    #: How much slower a machine would have to be for everything that regressed to be within its threshold.
    excess: float = 0.0


class _Reading(NamedTuple):
    """One statistic of one series, as fractions."""

    statistic: Statistic
    change: float
    low: float
    high: float
    limit: float
    noise: float
    needed: float
    detectable: float
    looks_slower: bool
    slower: bool
    lucky: bool
    faster: bool


def judge_series(tests: Sequence[Sequence[Pair]], settings: Settings) -> list[list[Finding]]:
    """Judge each test's pairs, in the order given."""
    pairs = [pair for test in tests for pair in test]
    test_of = np.repeat(np.arange(len(tests)), [len(test) for test in tests])
    old, new = Sides([pair.old for pair in pairs]), Sides([pair.new for pair in pairs])
    for position, pair in enumerate(pairs):
        if pair.kind == "total" and pair.old and pair.new:
            old.widen_single_rounds(position, pair.old.entry)
            new.widen_single_rounds(position, pair.new.entry)
    readings: list[list[_Reading]] = [[] for _ in pairs]
    for statistic in FALSE_ALARMS:
        for position, reading in _read(statistic, pairs, old, new, test_of):
            readings[position].append(reading)
    findings = (_find(*each, settings) for each in zip(pairs, old.sides, new.sides, readings, strict=True))
    return [[next(findings) for _ in test] for test in tests]


def _read(
    statistic: Statistic, pairs: Sequence[Pair], old: Sides, new: Sides, test_of: Ints
) -> Iterator[tuple[int, _Reading]]:
    """Every reading of the median, and those of the other statistics that look slower."""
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
    at_risk = evidence.worst_size > over
    share = shares(at_risk, test, np.array([pair.kind == "total" for pair in subjects]))
    bar = FALSE_ALARMS[statistic] * share
    significant = discover(evidence.chance_slower, at_risk, bar)
    slower = significant & looks_slower & (evidence.least > EVERY_PROCESS * evidence.size)
    lucky = could_be_luck(evidence, slower, at_risk & flips(evidence, bar), test, np.take(new.sizes, chosen))
    faster = (
        discover(evidence.chance_faster, at_risk, SIGNIFICANT * share) & (evidence.size < -over) & (evidence.high < 0)
    )
    bar_now = np.minimum(bar * max(significant.sum(), 1), FALSE_ALARMS[statistic])
    needed = np.maximum(over, drift + critical(evidence.freedom, bar_now) * evidence.error)
    ends = [evidence.size, evidence.low, evidence.high]
    logs = np.minimum([*ends, over, evidence.noise, needed, needed + POWER * evidence.error], 100)
    wanted = np.flatnonzero(looks_slower | (statistic == "p50"))
    numbers = np.expm1(logs).T[wanted].tolist()
    flags = np.column_stack([looks_slower, slower & ~lucky, lucky, faster])[wanted].tolist()
    for position, values, truths in zip(chosen[wanted].tolist(), numbers, flags, strict=True):
        yield position, _Reading(statistic, *values, *truths)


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
            evidence.fill(positions, weigh.of_launches(old.launches[before], new.launches[after], drift[positions]))
        else:
            evidence.fill(
                positions, weigh.of_quantile(old.table[before], new.table[after], _COLUMNS[statistic], drift[positions])
            )
    return evidence


_COLUMNS = {"p50": P50, "p95": P95, "p99": P99}


def _limits(statistic: Statistic, pairs: Sequence[Pair], quantiles_ns: Floats) -> Floats:
    threshold = np.array([pair.threshold for pair in pairs], float)
    if statistic == "launches":
        return threshold
    floor = np.array([pair.floor_ns for pair in pairs]) / np.maximum(quantiles_ns[:, _COLUMNS[statistic]], 1)
    return np.asarray(np.maximum(np.maximum(threshold, floor), 0 if statistic == "p50" else TAIL_THRESHOLD))


def _find(
    pair: Pair, before: Side | None, after: Side | None, readings: Sequence[_Reading], settings: Settings
) -> Finding:
    if before is None or after is None:
        verdict = Verdict.NEW if before is None else Verdict.MISSING
        return Finding(Series(pair.name, pair.kind, verdict, before, after, pair.threshold))
    median = readings[0]
    p_slower, p_faster = mann_whitney(before.processes, after.processes)
    # The total of a whole trace is one number, a sum rather than a median, with nothing to rank.
    ranked = pair.kind != "total" or _rankable(before, after)
    suspects = [reading for reading in readings if reading.looks_slower]
    doubts = [_doubt(pair, reading, after, settings, not ranked or p_slower < SIGNIFICANT) for reading in suspects]
    shown, doubt = median, None
    if suspects:
        shown, doubt = min(zip(suspects, doubts, strict=True), key=lambda each: each[1] is not None)
        verdict = Verdict.INCONCLUSIVE if doubt else Verdict.REGRESSED
    elif median.faster and (not ranked or p_faster < SIGNIFICANT) and not _occasional(pair):
        verdict = Verdict.IMPROVED
    elif median.high <= median.limit:
        verdict = Verdict.UNCHANGED
    else:
        verdict, doubt = Verdict.INCONCLUSIVE, Doubt.OCCASIONAL if _occasional(pair) else Doubt.NOISE
    series = Series(
        *(pair.name, pair.kind, verdict, before, after, pair.threshold),
        statistic=shown.statistic,
        change=shown.change,
        interval=(shown.low, shown.high),
        p_value=p_faster if verdict is Verdict.IMPROVED else p_slower,
        detectable=shown.detectable,
        noise=median.noise,
    )
    certain = [reading for reading, why in zip(suspects, doubts, strict=True) if not why]
    return Finding(
        series,
        singled_out=pair.singled_out,
        limit_ns=median.limit * before.p50_ns,
        unexplored_ns=(median.high - median.limit) * before.round_ns,
        looks_slower=bool(suspects),
        doubt=doubt,
        assumed_margin=median.needed if len(before.processes) == len(after.processes) == 1 else None,
        excess=max(map(_excess, certain), default=0.0),
    )


def _excess(reading: _Reading) -> float:
    return math.inf if reading.statistic == "launches" else (1 + reading.low) / (1 + reading.limit) - 1


def _doubt(pair: Pair, reading: _Reading, after: Side, settings: Settings, ranks_agree: bool) -> Doubt | None:
    """Why something that looks slower is not a regression, if there is a reason."""
    if _occasional(pair):
        return Doubt.OCCASIONAL
    if len(after.processes) < settings.min_processes:
        return Doubt.FEW_PROCESSES
    if not reading.slower:
        return Doubt.FLIPPING_SUITE if reading.lucky else Doubt.NOISE
    return None if ranks_agree or reading.statistic != "p50" else Doubt.FEW_LAUNCHES


def _occasional(pair: Pair) -> bool:
    tracks = filter(None, (pair.old, pair.new))
    return any(len(track.samples) < min(len(track.entry.processes), CONFIRMING_PROCESSES) for track in tracks)


def _rankable(before: Side, after: Side) -> bool:
    """Whether there are enough values for any order of them to be significant."""
    old, new = (min(sum(samples.count for samples in side.processes), 100) for side in (before, after))
    return (old * new - 1) / 2 > 1.645 * math.sqrt(old * new * (old + new + 1) / 12)
