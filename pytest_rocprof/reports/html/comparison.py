"""The page of a comparison."""

from __future__ import annotations

from typing import NamedTuple

from ...analysis.comparison.values import Comparison, Result, Series, Side, Verdict, finite
from ...analysis.comparison.wording import percent
from ...model.run import Run
from ...model.units import plural
from ..content import overview, wording
from ..content.axis import ChangeAxis
from ..content.wording import Row
from ..text import printable
from . import page
from .page import Badge, Cell, Graphic, Line
from .panels import result_panel

_FINDINGS_SHOWN, _REASONS_SHOWN = 3, 4
_BADGES = {verdict: Badge(verdict.value, symbol, verdict.value) for verdict, symbol in wording.SYMBOLS.items()}


class Finding(NamedTuple):
    """A test on the first screen: what, by how much, how sure and why."""

    id: str
    badge: Badge
    what: str
    how_much: str
    how_sure: list[str]
    why: list[str]


def render(comparison: Comparison, run: Run, *, warn_only: bool = False) -> str:
    results = list(comparison.tests.values())
    found = [wording.rows(result, comparison) for result in results]
    chosen = [wording.deciding(result, rows) for result, rows in zip(results, found, strict=True)]
    axis = ChangeAxis(row.series for row in (found[0] if len(found) == 1 else chosen) if row)
    tests = [(result.id, _test_line(result, row, axis)) for result, row in zip(results, chosen, strict=True)]
    panels = [
        result_panel(result, [(_series_line(row, axis), row) for row in rows], opened)
        for result, rows, opened in zip(results, found, chosen, strict=True)
    ]
    notable = _notable(comparison)
    return page.render(
        "comparison.html",
        scripts=("tables.js", "boxes.js"),
        panels=panels,
        title=overview.headline(comparison, warn_only=warn_only),
        source=wording.source(comparison.backend, comparison.device),
        comparison=comparison,
        run=run,
        threshold=percent(comparison.settings.threshold),
        counts=[(_BADGES[verdict], count) for verdict, count in comparison.counts.items() if count],
        findings=[_finding(result, comparison) for result in notable[:_FINDINGS_SHOWN]],
        more_findings=max(0, len(notable) - _FINDINGS_SHOWN),
        tests=tests,
        ticks=[(round(100 * position, 1), label) for position, label in axis.ticks()],
        zero=round(100 * axis.position(0), 1),
    )


def _notable(comparison: Comparison) -> list[Result]:
    """What stops the merge or, where nothing does, what is worth a look."""
    results = comparison.tests.values()
    blocking = [result for result in results if result.verdict is Verdict.ERROR or comparison.fails(result)]
    return blocking or [result for result in results if result.verdict in (Verdict.INCONCLUSIVE, Verdict.IMPROVED)]


def _finding(result: Result, comparison: Comparison) -> Finding:
    found = wording.rows(result, comparison)
    blamed = wording.culprits(result, found)
    what, how_much, how_sure = wording.gist(result, found), "", []
    why = [*result.reasons, *result.causes]
    if blamed and (series := blamed[0].series).before and series.after:
        before, after = wording.level(series.before, series), wording.level(series.after, series)
        how_much = f"{wording.statistic(series)} {before} \u2192 {after}"
        if result.total and result.total is not series and result.total.change is not None:
            how_much += f"; the test's total {wording.change(result.total)}"
        counts = len(series.before.processes), len(series.after.processes)
        processes = f"{plural(counts[0], 'process')} before, {counts[1]} after"
        processes = "one process a side, so noise is assumed" if counts == (1, 1) else processes
        interval, *others = wording.certainty(series)
        how_sure = [interval, ", ".join(others), processes]
        why = [*series.causes, *why]
    why = [line for line in map(wording.first_line, why) if line != what] + wording.pairs(result.environment)
    if len(why) > _REASONS_SHOWN:
        why[_REASONS_SHOWN - 1 :] = [f"and {len(why) - _REASONS_SHOWN + 1} more; open the test"]
    return Finding(result.id, _BADGES[result.verdict], what, how_much, how_sure, why)


def _test_line(result: Result, row: Row | None, axis: ChangeAxis) -> Line:
    badge = _BADGES[result.verdict]
    if row is None:
        return Line(printable(result.id), wording.gist(result, []), [Cell()] * 3, badge)
    return _series_line(row, axis)._replace(name=printable(result.id), note=row.label, badge=badge)


def _series_line(row: Row, axis: ChangeAxis) -> Line:
    label, series = row
    change = Cell(wording.change(series), wording.interval(series) if series.interval else "", _key(series.change))
    cells = [_level(series.before, series), _level(series.after, series), change]
    positions = {name: round(100 * position, 1) for name, position in axis.marks(series).items()}
    graphic = None if series.change is None else Graphic(f"interval {series.verdict.value}", positions)
    return Line(label, "", cells, _BADGES[series.verdict], graphic)


def _level(side: Side | None, series: Series) -> Cell:
    return Cell(wording.level(side, series), key=round(side.p50_ns)) if side else Cell()


def _key(change: float | None) -> float | None:
    return None if (value := finite(change)) is None else round(value, 4)
