"""Phrases about one test and its series."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from ...analysis.bottleneck import diagnose
from ...analysis.comparison.values import Comparison, Result, Series, Side, Speedup, Verdict
from ...analysis.comparison.wording import number, percent
from ...analysis.resources import RESOURCES
from ...model.device import Device
from ...model.kernel import Kernel
from ...model.names import shorten
from ...model.run import HOST, IMPORTED, TIMINGS, Run
from ...model.units import format_change, format_ns
from ..text import printable

#: Shown beside each verdict, so that colour is never the only signal.
SYMBOLS = {
    Verdict.ERROR: "!",
    Verdict.REGRESSED: "\u25b2",
    Verdict.INCONCLUSIVE: "?",
    Verdict.MISSING: "\u2212",
    Verdict.NEW: "+",
    Verdict.IMPROVED: "\u25bc",
    Verdict.UNCHANGED: "=",
}
#: The columns of a table that hold words, and are aligned left. All others hold numbers.
TEXT_COLUMNS = frozenset({"", "Test", "Case", "Kernel", "State", "Verdict", "Decided by"})
_TIME_COLUMNS, _LAUNCHES = ("P50", "P95", "P99"), "launches/round"
#: For each statistic: its name in a table, and how a sentence such as "it is 5% slower" ends.
_STATISTICS = {
    "p50": ("P50", ""),
    "p95": ("P95", " at P95"),
    "p99": ("P99", " at P99"),
    "mean": ("mean", " on average"),
    "share": ("some launches", " in some of its launches"),
    "launches": ("launches", " in its number of launches"),
}


class Row(NamedTuple):
    """A series, and what to call it."""

    label: str
    series: Series


def time_name(measured: Comparison | Run) -> str:
    return {HOST: "host time", TIMINGS: "time"}.get(measured.backend) or f"{measured.device.processor} time"


def has_kernels(backend: str) -> bool:
    """With host time or a program's own timings, a test's only "kernel" is the round itself."""
    return backend not in (HOST, TIMINGS)


def source(backend: str, device: Device) -> str:
    """What was measured, and on which device."""
    if backend == RESOURCES:
        return "Kernel resources, read from compiled code: nothing was run"
    place = "" if device == Device() else f" on {printable(str(device))}"
    if backend == HOST:
        return f"Host time{place}: the host backend measures no GPU"
    if backend == TIMINGS:
        return f"The program's own timings{place}"
    if backend == IMPORTED:
        return f"Kernel time{place}, from trace files" + ("" if place else " that name no device")
    return f"Kernel time{place}, {printable(backend)} backend"


def verdict(result: Result) -> str:
    return "looks slower" if result.looks_slower else str(result.verdict.value)


def rows(result: Result, comparison: Comparison) -> list[Row]:
    """The test's total, busy and host time, then its kernels and copies. No two have the same label."""
    wholes = (
        (f"total {time_name(comparison)}", result.total),
        (f"{comparison.device.processor} busy time", result.busy),
        ("host time", result.host),
    )
    found = [Row(label, series) for label, series in wholes if series]
    if has_kernels(comparison.backend) or len(result.kernels) != 1 or not found:
        short = shorten(series.name for series in result.kernels)
        uses = Counter(series.name for series in result.kernels)
        for series in result.kernels:
            suffix = shapes(series) if uses[series.name] > 1 else ""
            found.append(Row(printable(short[series.name]) + (f" ({suffix})" if suffix else ""), series))
    return found + [Row(f"copy {printable(series.name)}", series) for series in result.copies]


def shapes(series: Series) -> str:
    """A kernel's launch shape, or the number of shapes if it pools several."""
    side = series.after or series.before
    return pooled(series) or (shape(side.kernel) if side else "")


def pooled(series: Series) -> str:
    side = series.after or series.before
    return f"{side.shapes:,} shapes pooled" if side and side.shapes > 1 else ""


def culprits(result: Result, found: list[Row]) -> list[Row]:
    """The rows that gave the test its verdict. A slower kernel says more than a slower total, so it comes first."""
    alike = [row for row in found if row.series.verdict is result.verdict]
    if result.verdict is Verdict.REGRESSED or result.looks_slower:
        alike.sort(key=lambda row: row.series.kind not in ("kernel", "copy"))
    if result.looks_slower:
        return sorted(alike, key=lambda row: (row.series.change or 0) <= row.series.threshold)
    return alike if result.verdict in (Verdict.REGRESSED, Verdict.INCONCLUSIVE, Verdict.IMPROVED) else []


def deciding(result: Result, found: list[Row]) -> Row | None:
    """The row to show where there is room for only one."""
    return next(iter(culprits(result, found) or found), None)


def gist(result: Result, found: list[Row]) -> str:
    """The main reason for the verdict, in a phrase."""
    blamed = culprits(result, found)
    if blamed and blamed[0].series.change is not None:
        label, series = blamed[0]
        if result.verdict is not Verdict.INCONCLUSIVE:
            return f"{label} {_movement(series, 'is')}"
        if result.looks_slower:
            return f"{label} {_movement(series, 'looks')}"
        return f"{label} {change(series)}, undecided"
    if blamed and result.verdict is Verdict.REGRESSED and blamed[0].series.before is None:
        return f"{blamed[0].label} is new"
    if result.verdict is Verdict.MISSING:
        return "in the baseline, but not in this run"
    if result.reasons:
        return first_line(result.reasons[0])
    if result.verdict is Verdict.NEW:
        return "not in the baseline"
    if result.causes:
        return first_line(result.causes[0])
    if found and found[0].series.change is not None:
        return f"{found[0].label} {change(found[0].series)}"
    return str(result.verdict.value)


def replaced_kernels(result: Result, found: list[Row]) -> list[list[str]]:
    """A table, header first, of the kernels that only one side launches. It is empty if there are none."""
    if not (result.total and result.total.before):
        return []
    lone = [
        (label, series.after is None, side)
        for label, series in found
        if series.kind == "kernel" and not (series.before and series.after)
        for _, side in sides(series)
    ]
    lone.sort(key=lambda each: -each[2].round_ns)
    body = [
        [label, "gone" if gone else "new", number(side.launches), format_ns(side.round_ns)]
        for label, gone, side in lone
    ]
    return [["Kernel", "State", "Launches", "Time"], *body] if body else []


def first_line(text: str) -> str:
    return printable(text.strip().partition("\n")[0])


def _movement(series: Series, verb: str) -> str:
    """Such as "is 12.3% slower"."""
    if series.statistic == "launches" and series.before and series.after:
        return f"went from {number(series.before.launches)} to {number(series.after.launches)} launches per round"
    fraction = series.change or 0
    return f"{verb} {abs(fraction):.1%} {'slower' if fraction > 0 else 'faster'}{_STATISTICS[series.statistic][1]}"


def change(series: Series) -> str:
    """Such as "+12.3%", followed by the statistic unless that is the median."""
    if series.change is None:
        return ""
    return _signed(series.change) + ("" if series.statistic == "p50" else f" {statistic(series)}")


def statistic(series: Series) -> str:
    return _STATISTICS[series.statistic][0]


def interval(series: Series) -> str:
    return " to ".join(map(_signed, series.interval)) if series.interval else ""


def evidence(series: Series) -> str:
    """How large the change is and how sure, in a line."""
    if series.change is None:
        return ""
    return ", ".join([f"{statistic(series)} {_signed(series.change)}", *certainty(series)])


def certainty(series: Series) -> list[str]:
    parts = [f"90% interval {interval(series)}"] if series.interval else []
    parts.append(f"threshold {percent(series.threshold)}")
    if (p_value := series.deciding_p_value) is not None and math.isfinite(p_value):
        # Without this, a small p-value beside an unchanged time would read as evidence of a change.
        small = series.verdict is Verdict.INCONCLUSIVE and (series.change or 0) <= series.threshold
        claim = " for being within it" if small or series.verdict is Verdict.UNCHANGED else ""
        parts.append(("p < 1e-06" if p_value < 1e-6 else f"p = {p_value:.2g}") + claim)
    return parts


def sensitivity(series: Series) -> str:
    if series.detectable is None or not math.isfinite(series.detectable):
        return ""
    noise = "" if series.noise is None else f"Noise between processes is about {percent(series.noise)}. "
    return f"{noise}A slowdown of {percent(series.detectable)} would be caught four times in five."


def level(side: Side | None, series: Series) -> str:
    """A side's value of the statistic that decided. It is empty for a share of the launches, which has none."""
    if side is None or series.statistic == "share":
        return ""
    if series.statistic == "launches":
        return number(side.launches)
    return format_ns(getattr(side, f"{series.statistic}_ns"))


def side_cells(side: Side, series: Series) -> dict[str, str]:
    """A side's values by column."""
    cells = dict(zip(_TIME_COLUMNS, map(format_ns, (side.p50_ns, side.p95_ns, side.p99_ns)), strict=True))
    if series.statistic == "mean":
        cells["mean"] = format_ns(side.mean_ns)
    if series.kind in ("kernel", "copy"):
        cells[_LAUNCHES] = number(side.launches)
    return cells | {"processes": str(len(side.processes))}


def profile_columns(backend: str) -> tuple[str, ...]:
    return (*_TIME_COLUMNS, _LAUNCHES) if has_kernels(backend) else _TIME_COLUMNS


def profile_cells(series: Series, backend: str) -> list[str]:
    """The current run's values under `profile_columns`."""
    cells = side_cells(series.after, series) if series.after else {}
    return [cells.get(column, "") for column in profile_columns(backend)]


def sides(series: Series) -> list[tuple[str, Side]]:
    return [(name, side) for name, side in (("before", series.before), ("after", series.after)) if side]


def shape(kernel: Kernel | None) -> str:
    parts = (("grid", kernel.grid), ("block", kernel.block)) if kernel else ()
    return ", ".join(f"{name} {'x'.join(map(str, sizes))}" for name, sizes in parts if sizes)


def bottleneck(series: Series) -> str:
    """What the kernel's counters say about its limit; empty if it has none."""
    side = series.after or series.before
    return diagnose(side.counters).reason if side and side.counters else ""


def factor(value: float) -> str:
    if not math.isfinite(value):
        return "unbounded"
    return f"{value:,.2f}x" if value >= 0.1 else f"{value:.2g}x"


def speedup_interval(speedup: Speedup) -> str:
    return " to ".join(map(factor, speedup.interval))


def speedup(result: Result) -> str:
    """The speed-up over the reference in a line; empty if there is no reference."""
    if (found := result.speedup) is None:
        return ""
    parts = [f"90% interval {speedup_interval(found)}"]
    parts += [] if found.before is None else [f"was {factor(found.before)}"]
    parts += [] if found.minimum is None else [f"minimum {factor(found.minimum)}"]
    return f"Speed-up over the reference: {factor(found.value)} ({', '.join(parts)})"


def figures(result: Result, comparison: Comparison) -> dict[str, tuple[str, str]]:
    """`Result.figures`, with no mention of a GPU where the device is a CPU."""
    busy = f"{comparison.device.processor} busy"
    return {busy if label == "GPU busy" else label: pair for label, pair in result.figures.items()}


def pairs(values: Mapping[str, tuple[str, str]]) -> list[str]:
    return [
        printable(f"{name}: {after}" if before in ("", after) else f"{name}: {before} -> {after or 'unknown'}")
        for name, (before, after) in values.items()
    ]


def commands(result: Result) -> list[tuple[str, str]]:
    """The commands that suit the verdict, each with its purpose. Reproducing comes before accepting."""
    purposes = {} if result.verdict is Verdict.UNCHANGED else {"reproduce": "To reproduce"}
    if result.verdict is not Verdict.UNCHANGED and result.acceptable:
        purposes["accept"] = "To lock in" if result.verdict is Verdict.IMPROVED else "To accept"
    return [(title, printable(result.commands[key])) for key, title in purposes.items() if key in result.commands]


def _signed(fraction: float) -> str:
    return format_change(fraction) if math.isfinite(fraction) and fraction < 1e4 else "unbounded"
