"""Markdown for a job summary or a pull request comment: worst first, and cut to fit."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ..analysis.comparison.values import Comparison, Result, Verdict
from ..analysis.comparison.wording import percent
from ..model.units import plural
from . import wording
from .terminal import failure_message
from .text import clip, printable

#: A GitHub comment holds 65,536 characters, the smallest of the limits. The rest is room for a job to add a link.
LIMIT_BYTES = 60_000
_DETAILS_SHOWN, _ASIDES_SHOWN, _KERNELS_SHOWN = 10, 10, 5
_NAME_LENGTH, _SENTENCE_LENGTH, _MESSAGE_LENGTH = 160, 400, 3000
_CHANGE_COLUMNS = ("Verdict", "Test", "Decided by", "Before", "After", "Change", "Interval")
_OUTCOME_MARKS = {"passed": "\u2705", "failed": "\u274c", "error": "\u26a0\ufe0f"}


class _Page:
    """Takes text while there is room, keeping some for the closing lines."""

    def __init__(self, limit: int) -> None:
        self.parts: list[str] = []
        self.room = limit - 500

    def add(self, text: str, *, reserve: int = 0) -> bool:
        size = len(text.encode()) + 1
        if size > self.room - reserve:
            return False
        self.parts.append(text)
        self.room -= size
        return True

    def table(self, header: str, lines: Iterable[str], *, reserve: int = 0) -> int:
        """Add rows in order until one does not fit, and return how many did."""
        count = 0
        for line in lines:
            if not self.add(line if count else f"{header}\n{line}", reserve=reserve):
                break
            count += 1
        return count

    def close(self, left_out: Sequence[str]) -> str:
        if left_out:
            self.parts.append(f"\n_Left out to fit: {', '.join(left_out)}. The HTML and JSON reports hold everything._")
        return "\n".join(self.parts) + "\n"


def render(comparison: Comparison, *, warn_only: bool = False, limit: int = LIMIT_BYTES) -> str:
    page = _Page(limit)
    page.add(f"## {_OUTCOME_MARKS[comparison.outcome]} {wording.headline(comparison, warn_only=warn_only)}\n")
    threshold = f"Threshold {percent(comparison.settings.threshold)}"
    page.add(". ".join(filter(None, [wording.tally(comparison), threshold, _source(comparison)])) + ".")
    left_out = _bullets(page, "Errors", comparison.errors)

    notable = [result for result in comparison.tests.values() if result.verdict is not Verdict.UNCHANGED]
    unchanged = [result for result in comparison.tests.values() if result.verdict is Verdict.UNCHANGED]
    header = "\n" + _header(_CHANGE_COLUMNS, left=3)
    listed = page.table(header, (_change_row(result, comparison) for result in notable), reserve=limit // 3)
    explained = [result for result in notable if result.verdict not in (Verdict.NEW, Verdict.MISSING)]
    detailed = sum(page.add(_details(result, comparison)) for result in explained[:_DETAILS_SHOWN])
    left_out += [f"the details of {plural(len(explained) - detailed, 'test')}"] if detailed < len(explained) else []
    left_out += _asides(page, comparison)

    folded = f"\n<details><summary>{plural(len(unchanged), 'unchanged test')}</summary>\n{header}"
    cleared = page.table(folded, (_change_row(result, comparison) for result in unchanged))
    page.parts += ["\n</details>"] if cleared else []
    absent = Counter(result.verdict.value for result in notable[listed:] + unchanged[cleared:])
    return page.close([plural(count, f"{verdict} test") for verdict, count in absent.items()] + left_out)


def render_profile(measured: Comparison, *, limit: int = LIMIT_BYTES) -> str:
    """A run with no baseline."""
    page = _Page(limit)
    page.add(f"## Measured {plural(len(measured.tests), 'test')}, with no baseline\n\n{_source(measured)}.")
    results = list(measured.tests.values())
    left_out = _bullets(page, "Errors", [f"{result.id}: {reason}" for result in results for reason in result.reasons])
    left_out += _asides(page, measured)
    timed = [result for result in results if result.total]
    header = "\n" + _header(("Test", "Kernel", *wording.profile_columns(measured.backend)), left=2)
    listed = page.table(header, ("\n".join(_profile_rows(result, measured.backend)) for result in timed))
    left_out += [plural(len(timed) - listed, "test")] if listed < len(timed) else []
    if minor := sum(max(0, len(result.kernels) - _KERNELS_SHOWN) for result in timed[:listed]):
        left_out.append(plural(minor, "shorter kernel"))
    return page.close(left_out)


def _change_row(result: Result, comparison: Comparison) -> str:
    cells = [f"{wording.SYMBOLS[result.verdict]} {result.verdict.value}", _cell(result.id)]
    if row := wording.deciding(result, wording.rows(result, comparison.backend)):
        label, series = row
        change = wording.change(series)
        cells += [_cell(label), wording.level(series.before, series), wording.level(series.after, series)]
        cells += [f"**{change}**" if change and series.verdict is Verdict.REGRESSED else change]
        cells += [wording.interval(series) if series.interval else ""]
    return _row(cells + [""] * (len(_CHANGE_COLUMNS) - len(cells)))


def _profile_rows(result: Result, backend: str) -> Iterator[str]:
    for position, (label, series) in enumerate(wording.rows(result, backend)):
        if series.after and (position <= _KERNELS_SHOWN or series.kind == "copy"):
            yield _row(["" if position else _cell(result.id), _cell(label), *wording.profile_cells(series, backend)])


def _details(result: Result, comparison: Comparison) -> str:
    message = clip(failure_message(result, comparison), _MESSAGE_LENGTH)
    fence = "`" * max(3, _longest_backticks(message) + 1)
    opened = " open" if result.verdict in (Verdict.ERROR, Verdict.REGRESSED) else ""
    # The blank lines make the summary Markdown, in which a code span keeps the id from becoming a mention or a link.
    summary = f"<summary>\n\n{_code(result.id, _NAME_LENGTH)}: {result.verdict.value}\n\n</summary>"
    return f"\n<details{opened}>{summary}\n\n{fence}text\n{message}\n{fence}\n\n</details>"


def _asides(page: _Page, comparison: Comparison) -> list[str]:
    ungated = [f"{test_id}: {why}" for test_id, why in comparison.ungated.items()]
    return _bullets(page, "Not gated", ungated) + _bullets(page, "Notes", comparison.notes)


def _bullets(page: _Page, title: str, texts: Sequence[str]) -> list[str]:
    """Add a short list, and return what it leaves out."""
    listed = page.table(f"\n**{title}**\n", (f"- {_code(text, _SENTENCE_LENGTH)}" for text in texts[:_ASIDES_SHOWN]))
    return [f'{len(texts) - listed:,} under "{title}"'] if listed < len(texts) else []


def _source(comparison: Comparison) -> str:
    text = wording.source(comparison.backend, comparison.device)
    return text if re.fullmatch(r"[A-Za-z0-9 ,()-]+(: [A-Za-z ]+)?", text) else _code(text, _SENTENCE_LENGTH)


def _code(text: str, length: int) -> str:
    """A code span: the one place where no markup, mention, link or emoji is recognised."""
    text = printable(clip(" ".join(text.split("\n")), length))
    fence = "`" * (_longest_backticks(text) + 1)
    padding = " " if "`" in text or not text.strip() else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _cell(text: str) -> str:
    # Renderers disagree on whether a backslash before an escaped bar cancels the escape, so none is left there.
    return _code(text.replace("\\|", "\\ |"), _NAME_LENGTH).replace("|", "\\|")


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _header(columns: Sequence[str], left: int) -> str:
    return _row(columns) + "\n" + _row([":--"] * left + ["--:"] * (len(columns) - left))


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
