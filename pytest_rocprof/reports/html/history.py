"""The page of a history."""

from __future__ import annotations

from typing import Any

from ...analysis.comparison.wording import percent
from ...analysis.history import History, Mark, Trend
from ...model.units import format_change, format_ns
from .. import history as words
from ..content import wording
from ..text import printable
from . import page
from .page import Badge, Cell, Item, Line, Table

_SLOWER, _FASTER = Badge("regressed", "\u25b2", "slower", 0), Badge("improved", "\u25bc", "faster", 1)
_RETURNED, _UNSURE = Badge("inconclusive", "\u2195", "came back", 2), Badge("inconclusive", "?", "unconfirmed", 3)
_GONE, _NEW = Badge("missing", "\u2212", "gone", 4), Badge("new", "+", "new", 5)
_KERNEL_GONE, _NEW_KERNEL = Badge("missing", "\u2212", "kernel gone", 6), Badge("new", "+", "new kernel", 7)
_STEADY = Badge("unchanged", "=", "steady", 8)
_CARDS_SHOWN, _OTHERS_NAMED = 3, 10


def render(history: History) -> str:
    items = [_test(history, test_id) for test_id in history.tests]
    items.sort(key=lambda item: (_rank(item.line), -(item.line.cells[-1].key or 0)))
    commits = [
        [words.commit_name(history, n), run.date[:10], words.files(history, n)] for n, run in enumerate(history.commits)
    ]
    ticks = [(0, commits[0][0]), (100, commits[-1][0])]
    columns = ["Test", "Trend", "First level", "Last level", "Change"]
    tests = Table("Every test", columns, items, style="verdicts changes trends", ticks=ticks)
    findings = [
        (finding.test_id, _direction(finding.mark), f"{finding.label} {words.sentence(history, finding.mark)}")
        for finding in words.findings(history)
    ]
    first = history.commits[0]
    return page.render(
        "history.html",
        scripts=("trends.js",),
        opening=[tests],
        title=words.headline(history),
        source=f"{wording.source(first.backend, first.device)}; threshold {percent(history.threshold)}",
        commits=[["Commit", "Date", "File"], *commits],
        chips=page.chips([tests]),
        cards=findings[:_CARDS_SHOWN],
        others=findings[_CARDS_SHOWN:][:_OTHERS_NAMED],
        unnamed=len(findings[_CARDS_SHOWN + _OTHERS_NAMED :]),
        tests=tests,
    )


def _rank(line: Line) -> int:
    return (line.badge or _STEADY).rank


def _size(line: Line) -> float:
    return 0 if line.badge is _STEADY else abs(line.cells[-1].key or 0)


def _test(history: History, test_id: str) -> Item:
    """A test's row shows its total, unless one of its kernels has more to report."""
    total, *kernels = words.labelled(history, test_id)
    trends = [total, *sorted(kernels, key=lambda kernel: (not words.all_marks(kernel[1]), -kernel[1].points[-1].ns))]
    lines = [_line(history, label, trend) for label, trend in trends]
    worst = min(range(len(lines)), key=lambda n: (_rank(lines[n]), -_size(lines[n])))
    rows = [
        {"line": line, "open": n == worst, "panel": _panel(history, trend)}
        for n, (line, (_, trend)) in enumerate(zip(lines, trends, strict=True))
    ]
    note = ", ".join(filter(None, [lines[worst].name, lines[worst].note]))
    line = lines[worst]._replace(name=printable(test_id), note=note)
    return Item(line, page.anchor(test_id), {"rows": rows, "shown": worst})


def _line(history: History, label: str, trend: Trend) -> Line:
    """Both times are fitted levels, except at an unconfirmed end, which says that it is one run."""
    first, last = (page.duration(trend.levels[n].ns) for n in (0, -1))
    for mark in () if trend.marks else trend.unconfirmed:
        if mark.start == trend.points[0].commit:
            first = page.duration(mark.before_ns)._replace(note="one run")
        else:
            last = page.duration(mark.after_ns)._replace(note="one run")
    change = (last.key or 0) / (first.key or 1) - 1
    marks = trend.marks or trend.unconfirmed
    size = "" if marks else "within noise" if len(trend.levels) == 1 else "too small to count"
    changed = Cell(format_change(change), size, round(change, 4)) if len(trend.points) > 1 else Cell()
    notes = [f"{marks[-1].kind} {words.place(history, marks[-1])}" if marks else "", words.presence(history, trend)]
    return Line(label, "; ".join(filter(None, notes)), [first, last, changed], _badge(trend, change, history.threshold))


def _badge(trend: Trend, change: float, threshold: float) -> Badge:
    if trend.removed is not None:
        return _KERNEL_GONE if trend.kernel else _GONE
    if len(trend.marks) > 1 and abs(change) < threshold:
        return _RETURNED
    if trend.marks:
        return _SLOWER if change > 0 else _FASTER
    if trend.unconfirmed:
        return _UNSURE
    if trend.added is not None:
        return _NEW_KERNEL if trend.kernel else _NEW
    return _STEADY


def _direction(mark: Mark) -> Badge:
    return _UNSURE if mark.kind == "unconfirmed" else _SLOWER if mark.change > 0 else _FASTER


def _panel(history: History, trend: Trend) -> dict[str, Any]:
    marks = [
        {"start": mark.start, "end": mark.end, "kind": mark.kind, "tone": _direction(mark).tone}
        | {"text": format_change(mark.change), "size": round(abs(mark.change), 4)}
        for mark in words.all_marks(trend)
    ]
    remarks = [f"It {words.sentence(history, mark)}." for mark in words.all_marks(trend)]
    if not marks and len(trend.points) > 1:
        low, high = (format_ns(pick(point.ns for point in trend.points)) for pick in (min, max))
        remarks.append(f"Single commits range from {low} to {high}, with no lasting move beyond the threshold.")
    points = [[point.commit, round(point.ns), *map(round, point.medians_ns)] for point in trend.points]
    levels = [[level.start, level.end, round(level.ns)] for level in trend.levels]
    return {
        "name": printable(trend.kernel.name) if trend.kernel else "",
        "remarks": remarks,
        "trend": {"points": points, "levels": levels, "marks": marks},
    }
