"""The page of a run with no baseline."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...analysis.comparison.values import Comparison, Result, Series
from ...analysis.summary.groups import group_of
from ...model.names import shorten
from ...model.run import Run
from ...model.units import format_ns, plural
from ..content import overview, sweeps, wording
from ..content.profile import round_ns
from ..content.sweeps import Sweep
from ..content.wording import Row
from ..text import printable
from . import page, rates
from .page import Cell, Item, Line, Table
from .panels import result_panel

_HOT_SPOTS_SHOWN, _USES_SHOWN = 10, 50
_COLUMNS = ["P50", "P95", "P99", "Launches"]


class _Use(NamedTuple):
    """A kernel in one test."""

    result: Result
    series: Series
    #: Its position among the rows inside that test.
    position: int


def render(measured: Comparison, run: Run) -> str:
    results = sorted(measured.tests.values(), key=lambda result: -_total_ns(result))
    found = {result.id: wording.rows(result, measured) for result in results}
    swept = sweeps.sweeps(results)

    tests = _tests(sweeps.outside(swept, results), found, measured)
    sweep_tables = [_sweep(sweep, found, measured) for sweep in swept]
    kernels = _kernels(results, found)
    hot_spots = _hot_spots(kernels)
    context = [f"commit {run.commit[:12]}" if run.commit else "", run.date[:10]]
    return page.render(
        "profile.html",
        scripts=("boxes.js", "sweep.js"),
        opening=[tests, *sweep_tables, hot_spots],
        title=f"{plural(len(results), 'test')} measured, with no baseline",
        source="; ".join(filter(None, [wording.source(run.backend, run.device), *context])),
        ungated=run.ungated,
        problems=[f"{result.id}: {reason}" for result in results for reason in result.reasons],
        advice=overview.advice(measured),
        notes=overview.notes(measured, results),
        hot_spots=hot_spots,
        groups=_groups(kernels),
        sweeps=sweep_tables,
        tests=tests,
    )


def _total_ns(result: Result) -> float:
    return round_ns(result.total) if result.total else 0


def _kernels(results: Sequence[Result], found: Mapping[str, list[Row]]) -> dict[str, list[_Use]]:
    uses = defaultdict(list)
    for result in results:
        for position, (_, series) in enumerate(found[result.id]):
            if series.kind == "kernel":
                uses[series.name].append(_Use(result, series, position))
    return uses


def _time_ns(uses: Sequence[_Use]) -> float:
    return sum(round_ns(use.series) for use in uses)


def _hot_spots(kernels: Mapping[str, list[_Use]]) -> Table:
    times = {name: _time_ns(uses) for name, uses in kernels.items()}
    whole_ns = sum(times.values()) or 1
    top = sorted(times, key=times.__getitem__, reverse=True)[:_HOT_SPOTS_SHOWN]
    short = shorten(times)
    items = []
    for name in top:
        uses, fraction = kernels[name], times[name] / whole_ns
        launches = sum(use.series.after.launches for use in uses if use.series.after)
        note = f"{group_of(name, {})}, in {plural(len({use.result.id for use in uses}), 'test')}"
        cells = [page.count(launches), page.duration(times[name]), page.share(fraction)]
        longest = sorted(uses, key=lambda use: -round_ns(use.series))[:_USES_SHOWN]
        more = (
            [f"These are the {len(longest)} that take longest, of {len(uses):,}."] if len(uses) > len(longest) else []
        )
        panel = {"name": printable(name), "links": list(map(_link, longest)), "remarks": more}
        line = Line(printable(short[name]), note, cells, graphic=page.bar(fraction))
        items.append(Item(line, page.anchor(name, "k"), panel))
    remark = f"The kernels that take longest in one round of every test: {len(top)} of {len(times):,}."
    return Table("Hot spots", ["Kernel", "Launches", "Time", "Share"], items, f"{remark} Open one for its tests.")


def _link(use: _Use) -> list[str]:
    """The address of the kernel's row inside the test, the link's text, and a note."""
    shape = wording.shapes(use.series)
    note = ", ".join(filter(None, [f"{format_ns(round_ns(use.series))} per round", shape]))
    return [f"{page.anchor(use.result.id)}:{use.position}", printable(use.result.id), note]


def _groups(kernels: Mapping[str, list[_Use]]) -> Table:
    members = defaultdict(list)
    for name, uses in kernels.items():
        members[group_of(name, {})].append(_time_ns(uses))
    whole_ns = sum(map(sum, members.values())) or 1
    items = []
    for group, times in sorted(members.items(), key=lambda item: -sum(item[1])):
        cells = [page.count(len(times)), page.duration(sum(times)), page.share(sum(times) / whole_ns)]
        items.append(Item(Line(group, "", cells, graphic=page.bar(sum(times) / whole_ns))))
    return Table("Groups", ["Group", "Kernels", "Time", "Share"], items)


def _tests(results: Sequence[Result], found: Mapping[str, list[Row]], measured: Comparison) -> Table:
    extra, longest_ns = rates.columns(results, throughput=False), max(map(_total_ns, results), default=0) or 1
    items = []
    for result in results:
        item = _item(result, printable(result.id), found[result.id], extra, measured)
        if result.total:
            kernels = len({series.name for _, series in found[result.id] if series.kind == "kernel"})
            facts = [plural(kernels, "kernel")] * bool(kernels) + wording.pairs(wording.figures(result, measured))[:3]
            bar = page.bar(_total_ns(result) / longest_ns)
            item = item._replace(line=item.line._replace(note="; ".join(facts), graphic=bar))
        items.append(item)
    return Table(f"Each test's {wording.time_name(measured)} per round", ["Test", *_COLUMNS, *extra], items)


def _sweep(sweep: Sweep, found: Mapping[str, list[Row]], measured: Comparison) -> Table:
    extra = rates.columns(sweep.cases, throughput=True)
    items = [_item(case, sweep.names[case.id], found[case.id], extra, measured) for case in sweep.cases]
    plot = rates.plot(sweep.cases, items, measured)
    return Table(sweep.title, ["Case", *_COLUMNS, *extra], items, style="plain capped", plot=plot)


def _item(result: Result, name: str, found: list[Row], extra: Sequence[str], measured: Comparison) -> Item:
    if result.total is None:
        line = Line(name, wording.gist(result, []), [Cell()] * (len(_COLUMNS) + len(extra)))
    else:
        launches = [series.after.launches for _, series in found if series.kind == "kernel" and series.after]
        line = Line(name, "", [*_cells(result.total, sum(launches) or None), *rates.cells(result, extra)])
    inner = [(_line(row, _total_ns(result) or 1, len(extra)), row) for row in found]
    return Item(line, page.anchor(result.id), result_panel(result, inner, next(iter(found), None), measured))


def _line(row: Row, whole_ns: float, blanks: int) -> Line:
    label, series = row
    if series.kind not in ("kernel", "copy") or series.after is None:
        return Line(label, "", _cells(series, None) + [Cell()] * blanks)
    share = round_ns(series) / whole_ns
    facts = [f"{share:.1%} of the total" if series.kind == "kernel" else "", wording.pooled(series), series.bound]
    note = ", ".join(filter(None, facts))
    return Line(label, note, _cells(series, series.after.launches) + [Cell()] * blanks, graphic=page.bar(share))


def _cells(series: Series, launches: float | None) -> list[Cell]:
    side = series.after
    times = [page.duration(ns) for ns in (side.p50_ns, side.p95_ns, side.p99_ns)] if side else [Cell()] * 3
    return [*times, Cell() if launches is None else page.count(launches)]
