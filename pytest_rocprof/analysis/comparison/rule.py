"""The rule: a verdict for every series of a suite, from its processes. docs/method.md explains it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ...model.units import format_change
from ..verdict.looks import CONFIRMING_PROCESSES
from ..verdict.statistics import ROUNDING_NS, mann_whitney, more_exceed, timer_step_ns
from .pairing import Pair
from .readings import FALSE_ALARMS, SIGNIFICANT, TAIL_SAMPLES, TAIL_THRESHOLD, Reading, Statistic, read
from .sides import Sides
from .values import Series, Settings, Side, Verdict

#: Durations on an MI250 move in steps of 160 ns. A wider gap between durations is not taken for the timer's.
COARSEST_STEP_NS = 160
_ON_THE_MEDIAN = "The median, which is what the Mann-Whitney test is about, changed by {}."


class Doubt(Enum):
    """Why a series is inconclusive."""

    NOISE = auto()
    FEW_PROCESSES = auto()
    FEW_LAUNCHES = auto()
    FLIPPING_SUITE = auto()
    ONE_STEP = auto()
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


def judge_series(tests: Sequence[Sequence[Pair]], settings: Settings) -> list[list[Finding]]:
    """Judge each test's pairs, in the order given."""
    pairs = [pair for test in tests for pair in test]
    test_of = np.repeat(np.arange(len(tests)), [len(test) for test in tests])
    old, new = Sides([pair.old for pair in pairs]), Sides([pair.new for pair in pairs])
    for position, pair in enumerate(pairs):
        if pair.kind == "total" and pair.old and pair.new:
            old.widen_single_rounds(position, pair.old.entry)
            new.widen_single_rounds(position, pair.new.entry)
    readings: list[list[Reading]] = [[] for _ in pairs]
    for statistic in FALSE_ALARMS:
        for position, reading in read(statistic, pairs, old, new, test_of):
            readings[position].append(reading)
    findings = (_find(*each, settings) for each in zip(pairs, old.sides, new.sides, readings, strict=True))
    return [[next(findings) for _ in test] for test in tests]


def _find(
    pair: Pair, before: Side | None, after: Side | None, readings: Sequence[Reading], settings: Settings
) -> Finding:
    if before is None or after is None:
        verdict = Verdict.NEW if before is None else Verdict.MISSING
        return Finding(Series(pair.name, pair.kind, verdict, before, after, pair.threshold))
    median = readings[0]
    p_slower, p_faster = mann_whitney(before.processes, after.processes)
    # The total of a whole trace is one number, a sum rather than a median, with nothing to rank.
    ranked = pair.kind != "total" or _rankable(before, after)
    suspects = [reading for reading in readings if reading.looks_slower]
    ranks_agree = not ranked or p_slower < SIGNIFICANT
    doubts = [_doubt(pair, reading, before, after, settings, ranks_agree) for reading in suspects]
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
    threshold = max(pair.threshold, TAIL_THRESHOLD) if shown.statistic in TAIL_SAMPLES else pair.threshold
    series = Series(
        *(pair.name, pair.kind, verdict, before, after, threshold),
        statistic=shown.statistic,
        change=shown.change,
        interval=(shown.low, shown.high),
        p_value=p_faster if verdict is Verdict.IMPROVED else p_slower,
        detectable=shown.detectable,
        noise=median.noise,
        notes=() if shown is median else (_ON_THE_MEDIAN.format(format_change(median.change)),),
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


def _excess(reading: Reading) -> float:
    return math.inf if reading.statistic == "launches" else (1 + reading.low) / (1 + reading.limit) - 1


def _doubt(
    pair: Pair, reading: Reading, before: Side, after: Side, settings: Settings, ranks_agree: bool
) -> Doubt | None:
    """Why something that looks slower is not a regression, if there is a reason."""
    if _occasional(pair):
        return Doubt.OCCASIONAL
    if len(after.processes) < settings.min_processes:
        return Doubt.FEW_PROCESSES
    if not reading.slower:
        return Doubt.FLIPPING_SUITE if reading.lucky else Doubt.NOISE
    if reading.statistic != "launches" and _one_step(reading.statistic, before, after):
        return Doubt.ONE_STEP
    if reading.statistic in TAIL_SAMPLES:
        return None if _more_slow_launches(reading.statistic, before, after) else Doubt.FEW_LAUNCHES
    return None if ranks_agree or reading.statistic == "launches" else Doubt.FEW_LAUNCHES


def _one_step(quantile: Statistic, before: Side, after: Side) -> bool:
    """A duration just under a step of the timer crosses it, in every launch, after the slightest change."""
    rise_ns: float = getattr(after, f"{quantile}_ns") - getattr(before, f"{quantile}_ns")
    step_ns = min(timer_step_ns(before.processes + after.processes), COARSEST_STEP_NS)
    return rise_ns <= step_ns + 2 * ROUNDING_NS


def _more_slow_launches(tail: Statistic, before: Side, after: Side) -> bool:
    """Where about 5% of launches are outliers, one more in each process moves P95 from the body to the outliers."""
    halfway_ns = math.sqrt(getattr(before, f"{tail}_ns") * getattr(after, f"{tail}_ns"))
    return more_exceed(before.processes, after.processes, halfway_ns) < FALSE_ALARMS[tail]


def _occasional(pair: Pair) -> bool:
    tracks = filter(None, (pair.old, pair.new))
    return any(len(track.samples) < min(len(track.entry.processes), CONFIRMING_PROCESSES) for track in tracks)


def _rankable(before: Side, after: Side) -> bool:
    """Whether there are enough values for any order of them to be significant."""
    old, new = (min(sum(samples.count for samples in side.processes), 100) for side in (before, after))
    return (old * new - 1) / 2 > 1.645 * math.sqrt(old * new * (old + new + 1) / 12)
