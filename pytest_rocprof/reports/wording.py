"""The phrases that all reports share, so that they say the same thing in the same words."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from ..analysis.comparison.values import Comparison, Result, Series, Side, Verdict
from ..analysis.comparison.wording import number, percent
from ..model.device import Device
from ..model.kernel import Kernel
from ..model.names import shorten
from ..model.run import HOST, IMPORTED
from ..model.units import format_change, format_ns, plural
from .text import printable

#: Beside each verdict's word and colour.
SYMBOLS = {
    Verdict.ERROR: "!",
    Verdict.REGRESSED: "\u25b2",
    Verdict.INCONCLUSIVE: "?",
    Verdict.MISSING: "\u2212",
    Verdict.NEW: "+",
    Verdict.IMPROVED: "\u25bc",
    Verdict.UNCHANGED: "=",
}
_TIME_COLUMNS, _LAUNCHES = ("P50", "P95", "P99"), "launches/round"
_COMMAND_PURPOSES = {"reproduce": "To reproduce", "accept": "To accept"}


class Row(NamedTuple):
    """A series, and what to call it."""

    label: str
    series: Series


def time_name(backend: str) -> str:
    return "host time" if backend == HOST else "GPU time"


def source(backend: str, device: Device) -> str:
    """What was measured, and where."""
    place = "" if device == Device() else f" on {printable(str(device))}"
    if backend == HOST:
        return f"Host time{place}: the host backend measures no GPU"
    # The opencl and torch backends can run on a CPU.
    return f"Kernel time{place}, " + ("from trace files" if backend == IMPORTED else f"{printable(backend)} backend")


def headline(comparison: Comparison, *, warn_only: bool = False) -> str:
    """Whether it passed, and why, in a line."""
    counts, tests = comparison.counts, plural(len(comparison.tests), "test")
    if comparison.outcome == "error":
        broken = counts[Verdict.ERROR]
        cause = f"{broken:,} of {tests} could not be judged" if broken else "the comparison cannot be trusted"
        return f"Error: {cause}" + (f"; {counts[Verdict.REGRESSED]:,} regressed" if counts[Verdict.REGRESSED] else "")
    if comparison.outcome == "failed":
        regressed, failing = counts[Verdict.REGRESSED], sum(map(comparison.fails, comparison.tests.values()))
        causes = [f"{regressed:,} of {tests} regressed"] if regressed else []
        causes += [f"{plural(failing - regressed, 'test')} undecided in strict mode"] if failing > regressed else []
        return ("Would fail (warn-only): " if warn_only else "Failed: ") + "; ".join(causes)
    cleared = counts[Verdict.UNCHANGED] + counts[Verdict.IMPROVED]
    if cleared == len(comparison.tests) > 0:
        return f"Passed: no regression in {tests}"
    if not cleared and not counts[Verdict.INCONCLUSIVE]:
        return "Nothing failed, but no test was compared with a baseline"
    return f"Passed: no regression found, and {cleared:,} of {tests} cleared"


def tally(comparison: Comparison) -> str:
    return ", ".join(f"{count:,} {verdict.value}" for verdict, count in comparison.counts.items() if count)


def rows(result: Result, backend: str, width: int = 60) -> list[Row]:
    """The test's total, then its kernels and copies, each under a label of its own."""
    found = [Row(f"total {time_name(backend)}", result.total)] if result.total else []
    # The host backend's only "kernel" is the round itself.
    if backend != HOST or len(result.kernels) != 1 or not found:
        short = shorten((series.name for series in result.kernels), width)
        uses = Counter(series.name for series in result.kernels)
        for series in result.kernels:
            side = series.after or series.before
            suffix = f" ({shape(side.kernel)})" if uses[series.name] > 1 and side and shape(side.kernel) else ""
            found.append(Row(printable(short[series.name]) + suffix, series))
    return found + [Row(f"copy {printable(series.name)}", series) for series in result.copies]


def culprits(result: Result, found: list[Row]) -> list[Row]:
    """The rows that gave the test its verdict, the most telling first: a slower kernel says more than the total."""
    alike = [row for row in found if row.series.verdict is result.verdict]
    if result.verdict is Verdict.REGRESSED:
        return sorted(alike, key=lambda row: row.series.kind == "total")
    return alike if result.verdict in (Verdict.INCONCLUSIVE, Verdict.IMPROVED) else []


def deciding(result: Result, found: list[Row]) -> Row | None:
    """The one row that stands for the test."""
    return next(iter(culprits(result, found) or found), None)


def gist(result: Result, found: list[Row]) -> str:
    """The verdict's main reason, in a phrase."""
    blamed = culprits(result, found)
    if blamed and blamed[0].series.change is not None:
        label, series = blamed[0]
        if result.verdict is not Verdict.INCONCLUSIVE:
            return f"{label} {movement(series)}"
        return f"{label} {change(series)}, undecided"
    if blamed and result.verdict is Verdict.REGRESSED and blamed[0].series.before is None:
        return f"{blamed[0].label} is new"
    if result.verdict in (Verdict.NEW, Verdict.MISSING):
        return "not in the baseline" if result.verdict is Verdict.NEW else "in the baseline, but not in this run"
    if result.reasons or result.causes:
        return first_line((result.reasons or result.causes)[0])
    if found and found[0].series.change is not None:
        return f"{found[0].label} {change(found[0].series)}"
    return str(result.verdict.value)


def first_line(text: str) -> str:
    return printable(text.strip().partition("\n")[0])


def movement(series: Series) -> str:
    """Such as "is 12.3% slower"."""
    if series.statistic == "launches" and series.before and series.after:
        return f"went from {number(series.before.launches)} to {number(series.after.launches)} launches per round"
    fraction = series.change or 0
    tail = "" if series.statistic == "p50" else f" at {series.statistic.upper()}"
    return f"is {abs(fraction):.1%} {'slower' if fraction > 0 else 'faster'}{tail}"


def change(series: Series) -> str:
    """Such as "+12.3%", with the statistic where it is not the median."""
    if series.change is None:
        return ""
    return _signed(series.change) + ("" if series.statistic == "p50" else f" {statistic(series)}")


def statistic(series: Series) -> str:
    return "launches" if series.statistic == "launches" else series.statistic.upper()


def interval(series: Series) -> str:
    return " to ".join(map(_signed, series.interval)) if series.interval else "no interval"


def evidence(series: Series) -> str:
    """How large the change is and how sure, in a line."""
    return (
        ""
        if series.change is None
        else ", ".join([f"{statistic(series)} {_signed(series.change)}", *certainty(series)])
    )


def certainty(series: Series) -> list[str]:
    parts = [f"90% interval {interval(series)}"] if series.interval else []
    parts += [f"threshold {percent(series.threshold)}"]
    parts += [f"Mann-Whitney {p_value(series.p_value)}"] if _known(series.p_value) else []
    return parts


def sensitivity(series: Series) -> str:
    if series.noise is None or series.detectable is None or not math.isfinite(series.detectable):
        return ""
    return (
        f"The noise between processes is put at {percent(series.noise)}; "
        f"the smallest slowdown that could be seen is {percent(series.detectable)}."
    )


def p_value(value: float | None) -> str:
    if value is None or math.isnan(value):
        return ""
    return "p < 1e-300" if value < 1e-300 else f"p = {value:.2g}"


def level(side: Side | None, series: Series) -> str:
    """A side's value of the statistic that decided."""
    if side is None:
        return ""
    if series.statistic == "launches":
        return number(side.launches)
    return format_ns({"p50": side.p50_ns, "p95": side.p95_ns, "p99": side.p99_ns}[series.statistic])


def side_cells(side: Side, series: Series) -> dict[str, str]:
    """The values by column. A total has no launches of its own."""
    times = map(format_ns, (side.p50_ns, side.p95_ns, side.p99_ns))
    values = [*times, "" if series.kind == "total" else number(side.launches), str(len(side.processes))]
    columns = (*_TIME_COLUMNS, _LAUNCHES, "processes")
    return {column: value for column, value in zip(columns, values, strict=True) if value}


def profile_columns(backend: str) -> tuple[str, ...]:
    return _TIME_COLUMNS if backend == HOST else (*_TIME_COLUMNS, _LAUNCHES)


def profile_cells(series: Series, backend: str) -> list[str]:
    """The current run's values under `profile_columns`."""
    cells = side_cells(series.after, series) if series.after else {}
    return [cells.get(column, "") for column in profile_columns(backend)]


def sides(series: Series) -> list[tuple[str, Side]]:
    return [(name, side) for name, side in (("before", series.before), ("after", series.after)) if side]


def shape(kernel: Kernel | None) -> str:
    parts = (("grid", kernel.grid), ("block", kernel.block)) if kernel else ()
    return ", ".join(f"{name} {'x'.join(map(str, sizes))}" for name, sizes in parts if sizes)


def explanations(series: Series) -> list[str]:
    """What changed with a series, and what else a reader should know of it."""
    return [*series.causes, *([f"The counters say: {series.bound}"] if series.bound else []), *series.notes]


def remarks(result: Result) -> list[str]:
    """The same for a test as a whole."""
    return [*result.reasons, *result.causes, *result.notes]


def pairs(values: Mapping[str, tuple[str, str]]) -> list[str]:
    return [
        printable(f"{name}: {after}" if before in ("", after) else f"{name}: {before} -> {after or 'unknown'}")
        for name, (before, after) in values.items()
    ]


def commands(result: Result) -> list[tuple[str, str]]:
    """The commands that are of use with this verdict, each under its purpose."""
    if result.verdict is Verdict.UNCHANGED:
        return []
    useful = {
        purpose: command
        for purpose, command in result.commands.items()
        if not (purpose == "accept" and result.verdict is Verdict.ERROR)
    }
    titles = _COMMAND_PURPOSES | ({"accept": "To lock in"} if result.verdict is Verdict.IMPROVED else {})
    return [(titles.get(purpose, f"To {purpose}"), printable(command)) for purpose, command in useful.items()]


def _signed(fraction: float) -> str:
    return format_change(fraction) if math.isfinite(fraction) and fraction < 1e4 else "unbounded"


def _known(value: float | None) -> bool:
    return value is not None and math.isfinite(value)
