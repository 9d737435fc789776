"""`SQ_ACCUM_PREV_HIRES` adds up the counter that is listed before it, so it means something else in each pass.

Where the input has more than one meaning, each gets a name such as `SQ_ACCUM_PREV_HIRES(SQ_LEVEL_WAVES)`.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..model.trace import Trace

_ACCUMULATORS = ("SQ_ACCUM_PREV_HIRES", "SQ_ACCUM_PREV")


def tell_accumulators_apart(titles: Sequence[str]) -> list[str]:
    """For the header of a file that holds several passes side by side."""
    return [
        _full_name(titles, position) if title in _ACCUMULATORS and titles.count(title) > 1 else title
        for position, title in enumerate(titles)
    ]


def name_accumulators(traces: Sequence[Trace]) -> None:
    """For passes in separate files."""
    tables = [trace.dispatches for trace in traces]
    for name in _ACCUMULATORS:
        found = [(t, _full_name(list(t.counters), list(t.counters).index(name))) for t in tables if name in t.counters]
        named = {other for table in tables for other in table.counters if other.startswith(f"{name}(")}
        if len(named | {full for _, full in found}) > 1:
            for table, full in found:
                table.counters = {full if key == name else key: column for key, column in table.counters.items()}
                table.dimensions = {(full if k == name else k, d): v for (k, d), v in table.dimensions.items()}


def _full_name(counters: Sequence[str], position: int) -> str:
    """rocprofv3 does not keep the order of a pass. What is accumulated is nearly always a LEVEL counter."""
    others = [name for name in (*reversed(counters[:position]), *counters[position:]) if name not in _ACCUMULATORS]
    accumulated = next((name for name in others if "LEVEL" in name), others[0] if others else "unknown")
    return f"{counters[position]}({accumulated})"
