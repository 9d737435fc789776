"""The page of a run with no baseline."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from ...analysis.comparison.values import Comparison, Result, Series
from ...analysis.summary.groups import group_of
from ...model.names import shorten
from ...model.run import HOST, Run
from ...model.units import plural
from ..content import wording
from ..content.profile import round_ns
from ..content.wording import Row
from ..text import printable
from . import page
from .page import Cell, Line
from .panels import result_panel

_HOT_SPOTS_SHOWN = 10


def render(measured: Comparison, run: Run) -> str:
    results = sorted(measured.tests.values(), key=lambda result: -_total_ns(result))
    longest_ns = max(map(_total_ns, results), default=0) or 1
    tests = [(result.id, _test_line(result, run, longest_ns)) for result in results]
    kernels = {} if run.backend == HOST else _kernels(results)
    return page.render(
        "profile.html",
        scripts=("tables.js", "boxes.js"),
        panels=[_panel(result, measured) for result in results],
        title=f"{plural(len(results), 'test')} measured, with no baseline",
        source=wording.source(run.backend, run.device),
        time_name=wording.time_name(run),
        run=run,
        problems=[f"{result.id}: {reason}" for result in results for reason in result.reasons],
        hot_spots=_hot_spots(kernels),
        groups=_groups(kernels),
        kernel_count=len(kernels),
        tests=tests,
    )


def _total_ns(result: Result) -> float:
    return round_ns(result.total) if result.total else 0


def _kernels(results: list[Result]) -> dict[str, list[Series]]:
    found = defaultdict(list)
    for result in results:
        for series in result.kernels:
            found[series.name].append(series)
    return found


def _hot_spots(kernels: dict[str, list[Series]]) -> list[Line]:
    times = {name: sum(map(round_ns, found)) for name, found in kernels.items()}
    whole_ns = sum(times.values()) or 1
    top = sorted(times, key=times.__getitem__, reverse=True)[:_HOT_SPOTS_SHOWN]
    short = shorten(top, 80)
    lines = []
    for name in top:
        launches = sum(series.after.launches for series in kernels[name] if series.after)
        cells = [page.count(launches), page.duration(times[name]), page.share(times[name] / whole_ns)]
        lines.append(Line(short[name], group_of(name, {}), cells, graphic=page.bar(times[name] / whole_ns)))
    return lines


def _groups(kernels: dict[str, list[Series]]) -> list[Line]:
    members = defaultdict(list)
    for name, found in kernels.items():
        members[group_of(name, {})].append(sum(map(round_ns, found)))
    whole_ns = sum(map(sum, members.values())) or 1
    lines = []
    for group, times in sorted(members.items(), key=lambda item: -sum(item[1])):
        cells = [page.count(len(times)), page.duration(sum(times)), page.share(sum(times) / whole_ns)]
        lines.append(Line(group, "", cells, graphic=page.bar(sum(times) / whole_ns)))
    return lines


def _test_line(result: Result, run: Run, longest_ns: float) -> Line:
    if result.total is None:
        return Line(printable(result.id), wording.gist(result, []), [Cell()] * 4)
    launches = sum(series.after.launches for series in result.kernels if series.after)
    kernels = [] if run.backend == HOST else [plural(len(result.kernels), "kernel")]
    note = "; ".join(kernels + wording.pairs(result.figures)[:3])
    return Line(
        printable(result.id), note, _cells(result.total, launches), graphic=page.bar(_total_ns(result) / longest_ns)
    )


def _panel(result: Result, measured: Comparison) -> dict[str, Any]:
    found = wording.rows(result, measured)
    whole_ns = _total_ns(result) or 1
    return result_panel(result, [(_series_line(row, whole_ns), row) for row in found], next(iter(found), None))


def _series_line(row: Row, whole_ns: float) -> Line:
    label, series = row
    if series.kind == "total" or series.after is None:
        return Line(label, "", _cells(series, None))
    share = round_ns(series) / whole_ns
    note = ", ".join(filter(None, [f"{share:.1%} of the total" if series.kind == "kernel" else "", series.bound]))
    return Line(label, note, _cells(series, series.after.launches), graphic=page.bar(min(share, 1)))


def _cells(series: Series, launches: float | None) -> list[Cell]:
    side = series.after
    times = [page.duration(ns) for ns in (side.p50_ns, side.p95_ns, side.p99_ns)] if side else [Cell()] * 3
    return [*times, Cell() if launches is None else page.count(launches)]
