"""The page of a comparison."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...analysis.comparison.values import Comparison, Result, Series, Side, Verdict, finite
from ...analysis.resources import RESOURCES
from ...model.run import Run
from ...model.units import plural
from ..content import overview, sweeps, wording
from ..content.axis import LEGEND, ChangeAxis
from ..content.sweeps import Sweep
from ..content.wording import Row
from ..text import printable
from . import page, rates
from .page import Badge, Cell, Graphic, Item, Line, Table
from .panels import result_panel

_CARDS_SHOWN, _OTHERS_NAMED, _CAUSES_SHOWN, _REPLACED_SHOWN = 3, 10, 4, 6
_MARKS = {"passed": "\u2713", "unsure": "?", "failed": "\u2715", "error": "!"}
_TONES = {"passed": "improved", "unsure": "inconclusive", "failed": "regressed", "error": "error"}
_BADGES = {v: Badge(v.value, symbol, v.value, overview.rank(Result("", v))) for v, symbol in wording.SYMBOLS.items()}
_TIME_COLUMNS = ["Before", "After", "Change"]


class Card(NamedTuple):
    """A test on the first screen: what happened, by how much, how sure that is, why, and what to run next."""

    id: str
    badge: Badge
    what: str
    how_much: str
    how_sure: list[str]
    why: list[str]
    replaced: list[list[str]]
    #: How many causes and replaced kernels are shown only under the test's row.
    left_out: int
    commands: list[tuple[str, str]]


def render(comparison: Comparison, run: Run, *, warn_only: bool = False) -> str:
    results = overview.worst_first(comparison)
    swept = sweeps.sweeps(results)
    changes = _changes("Other tests" if swept else "Every change", sweeps.outside(swept, results), comparison)
    tables = [*(_sweep(sweep, comparison) for sweep in swept), changes]
    tables.sort(key=lambda table: min((item.line.badge.rank for item in table.items if item.line.badge), default=0))
    notable = _notable(results, comparison)
    others = notable[_CARDS_SHOWN:]
    status = overview.status(comparison)
    return page.render(
        "comparison.html",
        scripts=("boxes.js", "sweep.js"),
        opening=tables,
        title=overview.headline(comparison, warn_only=warn_only),
        tone=_TONES[status],
        mark=_MARKS[status],
        source="; ".join(filter(None, [overview.setting(comparison), run.date[:10]])),
        compared=overview.compared(comparison),
        comparison=comparison,
        against=(overview.AGAINST_PURPOSE, overview.against(comparison)),
        blind_spots=overview.blind_spots(comparison),
        cards=[_card(result, comparison) for result in notable[:_CARDS_SHOWN]],
        others=[(r.id, _badge(r), wording.gist(r, wording.rows(r, comparison))) for r in others[:_OTHERS_NAMED]],
        unnamed=len(others[_OTHERS_NAMED:]),
        accept_all=overview.accept_all(comparison),
        advice=overview.advice(comparison),
        notes=overview.notes(comparison, results),
        chips=page.chips(tables),
        tables=tables,
        legend=LEGEND,
    )


def _notable(results: Sequence[Result], comparison: Comparison) -> list[Result]:
    """What blocks the merge or looks slower; or, if nothing does, what else is worth a look."""
    urgent = [r for r in results if r.verdict is Verdict.ERROR or comparison.fails(r) or r.looks_slower]
    return urgent or [
        result
        for result in results
        if result.verdict in (Verdict.INCONCLUSIVE, Verdict.IMPROVED)
        or (result.verdict is Verdict.NEW and result.reasons)
    ]


def _badge(result: Result) -> Badge:
    return _BADGES[result.verdict]._replace(word=wording.verdict(result), rank=overview.rank(result))


def _card(result: Result, comparison: Comparison) -> Card:
    found = wording.rows(result, comparison)
    blamed = wording.culprits(result, found)
    what, how_much, how_sure = wording.gist(result, found), "", []
    causes, reasons = list(result.causes), list(result.reasons)
    if blamed and (series := blamed[0].series).before and series.after:
        how_much, how_sure = _how_much(result, series), _how_sure(series, series.before, series.after)
        causes[:0] = series.causes
        reasons += [*series.notes, *[wording.bottleneck(series)] * bool(series.bound)]
    why = causes + reasons if result.verdict is Verdict.REGRESSED else reasons + causes
    why = [line for line in dict.fromkeys(map(wording.first_line, why)) if line != what]
    why = why or wording.pairs(result.environment)
    replaced = wording.replaced_kernels(result, found)
    left_out = len(why[_CAUSES_SHOWN:]) + len(replaced[_REPLACED_SHOWN + 1 :])
    shown = why[:_CAUSES_SHOWN], replaced[: _REPLACED_SHOWN + 1]
    return Card(result.id, _badge(result), what, how_much, how_sure, *shown, left_out, wording.commands(result))


def _how_much(result: Result, series: Series) -> str:
    before, after = (wording.level(side, series) for side in (series.before, series.after))
    parts = [f"{wording.statistic(series)} {before} \u2192 {after}"] if before else []
    if result.total and result.total is not series and result.total.change is not None:
        parts.append(f"the test's total {wording.change(result.total)}")
    return "; ".join(parts)


def _how_sure(series: Series, before: Side, after: Side) -> list[str]:
    counts = len(before.processes), len(after.processes)
    processes = f"{plural(counts[0], 'process')} before, {counts[1]} after"
    first, *others = wording.certainty(series)
    texts = [first, ", ".join(others), "one process a side, so noise is assumed" if counts == (1, 1) else processes]
    return list(filter(None, texts))


def _changes(title: str, results: Sequence[Result], comparison: Comparison) -> Table:
    results, left_out = overview.without_bulk(results)
    remark = f"{plural(left_out, 'unchanged kernel')} left out; the JSON report has all." if left_out else ""
    found = [wording.rows(result, comparison) for result in results]
    chosen = [wording.deciding(result, rows) for result, rows in zip(results, found, strict=True)]
    extra = rates.columns(results, throughput=False)
    if comparison.backend == RESOURCES:
        axis, columns, style = None, [], "verdicts plain"
    else:
        axis = ChangeAxis(row.series for row in (found[0] if len(found) == 1 else chosen) if row)
        columns, style = [*_TIME_COLUMNS, *extra], "verdicts changes"
    items = [
        _item(result, result.id, row, rows, axis, columns, comparison)
        for result, row, rows in zip(results, chosen, found, strict=True)
    ]
    ticks = [(round(100 * position, 1), label) for position, label in axis.ticks()] if axis else []
    return Table(title, [overview.noun(comparison).title(), "Verdict", *columns], items, remark, style, ticks)


def _sweep(sweep: Sweep, comparison: Comparison) -> Table:
    cases = sweep.cases
    columns = [*_TIME_COLUMNS, *rates.columns(cases, throughput=True)]
    items = []
    for case in cases:
        found = wording.rows(case, comparison)
        items.append(_item(case, sweep.names[case.id], sweeps.case_row(case, found), found, None, columns, comparison))
    plot = rates.plot(cases, items, comparison)
    return Table(sweep.title, ["Case", "Verdict", *columns], items, style="verdicts plain capped", plot=plot)


def _item(
    result: Result,
    name: str,
    shown: Row | None,
    found: list[Row],
    axis: ChangeAxis | None,
    columns: Sequence[str],
    comparison: Comparison,
) -> Item:
    """`shown` is the series whose figures are in the test's own row."""
    extra = columns[len(_TIME_COLUMNS) :]
    line = _line(shown, axis, rates.cells(result, extra)) if shown else Line("", "", [Cell()] * len(columns))
    if not wording.culprits(result, found) and (result.reasons or result.verdict is Verdict.MISSING):
        note = wording.gist(result, found)
    else:
        note = line.name if shown and (axis or shown.series.kind != "total") else ""
    inner = [(_line(row, axis, [Cell()] * len(extra)), row) for row in found]
    panel = result_panel(result, inner, wording.deciding(result, found), comparison)
    return Item(line._replace(name=printable(name), note=note, badge=_badge(result)), page.anchor(result.id), panel)


def _line(row: Row, axis: ChangeAxis | None, extra: Sequence[Cell]) -> Line:
    label, series = row
    key = None if (fraction := finite(series.change)) is None else round(fraction, 4)
    change = Cell(wording.change(series), wording.interval(series), key)
    cells = [_level(series.before, series), _level(series.after, series), change, *extra]
    graphic = None
    if axis and series.change is not None:
        positions = {name: round(100 * position, 1) for name, position in axis.marks(series).items()}
        graphic = Graphic(f"interval {series.verdict.value}", positions)
    return Line(label, wording.pooled(series), cells, _BADGES[series.verdict], graphic)


def _level(side: Side | None, series: Series) -> Cell:
    return Cell(wording.level(side, series), key=round(side.p50_ns)) if side else Cell()
