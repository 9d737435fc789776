"""The marks of a history, in words and as records."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..analysis.history import History, Mark, Trend
from ..model.names import shorten
from ..model.units import format_change, format_ns, plural
from .content import wording
from .text import log_safe, printable

RECORD_KEYS = (
    "test",
    "kernel",
    "shape",
    "kind",
    "from",
    "to",
    "before_ns",
    "after_ns",
    "change",
    "from_file",
    "to_file",
)
_CHANGES_SHOWN = 20
_VERBS = {"shift": "shifted", "drift": "drifted", "unconfirmed": "may have shifted"}


class Finding(NamedTuple):
    test_id: str
    label: str
    trend: Trend
    mark: Mark


def commit_name(history: History, position: int) -> str:
    return printable(history.commits[position].commit[:8]) or f"run {position + 1}"


def files(history: History, position: int) -> str:
    """Where a commit's run came from; empty if that is unknown."""
    found = history.sources[position]
    return printable(found[0]) + (f" and {len(found) - 1} more" if found[1:] else "") if found else ""


def cited(history: History, position: int) -> str:
    """A commit's name, with its file."""
    file = files(history, position)
    return commit_name(history, position) + (f" ({file})" if file else "")


def labelled(history: History, test_id: str) -> list[tuple[str, Trend]]:
    """A test's trends under their labels."""
    backend, trends = history.commits[0].backend, history.tests[test_id]
    short = shorten(trend.kernel.name for trend in trends if trend.kernel)
    found = []
    for trend in trends:
        if trend.kernel is None:
            found.append((f"total {wording.time_name(history.commits[0])}", trend))
        elif wording.has_kernels(backend):
            shape = wording.shape(trend.kernel)
            found.append((printable(short[trend.kernel.name]) + (f" ({shape})" if shape else ""), trend))
    return found


def all_marks(trend: Trend) -> tuple[Mark, ...]:
    return (*trend.marks, *trend.unconfirmed)


def findings(history: History) -> list[Finding]:
    """The largest confirmed slowdown first. A total's mark is left out if the test's only kernel has the same one."""
    found = []
    for test_id in history.tests:
        trends = labelled(history, test_id)
        repeated = {(m.kind, m.start, m.end) for m in all_marks(trends[1][1])} if len(trends) == 2 else set()
        for label, trend in trends:
            marks = [m for m in all_marks(trend) if trend.kernel or (m.kind, m.start, m.end) not in repeated]
            found += [Finding(test_id, label, trend, mark) for mark in marks]
    return sorted(found, key=lambda finding: (finding.mark.kind == "unconfirmed", -finding.mark.change))


def place(history: History, mark: Mark) -> str:
    start, end = commit_name(history, mark.start), commit_name(history, mark.end)
    return f"from {start} to {end}" if mark.kind == "drift" else f"at {end}, after {start}"


def sentence(history: History, mark: Mark) -> str:
    levels = f"{format_ns(mark.before_ns)} to {format_ns(mark.after_ns)}"
    doubt = "; too few processes to be sure" if mark.kind == "unconfirmed" else ""
    file = f"; see {name}" if (name := files(history, mark.end)) else ""
    return f"{_VERBS[mark.kind]} {format_change(mark.change)} {place(history, mark)} ({levels}{doubt}){file}"


def presence(history: History, trend: Trend) -> str:
    """When the series came and went; empty if it is there from start to end."""
    last = trend.points[-1].commit
    parts = [] if trend.added is None else [f"new at {cited(history, trend.added)}"]
    if trend.removed is not None:
        parts.append(f"gone as of {cited(history, trend.removed)}")
    elif last < len(history.commits) - 1:
        parts.append(f"last measured at {cited(history, last)}")
    return ", ".join(parts)


def comings_and_goings(history: History) -> Iterator[str]:
    """A line for each test or kernel that is new or gone. Kernels that came and went with their test get none."""
    for test_id in history.tests:
        (_, total), *kernels = labelled(history, test_id)
        if (total.added, total.removed) != (None, None):
            yield f"{printable(test_id)} is {presence(history, total)}"
        for label, trend in kernels:
            if (trend.added, trend.removed) != (total.added, total.removed):
                yield f"{printable(test_id)}: {label} is {presence(history, trend)}"


def headline(history: History) -> str:
    moved = sum(any(trend.marks for trend in trends) for trends in history.tests.values())
    tests, commits = plural(len(history.tests), "test"), plural(len(history.commits), "commit")
    unsure = sum(any(map(all_marks, trends)) for trends in history.tests.values()) - moved
    if moved:
        return f"{moved:,} of {tests} moved over {commits}" + (f", and {unsure:,} more may have" if unsure else "")
    if unsure:
        return f"{unsure:,} of {tests} may have moved over {commits}"
    return f"No level moved in {tests} over {commits}"


def render(history: History) -> str:
    lines = [f"{printable(f.test_id)}: {f.label} {sentence(history, f.mark)}" for f in findings(history)]
    changes = list(comings_and_goings(history))
    lines += changes[:_CHANGES_SHOWN]
    if len(changes) > _CHANGES_SHOWN:
        lines.append(f"... and {len(changes) - _CHANGES_SHOWN:,} more are new or gone; the page lists them all")
    first = history.commits[0]
    return log_safe("\n".join([wording.source(first.backend, first.device), *lines, headline(history)]))


def records(history: History) -> Iterator[dict[str, Any]]:
    """A test's total has no kernel. `from` and `to` are whole commit ids, where the runs have them."""
    for test_id, _, trend, mark in findings(history):
        ends = (history.commits[n].commit or commit_name(history, n) for n in (mark.start, mark.end))
        subject = (trend.kernel and trend.kernel.name, wording.shape(trend.kernel) or None)
        levels = (round(mark.before_ns), round(mark.after_ns), round(mark.change, 4))
        sources = (next(iter(history.sources[n]), None) for n in (mark.start, mark.end))
        yield dict(zip(RECORD_KEYS, (test_id, *subject, mark.kind, *ends, *levels, *sources), strict=True))
