"""Throughput and speed-up: as extra columns of a table, and as the plot of a sweep."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...analysis.comparison.values import Comparison, Result, finite
from ...analysis.comparison.wording import number
from ..content import sweeps, wording
from .page import Cell, Item

_SPEEDUP = "Speed-up"
_Pair = tuple[float | None, float | None]


def columns(results: Sequence[Result], *, throughput: bool) -> list[str]:
    units = sweeps.units(results) if throughput else []
    return units + [_SPEEDUP] * any(result.speedup for result in results)


def cells(result: Result, names: Sequence[str]) -> list[Cell]:
    """The test's values under these `columns`."""
    found = {}
    for unit, (before, after) in result.throughput.items():
        note = "" if before is None else f"was {number(before)}"
        found[unit] = Cell("" if after is None else number(after), note, finite(after))
    if speedup := result.speedup:
        found[_SPEEDUP] = Cell(wording.factor(speedup.value), wording.speedup_interval(speedup), finite(speedup.value))
    return [found.get(name, Cell()) for name in names]


def plot(cases: Sequence[Result], items: Sequence[Item], comparison: Comparison) -> dict[str, Any]:
    """Each case's row, and the measures that can be plotted, throughput first."""
    measures: dict[str, list[_Pair]] = {
        unit: [case.throughput.get(unit, (None, None)) for case in cases] for unit in sweeps.units(cases)
    }
    time = f"{wording.time_name(comparison)} (P50)"
    measures[time] = list(map(_medians, cases))
    measures[_SPEEDUP] = [(c.speedup.before, c.speedup.value) if c.speedup else (None, None) for c in cases]
    return {
        "cases": [[item.anchor, item.line.name, item.line.badge] for item in items],
        "measures": [
            {"name": name, "isTime": name == time, "values": [list(map(_short, pair)) for pair in pairs]}
            for name, pairs in measures.items()
            if any(pair != (None, None) for pair in pairs)
        ],
    }


def _medians(case: Result) -> _Pair:
    before, after = (case.total.before, case.total.after) if case.total else (None, None)
    return before.p50_ns if before else None, after.p50_ns if after else None


def _short(value: float | None) -> float | None:
    return None if finite(value) is None else float(f"{value:.4g}")
