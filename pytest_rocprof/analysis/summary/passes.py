"""Joins the passes of one program, which runs once for times and once for each group of counters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...model.rounds import groups
from ...model.trace import Dispatches, Floats, Ints, Trace


def main_pass(traces: Sequence[Trace]) -> list[Trace]:
    """The traces whose launches count: those timed without counters, or else those of the first group of counters."""
    ran = [trace for trace in traces if len(trace.dispatches) or trace.totals]
    timed = [trace for trace in ran if trace.totals or trace.dispatches.start_ns is not None]
    if free := [trace for trace in timed if not trace.serialised]:
        return free
    candidates = timed or ran
    return [t for t in candidates if t.dispatches.counters.keys() == candidates[0].dispatches.counters.keys()]


def counter_columns(traces: Sequence[Trace]) -> Iterator[tuple[Dispatches, str, Floats]]:
    """A counter that several groups hold comes from the first of them only, so that each launch counts once."""
    first: dict[str, frozenset[str]] = {}
    for trace in traces:
        group = frozenset(trace.dispatches.counters)
        for name, column in trace.dispatches.counters.items():
            if first.setdefault(name, group) == group:
                yield trace.dispatches, name, column


def with_counters(traces: Sequence[Trace]) -> list[Trace]:
    """The main pass with the counters of the others on its launches, and then the traces that hold no kernel.

    A kernel's nth launch gets the values of its nth launch in the counter pass. Where the two runs launched it a
    different number of times, every launch gets the mean.
    """
    main = main_pass(traces)
    found: dict[str, dict[str, list[Floats]]] = {}
    for table, counter, column in counter_columns(traces):
        for name, rows in _launches_by_name(table).items():
            found.setdefault(counter, {}).setdefault(name, []).append(column[rows])
    joined = []
    for position, trace in enumerate(main):
        table, counters = trace.dispatches, {}
        launches = _launches_by_name(table) if found else {}
        for counter, by_name in found.items():
            column = counters[counter] = np.full(len(table), np.nan)
            for name in launches.keys() & by_name.keys():
                runs = by_name[name]
                values = runs[position] if len(runs) == len(main) else runs[0]
                column[launches[name]] = values if len(values) == len(launches[name]) else _mean(values)
        joined.append(replace(trace, dispatches=replace(table, counters=counters | table.counters)))
    return joined + [trace for trace in traces if not (len(trace.dispatches) or trace.totals)]


def _launches_by_name(table: Dispatches) -> dict[str, Ints]:
    names: dict[str, int] = {}
    codes = np.array([names.setdefault(kernel.name, len(names)) for kernel in table.kernels], np.int64)
    order = table.in_time_order()
    texts = list(names)
    return {texts[code]: order[positions] for code, positions in groups(codes[table.kernel[order]])}


def _mean(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else np.nan
