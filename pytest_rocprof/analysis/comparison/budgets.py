"""The limits that a marker sets besides its threshold: absolute budgets, and how far counters may move."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...model.criteria import CounterLimit
from ...model.run import Entry
from ...model.units import format_bytes, format_change, format_ns, plural
from ..verdict.statistics import centre
from .environment import readings
from .pairing import pair_kernels
from .sides import mean_counters
from .values import Settings, Verdict
from .wording import listing, moved, number, percent


class Breach(NamedTuple):
    verdict: Verdict
    reason: str


_QUANTILES = {"p50_ns": 0.5, "p95_ns": 0.95, "p99_ns": 0.99}
_BUDGETS: dict[str, tuple[str, Callable[[float], str]]] = {
    "p50_ns": ("P50", format_ns),
    "p95_ns": ("P95", format_ns),
    "p99_ns": ("P99", format_ns),
    "launches": ("The launch count per round", number),
    "host_ns": ("Host time per round", format_ns),
    "memory_bytes": ("Peak memory", format_bytes),
    "watts": ("Power", "{:.1f} W".format),
}


def broken_budgets(entry: Entry, settings: Settings) -> Iterator[Breach]:
    for name, budget in entry.criteria.budgets.items():
        label, show = _BUDGETS.get(name, (name, number))
        values = [value for value in _spent(name, entry) if math.isfinite(value)]
        if not values:
            yield Breach(
                Verdict.ERROR,
                f"{label} has a budget of {show(budget)}, but this backend or device did not record it. "
                "Remove the budget, or measure where it is recorded: rocprof-gate doctor lists what is.",
            )
        elif (spent := float(centre(np.array([values], float))[0])) > budget:
            reason = f"{label} is {show(spent)}, over its budget of {show(budget)}."
            if len(entry.processes) < settings.min_processes:
                seen = plural(len(entry.processes), "process")
                yield Breach(Verdict.INCONCLUSIVE, f"{reason} That was in only {seen}: measure more to confirm it.")
            else:
                yield Breach(Verdict.REGRESSED, reason)


def _spent(name: str, entry: Entry) -> Sequence[float]:
    if name in _QUANTILES:
        return [float(process.total.quantiles(_QUANTILES[name])) for process in entry.processes]
    if name == "launches":
        return [sum(each.count for each in process.kernels.values()) / process.rounds for process in entry.processes]
    if name == "host_ns":
        return [float(process.host.quantiles(0.5)) for process in entry.processes if process.host]
    return readings(entry, "peak_memory_bytes" if name == "memory_bytes" else name)


def broken_counter_limits(old: Entry, new: Entry) -> Iterator[Breach]:
    """`old` is empty for a new test, which has nothing to move from but must still have the counter."""
    pairs = _counter_pairs(old, new) if new.criteria.counter_limits else []
    for name, limit in new.criteria.counter_limits.items():
        shared = [(kernel, was[name], now[name]) for kernel, was, now in pairs if name in was and name in now]
        if not any(name in counters for counters in new.counters.values()):
            advice = "Check its name, and that this device has it, with rocprof-gate doctor."
            yield Breach(Verdict.ERROR, f"The counter {name} has a limit, but it was not collected. {advice}")
        elif old.processes and not shared:
            advice = "Record it with --rocprof-update."
            yield Breach(Verdict.ERROR, f"The counter {name} has a limit, but the baseline does not hold it. {advice}")
        for kernel, before, after in shared:
            if reason := _beyond(f"{name} of {kernel}", before, after, limit):
                yield Breach(Verdict.REGRESSED, reason)


def _counter_pairs(old: Entry, new: Entry) -> list[tuple[str, dict[str, float], dict[str, float]]]:
    """Kernels that were replaced are compared as a group, so that a rename does not lift a limit."""
    pairs = list(pair_kernels(old.counters, new.counters, old.counters.keys() & new.counters.keys()))
    groups = [(before, after) for _, before, after in pairs if before and after]
    gone = [kernel for _, before, after in pairs if not after for kernel in before]
    added = [kernel for _, before, after in pairs if not before for kernel in after]
    if gone and added:
        groups.append((gone, added))
    return [
        (
            listing(kernel.name for kernel in after),
            mean_counters([old.counters[kernel] for kernel in before]),
            mean_counters([new.counters[kernel] for kernel in after]),
        )
        for before, after in groups
    ]


def _beyond(what: str, before: float, after: float, limit: CounterLimit) -> str:
    allowed = limit.rise if after > before else limit.fall
    # The tolerance keeps a change of exactly the limit from failing on its last bit.
    if allowed is None or abs(after - before) <= (allowed + 1e-12) * abs(before):
        return ""
    change = f" ({format_change(after / before - 1)})" if before else ""
    return (
        f"{moved(what, before, after)}{change}, and may {'rise' if after > before else 'fall'} by {percent(allowed)}."
    )
