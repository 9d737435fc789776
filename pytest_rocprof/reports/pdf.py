"""The report as a PDF. It needs the `pdf` extra."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Iterable, Sequence
from xml.sax.saxutils import escape

from reportlab.graphics.shapes import Circle, Drawing, Line, Rect, String
from reportlab.lib import colors
from reportlab.lib.enums import TA_RIGHT
from reportlab.lib.pagesizes import A4, landscape
from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import Flowable, LongTable, Paragraph, Preformatted, SimpleDocTemplate

from ..analysis.comparison.values import Comparison, Result, Series, Verdict
from ..analysis.resources import RESOURCES
from ..model.units import plural
from .content import overview, sweeps, wording
from .content.axis import LEGEND, ChangeAxis
from .content.sweeps import Sweep
from .content.wording import Row
from .terminal import failure_message
from .text import clip, printable

_TITLE = ParagraphStyle("title", fontName="Helvetica-Bold", fontSize=17, leading=21, spaceAfter=4)
_HEADING = ParagraphStyle("heading", fontName="Helvetica-Bold", fontSize=11, leading=14, spaceBefore=12, spaceAfter=4)
_BODY = ParagraphStyle("body", fontName="Helvetica", fontSize=8.5, leading=11)
_NUMBER = ParagraphStyle("number", _BODY, alignment=TA_RIGHT)
_CODE = ParagraphStyle("code", fontName="Courier", fontSize=8, leading=10)
_TONES = {
    Verdict.REGRESSED: colors.HexColor("#c0262d"),
    Verdict.INCONCLUSIVE: colors.HexColor("#8f5c00"),
    Verdict.IMPROVED: colors.HexColor("#0c7550"),
}
_FAINT, _BAND = colors.HexColor("#596373"), colors.HexColor("#e3e8ef")
#: In points.
_MARGIN, _WIDTH, _CHART_WIDTH, _CHART_HEIGHT = 36, 763, 170, 11
#: In characters. A row cannot be split between pages, so long names are cut.
_NAME_LENGTH, _LINE_LENGTH = 300, 155


def render(comparison: Comparison, *, warn_only: bool = False) -> bytes:
    results = overview.worst_first(comparison)
    swept = sweeps.sweeps(results)
    single = sweeps.outside(swept, results)
    opening = [*overview.beside_headline(comparison), overview.tally(comparison), overview.setting(comparison)]
    opening += [f"{side}: {text}" for side, text in overview.compared(comparison)]
    story = [*map(_text, opening), *_list("Errors", comparison.errors)]
    story += _list("What could have been missed", overview.blind_spots(comparison))
    story += _changes(single, comparison) + _sweeps(swept, single, comparison)
    for result in results:
        if result.verdict not in (Verdict.UNCHANGED, Verdict.MISSING) and (
            result.verdict is not Verdict.NEW or result.reasons
        ):
            story += [_text(result.id, _HEADING), _message(failure_message(result, comparison))]
    return _document(overview.headline(comparison, warn_only=warn_only), comparison, story)


def render_profile(measured: Comparison) -> bytes:
    """A run with no baseline."""
    header = ["", *wording.profile_columns(measured.backend)]
    swept = sweeps.sweeps(measured.tests.values())
    single = sweeps.outside(swept, measured.tests.values())
    problems = [f"{result.id}: {reason}" for result in measured.tests.values() for reason in result.reasons]
    story = [_text(wording.source(measured.backend, measured.device)), *_list("Errors", problems)]
    story += _sweeps(swept, single, measured)
    for result in single:
        found = wording.rows(result, measured)
        body = [[_text(label), *wording.profile_cells(series, measured.backend)] for label, series in found]
        story += [_text(result.id, _HEADING), *map(_text, wording.pairs(wording.figures(result, measured)))]
        story += [_table(header, body, [473, 70, 70, 70, 80][: len(header)])] if body else []
    return _document(f"Measured {plural(len(measured.tests), 'test')}, with no baseline", measured, story)


def _document(title: str, comparison: Comparison, story: list[Flowable]) -> bytes:
    closing = _list("What would help", overview.advice(comparison))
    closing += _list("Not gated", [f"{test_id}: {why}" for test_id, why in comparison.ungated.items()])
    closing += _list("Notes", overview.notes(comparison, comparison.tests.values()))
    output = io.BytesIO()
    document = SimpleDocTemplate(output, pagesize=landscape(A4), title=title, creator="pytest-rocprof")
    document.leftMargin = document.rightMargin = document.topMargin = document.bottomMargin = _MARGIN
    document.build([_text(title, _TITLE), *story, *closing])
    return output.getvalue()


def _changes(results: Sequence[Result], comparison: Comparison) -> list[Flowable]:
    if comparison.backend == RESOURCES:
        changed = [result for result in results if result.verdict is not Verdict.UNCHANGED]
        body = [[result.id, wording.verdict(result), wording.gist(result, [])] for result in changed]
        return _titled_table("Every change", [["Kernel", "Verdict", "Decided by"], *body])
    chosen = [wording.deciding(result, wording.rows(result, comparison)) for result in results]
    axis = ChangeAxis(row.series for row in chosen if row)
    header = ["Test", "Decided by", "Verdict", "Before", "After", "Change", "90% interval", _ticks(axis)]
    cells = [_change_cells(result, row, axis) for result, row in zip(results, chosen, strict=True)]
    widths = [160, 110, 62, 50, 50, 65, 84, 182]
    return [_text("Every change", _HEADING), _table(header, cells, widths), _text(LEGEND)] if cells else []


def _sweeps(found: Sequence[Sweep], others: Sequence[Result], comparison: Comparison) -> list[Flowable]:
    """The table of each sweep, and the speed-ups of the other tests."""
    tables = {f"Cases of {sweep.title}": sweeps.table(sweep, comparison) for sweep in found}
    tables[sweeps.SPEEDUPS_TITLE] = sweeps.speedup_table(others)
    return [part for title, table in tables.items() for part in _titled_table(title, table)]


def _titled_table(title: str, table: list[list[str]]) -> list[Flowable]:
    """The first row is the header. Columns share the page's width by the length of their texts, and names wrap."""
    if len(table) < 2:
        return []
    header, *body = table
    lengths = [min(max(map(len, column)), 40) + 3 for column in zip(*table, strict=True)]
    wraps = [name in wording.TEXT_COLUMNS for name in header]
    cells = [
        [_text(clip(text, _NAME_LENGTH)) if wrap else text for wrap, text in zip(wraps, row, strict=True)]
        for row in body
    ]
    return [_text(title, _HEADING), _table(header, cells, [_WIDTH * length / sum(lengths) for length in lengths])]


def _change_cells(result: Result, row: Row | None, axis: ChangeAxis) -> list[Flowable | str]:
    name, verdict = _text(clip(result.id, _NAME_LENGTH)), wording.verdict(result)
    if row is None:
        return [name, _text(clip(wording.gist(result, []), _NAME_LENGTH)), verdict, *[""] * 5]
    label, series = row
    levels = [wording.level(series.before, series), wording.level(series.after, series)]
    change = _text(wording.change(series), _NUMBER)
    drawn = [wording.interval(series), _interval(series, axis)] if series.change is not None else ["", ""]
    return [name, _text(clip(label, _NAME_LENGTH)), verdict, *levels, change, *drawn]


def _interval(series: Series, axis: ChangeAxis) -> Drawing:
    x = {name: position * _CHART_WIDTH for name, position in axis.marks(series).items()}
    tone, middle, zero = _TONES.get(series.verdict, _FAINT), _CHART_HEIGHT / 2, axis.position(0) * _CHART_WIDTH
    drawing = Drawing(_CHART_WIDTH, _CHART_HEIGHT)
    drawing.add(Rect(x["faster"], 0, x["slower"] - x["faster"], _CHART_HEIGHT, fillColor=_BAND, strokeColor=None))
    drawing.add(Line(zero, 0, zero, _CHART_HEIGHT, strokeColor=_FAINT, strokeWidth=0.3))
    if "detectable" in x:
        drawing.add(
            Line(x["detectable"], 0, x["detectable"], _CHART_HEIGHT, strokeColor=_FAINT, strokeDashArray=[1.5, 1.5])
        )
    drawing.add(Line(x["low"], middle, x["high"], middle, strokeColor=tone))
    drawing.add(Circle(x["change"], middle, 2.2, fillColor=tone, strokeColor=None))
    return drawing


def _ticks(axis: ChangeAxis) -> Drawing:
    drawing = Drawing(_CHART_WIDTH, _CHART_HEIGHT)
    for position, label in axis.ticks():
        drawing.add(String(position * _CHART_WIDTH, 2, label, fontName="Helvetica", fontSize=6, textAnchor="middle"))
    return drawing


def _table(header: Sequence[object], body: Sequence[Sequence[object]], widths: Sequence[float]) -> LongTable:
    left = sum(name in wording.TEXT_COLUMNS for name in header)
    table = LongTable([header, *body], colWidths=widths, repeatRows=1)
    table.setStyle(
        [
            ("FONT", (0, 0), (-1, -1), "Helvetica", 8.5),
            ("FONT", (0, 0), (-1, 0), "Helvetica-Bold", 8.5),
            ("ALIGN", (left, 0), (-1, -1), "RIGHT"),
            ("VALIGN", (0, 0), (-1, -1), "MIDDLE"),
            ("LINEBELOW", (0, 0), (-1, -1), 0.5, _BAND),
        ]
    )
    return table


def _list(title: str, texts: Iterable[str]) -> list[Flowable]:
    items = [_text(text) for text in texts]
    return [_text(title, _HEADING), *items] if items else []


def _message(text: str) -> Flowable:
    lines = [part for line in _latin(text).split("\n") for part in textwrap.wrap(line, _LINE_LENGTH) or [""]]
    return Preformatted("\n".join(lines), _CODE)


def _text(text: str, style: ParagraphStyle = _BODY) -> Flowable:
    return Paragraph(escape(_latin(printable(text, lines=True))), style)


def _latin(text: str) -> str:
    """PDF's standard fonts have only Western letters. Write others as escapes, or they would be drawn as boxes."""
    return text.encode("cp1252", "backslashreplace").decode("cp1252")
