"""PDF, for readers who file their reports. It needs the `pdf` extra."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Iterable, Sequence
from xml.sax.saxutils import escape

from reportlab.graphics.shapes import Circle, Drawing, Line, Rect, String
from reportlab.lib import colors
from reportlab.lib.pagesizes import A4, landscape
from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import Flowable, LongTable, Paragraph, Preformatted, SimpleDocTemplate

from ..analysis.comparison.values import Comparison, Result, Series, Verdict
from ..model.units import plural
from . import wording
from .axis import ChangeAxis
from .terminal import failure_message
from .text import clip, printable
from .wording import Row

_TITLE = ParagraphStyle("title", fontName="Helvetica-Bold", fontSize=17, leading=21, spaceAfter=4)
_HEADING = ParagraphStyle("heading", fontName="Helvetica-Bold", fontSize=11, leading=14, spaceBefore=12, spaceAfter=4)
_BODY = ParagraphStyle("body", fontName="Helvetica", fontSize=8.5, leading=11)
_CODE = ParagraphStyle("code", fontName="Courier", fontSize=8, leading=10)
_TONES = {
    Verdict.REGRESSED: colors.HexColor("#c0262d"),
    Verdict.INCONCLUSIVE: colors.HexColor("#8f5c00"),
    Verdict.IMPROVED: colors.HexColor("#0c7550"),
}
_FAINT, _BAND = colors.HexColor("#596373"), colors.HexColor("#e3e8ef")
#: In points, but for the lengths of text. A row cannot be split, so its names must leave it shorter than a page.
_MARGIN, _CHART_WIDTH, _CHART_HEIGHT, _NAME_LENGTH, _LINE_LENGTH = 36, 170, 11, 300, 155


def render(comparison: Comparison, *, warn_only: bool = False) -> bytes:
    results = list(comparison.tests.values())
    chosen = [wording.deciding(result, wording.rows(result, comparison.backend)) for result in results]
    axis = ChangeAxis(row.series for row in chosen if row)
    header = ["Test", "Decided by", "Verdict", "Before", "After", "Change", "90% interval", _ticks(axis)]
    body = [_change_cells(result, row, axis) for result, row in zip(results, chosen, strict=True)]
    story = [_text(wording.tally(comparison)), *_list("Errors", comparison.errors)]
    story += [_text("Every change", _HEADING), _table(header, body, [170, 115, 58, 50, 50, 54, 84, 182], left=3)]
    for result in results:
        if result.verdict not in (Verdict.UNCHANGED, Verdict.NEW, Verdict.MISSING):
            story += [_text(result.id, _HEADING), _message(failure_message(result, comparison))]
    return _document(wording.headline(comparison, warn_only=warn_only), comparison, story)


def render_profile(measured: Comparison) -> bytes:
    """A run with no baseline."""
    header = ["", *wording.profile_columns(measured.backend)]
    story: list[Flowable] = []
    for result in measured.tests.values():
        found = wording.rows(result, measured.backend)
        body = [[_text(label), *wording.profile_cells(series, measured.backend)] for label, series in found]
        story += [_text(result.id, _HEADING), *map(_text, wording.remarks(result) + wording.pairs(result.figures))]
        story += [_table(header, body, [473, 70, 70, 70, 80][: len(header)], left=1)] if body else []
    return _document(f"Measured {plural(len(measured.tests), 'test')}, with no baseline", measured, story)


def _document(title: str, comparison: Comparison, story: list[Flowable]) -> bytes:
    opening = [_text(title, _TITLE), _text(wording.source(comparison.backend, comparison.device))]
    closing = _list("Not gated", [f"{test_id}: {why}" for test_id, why in comparison.ungated.items()])
    output = io.BytesIO()
    document = SimpleDocTemplate(output, pagesize=landscape(A4), title=title, creator="pytest-rocprof")
    document.leftMargin = document.rightMargin = document.topMargin = document.bottomMargin = _MARGIN
    document.build([*opening, *story, *closing, *_list("Notes", comparison.notes)])
    return output.getvalue()


def _change_cells(result: Result, row: Row | None, axis: ChangeAxis) -> list[Flowable | str]:
    name = _text(clip(result.id, _NAME_LENGTH))
    if row is None:
        return [name, "", result.verdict.value, *[""] * 5]
    label, series = row
    levels = [wording.level(series.before, series), wording.level(series.after, series), wording.change(series)]
    drawn = [wording.interval(series), _interval(series, axis)] if series.change is not None else ["", ""]
    return [name, _text(clip(label, _NAME_LENGTH)), result.verdict.value, *levels, *drawn]


def _interval(series: Series, axis: ChangeAxis) -> Drawing:
    x = {name: position * _CHART_WIDTH for name, position in axis.marks(series).items()}
    tone, middle, zero = _TONES.get(series.verdict, _FAINT), _CHART_HEIGHT / 2, axis.position(0) * _CHART_WIDTH
    drawing = Drawing(_CHART_WIDTH, _CHART_HEIGHT)
    drawing.add(Rect(x["faster"], 0, x["slower"] - x["faster"], _CHART_HEIGHT, fillColor=_BAND, strokeColor=None))
    drawing.add(Line(zero, 0, zero, _CHART_HEIGHT, strokeColor=_FAINT, strokeWidth=0.3))
    drawing.add(Line(x["low"], middle, x["high"], middle, strokeColor=tone))
    drawing.add(Circle(x["change"], middle, 2.2, fillColor=tone, strokeColor=None))
    return drawing


def _ticks(axis: ChangeAxis) -> Drawing:
    drawing = Drawing(_CHART_WIDTH, _CHART_HEIGHT)
    for position, label in axis.ticks():
        drawing.add(String(position * _CHART_WIDTH, 2, label, fontName="Helvetica", fontSize=6, textAnchor="middle"))
    return drawing


def _table(header: Sequence[object], body: Sequence[Sequence[object]], widths: Sequence[float], left: int) -> LongTable:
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
    """The fonts that every PDF reader has hold Western letters only. Others are spelt out, not drawn as boxes."""
    return text.encode("cp1252", "backslashreplace").decode("cp1252")
