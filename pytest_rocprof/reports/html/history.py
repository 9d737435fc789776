"""The page of a history."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...analysis.comparison.wording import percent
from ...analysis.history import History, Mark, Trend
from ...model.units import format_change
from .. import history as words
from ..content import wording
from ..text import printable
from . import page
from .page import Badge, Cell, Line

_SLOWER, _FASTER = Badge("regressed", "\u25b2", "slower"), Badge("improved", "\u25bc", "faster")
_RETURNED, _STEADY = Badge("inconclusive", "\u2195", "came back"), Badge("unchanged", "=", "steady")
_UNSURE = Badge("inconclusive", "?", "unconfirmed")
_ORDER = (_SLOWER, _FASTER, _RETURNED, _UNSURE, _STEADY)
_FINDINGS_SHOWN = 3


def render(history: History) -> str:
    listed = [_test(history, test_id) for test_id in history.tests]
    listed.sort(key=lambda test: (_ORDER.index(test[1].badge), -(test[1].cells[-1].key or 0)))
    counts = Counter(line.badge for _, line, _ in listed)
    findings = words.findings(history)
    first = history.commits[0]
    return page.render(
        "history.html",
        scripts=("tables.js", "trends.js"),
        panels=[panel for _, _, panel in listed],
        title=words.headline(history),
        source=wording.source(first.backend, first.device),
        threshold=percent(history.threshold),
        commits=[(words.commit_name(history, n), run.date[:10]) for n, run in enumerate(history.commits)],
        counts=[(badge, counts[badge]) for badge in _ORDER if counts[badge]],
        findings=[
            (f.test_id, _direction(f.mark), f"{f.label} {words.sentence(history, f.mark)}")
            for f in findings[:_FINDINGS_SHOWN]
        ],
        more_findings=max(0, len(findings) - _FINDINGS_SHOWN),
        tests=[(test_id, line) for test_id, line, _ in listed],
    )


def _test(history: History, test_id: str) -> tuple[str, Line, dict[str, Any]]:
    """A test stands under its total, unless a kernel has moved for the worse."""
    total, *kernels = words.labelled(history, test_id)
    trends = [total, *sorted(kernels, key=lambda kernel: (not words.all_marks(kernel[1]), -kernel[1].points[-1].ns))]
    lines = [_line(history, label, trend) for label, trend in trends]
    worst = min(range(len(lines)), key=lambda n: _ORDER.index(lines[n].badge))
    rows = [
        {"line": line, "open": n == worst, "panel": _panel(history, label, trend)}
        for n, (line, (label, trend)) in enumerate(zip(lines, trends, strict=True))
    ]
    note = ", ".join(filter(None, [lines[worst].name, lines[worst].note]))
    return test_id, lines[worst]._replace(name=printable(test_id), note=note), {"rows": rows, "shown": worst}


def _line(history: History, label: str, trend: Trend) -> Line:
    marks = trend.marks or trend.unconfirmed
    first_ns, last_ns = (marks[0].before_ns, marks[-1].after_ns) if marks else (trend.points[0].ns, trend.points[-1].ns)
    change = last_ns / max(first_ns, 1) - 1
    cells = [page.duration(first_ns), page.duration(last_ns), Cell(format_change(change), key=round(change, 4))]
    note = f"{marks[-1].kind} {words.place(history, marks[-1])}" if marks else ""
    return Line(label, note, cells, _badge(marks, change, history.threshold))


def _badge(marks: Sequence[Mark], change: float, threshold: float) -> Badge:
    if not marks:
        return _STEADY
    if marks[0].kind == "unconfirmed":
        return _UNSURE
    if len(marks) > 1 and abs(change) < threshold:
        return _RETURNED
    return _SLOWER if change > 0 else _FASTER


def _direction(mark: Mark) -> Badge:
    return _UNSURE if mark.kind == "unconfirmed" else _SLOWER if mark.change > 0 else _FASTER


def _panel(history: History, label: str, trend: Trend) -> dict[str, Any]:
    marks = [
        {"start": m.start, "end": m.end, "kind": m.kind, "tone": _direction(m).tone, "text": format_change(m.change)}
        for m in trend.marks
    ]
    points = [[point.commit, round(point.ns), *map(round, point.medians_ns)] for point in trend.points]
    return {
        "about": printable(trend.kernel.name) if trend.kernel and trend.kernel.name != label else "",
        "remarks": [f"It {words.sentence(history, mark)}." for mark in words.all_marks(trend)],
        "trend": {"points": points, "marks": marks},
    }
