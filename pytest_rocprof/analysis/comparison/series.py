"""Applies the rule to every series of a suite, each on its own."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...model.run import Run
from ...model.samples import Samples
from ...model.trace import Floats, Ints
from ...model.units import format_change
from ..samples import BANDS, COARSEST_STEP_NS, ROUNDING_NS, Table, positions_by, timer_step_ns
from ..verdict import rule, statistics
from ..verdict.schedule import worth_clearing
from ..verdict.statistics import SAME_LAUNCHES, TAIL_SAMPLES, TAIL_THRESHOLD, Allowance, Outcome, judge_statistics
from .pairing import Pair, by_key
from .sides import sides_of, tabulate
from .values import Series, Settings, Side, Verdict

#: A kernel that ran in fewer processes than this, and not in all, is an autotuner's occasional choice.
_REGULAR_PROCESSES = 3
_PARTS = ("kernel", "copy")


class Doubt(Enum):
    """Why a series is inconclusive."""

    NOISE = auto()
    ONE_STEP = auto()
    OCCASIONAL = auto()
    #: Its launches differ widely, and there are more or fewer of them, so like cannot be compared with like.
    UNLIKE = auto()
    #: The baseline has enough rounds for a tail, and this run has not.
    FEW_ROUNDS = auto()


class Finding(NamedTuple):
    series: Series
    singled_out: bool = False
    #: The rise of the median that the threshold and the floor allow.
    limit_ns: float = 0.0
    #: The time per round, beyond that, which the interval does not rule out.
    unexplored_ns: float = 0.0
    #: The estimate is over the threshold, whether or not that is certain.
    over: bool = False
    doubt: Doubt | None = None
    #: More processes could change its verdict.
    open: bool = False
    #: The change at which it starts to fail.
    critical: float = 0.0
    #: How much slower a machine would have to be for everything that regressed to be within its threshold.
    excess: float = 0.0


class Rivals:
    """Counts the series of a baseline that vary enough between processes to fake a change of a given size.

    It covers the whole baseline, so a test has the same verdict alone, in a shard and in the full suite.
    """

    def __init__(self, baseline: Run) -> None:
        self._entries = baseline.tests.values()
        self._blocks: dict[str, list[Floats]] = {}
        self._spreads: dict[tuple[str, int], Floats] = {}

    def count(self, kind: str, column: int, sizes: Floats) -> Ints:
        if (kind, column) not in self._spreads:
            found = [self._spreads_of(block, column, kind in _PARTS) for block in self._blocks_of(kind)]
            self._spreads[kind, column] = np.sort(np.concatenate([[], *found]))
        spreads = self._spreads[kind, column]
        return len(spreads) - np.searchsorted(spreads, sizes)

    def _spreads_of(self, block: Floats, column: int, part: bool) -> Floats:
        block = block[statistics.unlike(block) if column in BANDS else statistics.has_tail(block, column)]
        return rule.spread(statistics.logarithms(block, column), statistics.prior(block, block, column, part).noise)

    def _blocks_of(self, kind: str) -> list[Floats]:
        if kind not in self._blocks:
            series, rounds = [], []
            for processes in (entry.processes for entry in self._entries):
                held: list[Mapping[Any, Samples]]
                if kind in _PARTS:
                    held = [process.kernels if kind == "kernel" else process.copies for process in processes]
                else:
                    held = [{kind: samples} if (samples := getattr(p, kind)) else {} for p in processes]
                by_series: dict[Any, dict[int, Samples]] = by_key(held)
                for found in by_series.values():
                    series.append(list(found.values()))
                    rounds.append([processes[position].rounds for position in found])
            table = Table(series, rounds)
            self._blocks[kind] = [table.block(positions) for positions in positions_by(table.sizes).values()]
        return self._blocks[kind]


def judge_series(tests: Sequence[Sequence[Pair]], rivals: Rivals, settings: Settings) -> list[list[Finding]]:
    """Judge each test's pairs, in the order given."""
    pairs = [pair for test in tests for pair in test]
    sums = [position for position, pair in enumerate(pairs) if pair.kind in ("total", "busy")]
    tracks = [pair.old for pair in pairs], [pair.new for pair in pairs]
    old, new = (tabulate(side, totals=sums) for side in tracks)
    outcomes: list[list[Outcome]] = [[] for _ in pairs]
    alike = positions_by(zip((pair.kind for pair in pairs), old.sizes, new.sizes, strict=True))
    for (kind, *sizes), positions in alike.items():
        if all(sizes):
            chosen = (pairs[n] for n in positions)
            allowed = Allowance(*np.array([(p.threshold, p.floor_ns, p.negligible_ns) for p in chosen], float).T)
            blocks, count = (old.block(positions), new.block(positions)), partial(rivals.count, kind)
            for row, outcome in judge_statistics(*blocks, allowed, count, part=kind in _PARTS):
                outcomes[positions[row]].append(outcome)
    sides = sides_of(tracks[0], old), sides_of(tracks[1], new)
    findings = (_finding(*each, settings) for each in zip(pairs, *sides, outcomes, strict=True))
    return [[next(findings) for _ in test] for test in tests]


def _finding(
    pair: Pair, before: Side | None, after: Side | None, outcomes: Sequence[Outcome], settings: Settings
) -> Finding:
    if before is None or after is None:
        verdict = Verdict.NEW if before is None else Verdict.MISSING
        return Finding(Series(pair.name, pair.kind, verdict, before, after, pair.threshold))
    median, occasional = outcomes[0], _occasional(pair)
    suspects = [outcome for outcome in outcomes if outcome.change > outcome.limit]
    proven = [each for each in suspects if each.slower and not occasional and not _one_step(each, before, after)]
    shown, doubt = next(iter(proven or suspects), median), None
    if proven:
        verdict, still_open = Verdict.REGRESSED, not any(each.confirmed for each in proven)
    elif suspects:
        verdict, still_open = Verdict.INCONCLUSIVE, not all(each.confirmed for each in suspects)
        doubt = Doubt.OCCASIONAL if occasional else Doubt.ONE_STEP if shown.slower else Doubt.NOISE
    elif median.faster and not occasional:
        verdict, still_open = Verdict.IMPROVED, False
    elif not median.cleared:
        # A strict gate fails what is inconclusive, so it must not give up early.
        still_open = settings.strict or worth_clearing(median.change, median.high, median.limit, len(after.processes))
        verdict, doubt = Verdict.INCONCLUSIVE, Doubt.OCCASIONAL if occasional else Doubt.NOISE
    else:
        verdict, still_open = Verdict.UNCHANGED, False
    if not suspects and (unseen := _unseen(pair, before, after)):
        verdict, doubt = Verdict.INCONCLUSIVE, unseen

    series = Series(
        *(pair.name, pair.kind, verdict, before, after),
        threshold=max(pair.threshold, TAIL_THRESHOLD * (shown.statistic in ("p95", "p99", "share"))),
        statistic=shown.statistic,
        change=shown.change,
        interval=(shown.low, shown.high),
        deciding_p_value=shown.p_value,
        detectable=shown.detectable,
        noise=median.noise,
        notes=() if shown is median else _beside_the_median(shown, median),
    )
    return Finding(
        series,
        singled_out=pair.singled_out,
        limit_ns=median.limit * before.p50_ns,
        unexplored_ns=(median.high - median.limit) * before.round_ns,
        over=bool(suspects),
        doubt=doubt,
        open=still_open,
        critical=median.critical,
        excess=max(map(_excess, proven), default=0.0),
    )


def _beside_the_median(shown: Outcome, median: Outcome) -> tuple[str, ...]:
    notes = (f"The median changed by {format_change(median.change)}.",)
    if shown.statistic != "share":
        return notes
    band = BANDS.index(shown.column)
    return (
        f"Unlike launches were pooled under one name and shape. Those from P{10 * band} to P{10 * band + 10} "
        "are slower. Put each size in a range or a case of its own to judge it alone.",
        *notes,
    )


def _excess(outcome: Outcome) -> float:
    return math.inf if outcome.statistic == "launches" else (1 + outcome.low) / (1 + outcome.limit) - 1


def _one_step(outcome: Outcome, before: Side, after: Side) -> bool:
    """A duration just under a step of the timer crosses it, in every launch, after the slightest change."""
    if outcome.statistic == "launches":
        return False
    rise_ns = outcome.change * getattr(before, f"{outcome.statistic}_ns", before.p50_ns) - 2 * ROUNDING_NS
    return rise_ns <= COARSEST_STEP_NS and rise_ns <= timer_step_ns(before.processes + after.processes)


def _occasional(pair: Pair) -> bool:
    tracks = filter(None, (pair.old, pair.new))
    return any(len(track.samples) < min(len(track.entry.processes), _REGULAR_PROCESSES) for track in tracks)


def _unseen(pair: Pair, before: Side, after: Side) -> Doubt | None:
    """What these samples could hide, however many processes there were."""
    if pair.kind == "total":
        old, new = (min(samples.count for samples in side.processes) for side in (before, after))
        return Doubt.FEW_ROUNDS if any(new < needed / 2 and old >= needed for needed in TAIL_SAMPLES.values()) else None
    if pair.kind != "kernel" or not pair.new or pair.new.rounds[0] > 1:
        return None
    low, high = before.processes[0].quantiles((0.05, 0.95))
    pooled = high >= statistics.UNLIKE * max(low, 1) and abs(after.launches / before.launches - 1) > SAME_LAUNCHES
    return Doubt.UNLIKE if pooled else None
