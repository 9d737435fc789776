"""How many rounds warm up, and how many are measured."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

#: Fewer rounds give no median worth the name; more add nothing, as processes differ by more than rounds do.
FEWEST_ROUNDS, MOST_ROUNDS = 5, 1000
#: torch.compile and graph capture still do one-off work in a function's second and third call.
FEWEST_WARMUPS = 3
_WARMUP_SHARE = 0.25
_MOST_REGION_WARMUPS = 10


class Pace(NamedTuple):
    """None means as many as fit `max_time_ns`."""

    rounds: int | None
    warmup: int | None
    max_time_ns: int


#: Counters hardly vary between launches, and collecting them is slow.
COUNTER_PACE = Pace(rounds=3, warmup=FEWEST_WARMUPS, max_time_ns=0)


def schedule(pace: Pace, now_ns: Callable[[], int] = time.perf_counter_ns) -> Iterator[bool]:
    """Whether each round is measured. Run the round before asking for the next, as the clock decides when to stop."""
    if pace.warmup != 0:
        # Compiling and tuning happen here, and must not use up the time in which the clocks are meant to settle.
        yield False
        rest = None if pace.warmup is None else pace.warmup - 1
        yield from _phase(False, rest, FEWEST_WARMUPS - 1, pace.max_time_ns * _WARMUP_SHARE, now_ns)
    yield from _phase(True, pace.rounds, FEWEST_ROUNDS, pace.max_time_ns, now_ns)


def _phase(measured: bool, exactly: int | None, fewest: int, ns: float, now_ns: Callable[[], int]) -> Iterator[bool]:
    end_ns = now_ns() + ns
    for done in range(MOST_ROUNDS if exactly is None else exactly):
        if exactly is None and done >= fewest and now_ns() >= end_ns:
            return
        yield measured


def region_warmups(entries: int, asked: int | None) -> int:
    """How many of a region's first entries are left out: a tenth, and at least those that compile, if any remain."""
    if asked is not None:
        return asked
    return min(max(entries // 10, FEWEST_WARMUPS), _MOST_REGION_WARMUPS, entries // 2)
