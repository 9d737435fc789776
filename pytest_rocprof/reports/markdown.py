"""Markdown for a job summary or a pull request comment. The worst comes first, and what does not fit is counted."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ..analysis.comparison.values import Comparison, Result, Verdict
from ..analysis.resources import RESOURCES
from ..model.units import plural
from .content import overview, sweeps, wording
from .content.sweeps import Sweep
from .terminal import failure_message
from .text import clip, printable

#: The tightest limit is a GitHub comment's 65,536 characters. This leaves room for a job to add a link.
LIMIT_BYTES = 60_000
_DETAILS_SHOWN, _ASIDES_SHOWN, _KERNELS_SHOWN, _CASES_SHOWN = 10, 10, 5, 50
_NAME_LENGTH, _SENTENCE_LENGTH, _MESSAGE_LENGTH = 160, 400, 3000
_CHANGE_COLUMNS = ("Verdict", "Test", "Decided by", "Before", "After", "Change", "Interval")
_RESOURCE_COLUMNS = ("Verdict", "Kernel", "Decided by")
#: Letters, digits and punctuation that cannot start a list, a link, an emoji or a reference such as GH-1.
_ORDINARY = re.compile(r"(?=[A-Za-z]|[0-9]+ )(?:[A-Za-z0-9 ,;%'()]|[.:](?= |$)|(?<=[0-9])\.|(?<=[A-Za-z])-(?![0-9]))+")
#: The columns that hold users' names.
_NAME_COLUMNS = ("Test", "Case", "Decided by")
_STATUS_MARKS = {"passed": "\u2705", "unsure": "\u26a0\ufe0f", "failed": "\u274c", "error": "\u2757"}


class _Page:
    """Accepts text until the size limit is near. Some room is kept for the closing lines."""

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
    left_out = _opening(page, comparison, warn_only)
    results = overview.worst_first(comparison)
    swept = sweeps.sweeps(results)
    single = sweeps.outside(swept, results)
    # A sweep's table says all there is to say about its new and unchanged cases.
    quiet = {c.id for sweep in swept for c in sweep.cases if c.verdict in (Verdict.NEW, Verdict.UNCHANGED)}
    notable = [result for result in results if result.verdict is not Verdict.UNCHANGED and result.id not in quiet]
    unchanged = [result for result in single if result.verdict is Verdict.UNCHANGED]
    header = _header(_RESOURCE_COLUMNS if comparison.backend == RESOURCES else _CHANGE_COLUMNS)
    listed = page.table(header, (_change_row(result, comparison) for result in notable), reserve=limit // 3)
    left_out += _bullets(page, "What would help", overview.advice(comparison))
    explained = [result for result in notable if result.verdict not in (Verdict.NEW, Verdict.MISSING)]
    detailed = sum(page.add(_details(result, comparison)) for result in explained[:_DETAILS_SHOWN])
    if detailed < len(explained):
        left_out.append(f"the details of {overview.counted(len(explained) - detailed, comparison)}")
    for purpose, command in overview.accept_all(comparison):
        page.add(f"\n{purpose}:\n\n{_block(command, 'sh')}")
    left_out += _asides(page, comparison) + _sweeps(page, swept, comparison) + _speedups(page, single)

    noun = overview.noun(comparison)
    folded = f"\n<details><summary>{plural(len(unchanged), f'unchanged {noun}')}</summary>\n{header}"
    cleared = page.table(folded, (_change_row(result, comparison) for result in unchanged))
    page.parts += ["\n</details>"] if cleared else []
    absent = Counter(result.verdict.value for result in notable[listed:] + unchanged[cleared:])
    return page.close([plural(count, f"{verdict} {noun}") for verdict, count in absent.items()] + left_out)


def render_profile(measured: Comparison, *, limit: int = LIMIT_BYTES) -> str:
    """A run with no baseline."""
    page = _Page(limit)
    source = _sentence(wording.source(measured.backend, measured.device))
    page.add(f"## Measured {plural(len(measured.tests), 'test')}, with no baseline\n\n{source}.")
    results = list(measured.tests.values())
    swept = sweeps.sweeps(results)
    single = sweeps.outside(swept, results)
    left_out = _bullets(page, "Errors", [f"{result.id}: {reason}" for result in results for reason in result.reasons])
    left_out += _asides(page, measured) + _sweeps(page, swept, measured) + _speedups(page, single)
    timed = [result for result in single if result.total]
    title = f"\n#### Each test's {wording.time_name(measured)} per round\n"
    header = title + _header(("Test", "Kernel", *wording.profile_columns(measured.backend)))
    listed = page.table(header, ("\n".join(_profile_rows(result, measured)) for result in timed))
    left_out += [plural(len(timed) - listed, "test")] if listed < len(timed) else []
    if minor := sum(max(0, len(result.kernels) - _KERNELS_SHOWN) for result in timed[:listed]):
        left_out.append(plural(minor, "shorter kernel"))
    return page.close(left_out)


def _opening(page: _Page, comparison: Comparison, warn_only: bool) -> list[str]:
    """Add the headline and what belongs beside it, and return what that leaves out."""
    page.add(f"## {_STATUS_MARKS[overview.status(comparison)]} {overview.headline(comparison, warn_only=warn_only)}")
    left_out = _bullets(page, "Take care", comparison.caveats)
    if command := overview.against(comparison):
        page.add(f"\n{overview.AGAINST_PURPOSE}:\n\n{_block(command, 'sh')}")
    sentences = [overview.tally(comparison), _sentence(overview.setting(comparison))]
    sentences += [f"{side}: {_code(text, _SENTENCE_LENGTH)}" for side, text in overview.compared(comparison)]
    page.add(f"\n{'. '.join(filter(None, sentences))}.")
    left_out += _bullets(page, "Errors", comparison.errors)
    return left_out + _bullets(page, "What could have been missed", overview.blind_spots(comparison))


def _change_row(result: Result, comparison: Comparison) -> str:
    cells = [f"{wording.SYMBOLS[result.verdict]} {wording.verdict(result)}", _cell(result.id)]
    if comparison.backend == RESOURCES:
        return _row([*cells, "" if result.verdict is Verdict.UNCHANGED else _cell(wording.gist(result, []))])
    found = wording.rows(result, comparison)
    if result.reasons and not wording.culprits(result, found) and result.verdict is not Verdict.MISSING:
        cells.append(_cell(wording.gist(result, found)))
    elif row := wording.deciding(result, found):
        label, series = row
        change = wording.change(series)
        cells += [_cell(label), wording.level(series.before, series), wording.level(series.after, series)]
        cells += [f"**{change}**" if change and series.verdict is Verdict.REGRESSED else change]
        cells += [wording.interval(series)]
    return _row(cells + [""] * (len(_CHANGE_COLUMNS) - len(cells)))


def _profile_rows(result: Result, measured: Comparison) -> Iterator[str]:
    minor = {id(series) for series in result.kernels[_KERNELS_SHOWN:]}
    for position, (label, series) in enumerate(wording.rows(result, measured)):
        if series.after and id(series) not in minor:
            cells = wording.profile_cells(series, measured.backend)
            yield _row(["" if position else _cell(result.id), _cell(label), *cells])


def _sweeps(page: _Page, found: Sequence[Sweep], comparison: Comparison) -> list[str]:
    hidden = 0
    for sweep in found:
        table = sweeps.table(sweep, comparison, _CASES_SHOWN)
        hidden += len(sweep.cases) - _titled_table(page, f"Cases of {_code(sweep.title, _SENTENCE_LENGTH)}", table)
    return [plural(hidden, "case")] if hidden else []


def _speedups(page: _Page, results: Sequence[Result]) -> list[str]:
    table = sweeps.speedup_table(results)
    hidden = len(table) - 1 - _titled_table(page, sweeps.SPEEDUPS_TITLE, table) if table else 0
    return [plural(hidden, "speed-up")] if hidden else []


def _titled_table(page: _Page, title: str, table: list[list[str]]) -> int:
    """Add a table whose first row is the header, and return how many of the others fit."""
    header, *body = table
    lines = (
        _row(_cell(text) if text and name in _NAME_COLUMNS else text for name, text in zip(header, row, strict=True))
        for row in body
    )
    return page.table(f"\n#### {title}\n{_header(header)}", lines)


def _details(result: Result, comparison: Comparison) -> str:
    message = clip(failure_message(result, comparison), _MESSAGE_LENGTH)
    opened = " open" if result.verdict in (Verdict.ERROR, Verdict.REGRESSED) or result.looks_slower else ""
    # With blank lines the summary is read as Markdown, so its code span keeps the id from being a mention or link.
    summary = f"<summary>\n\n{_code(result.id, _NAME_LENGTH)}: {wording.verdict(result)}\n\n</summary>"
    return f"\n<details{opened}>{summary}\n\n{_block(message, 'text')}\n\n</details>"


def _block(text: str, language: str) -> str:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def _asides(page: _Page, comparison: Comparison) -> list[str]:
    notes = overview.notes(comparison, comparison.tests.values())
    ungated = [f"{test_id}: {why}" for test_id, why in comparison.ungated.items()]
    return _bullets(page, "Not gated", ungated) + _bullets(page, "Notes", notes)


def _bullets(page: _Page, title: str, texts: Sequence[str]) -> list[str]:
    """Add a short list, and return what it leaves out."""
    listed = page.table(f"\n**{title}**\n", (f"- {_sentence(text)}" for text in texts[:_ASIDES_SHOWN]))
    return [f'{len(texts) - listed:,} under "{title}"'] if listed < len(texts) else []


def _sentence(text: str) -> str:
    """Ordinary words as they are, and any text that could hold markup or a link as code."""
    ordinary = len(text) <= _SENTENCE_LENGTH and _ORDINARY.fullmatch(text)
    return text if ordinary else _code(text, _SENTENCE_LENGTH)


def _code(text: str, length: int) -> str:
    """A code span, in which no markup, mention, link or emoji is recognised."""
    text = printable(clip(" ".join(text.split("\n")), length))
    fence = "`" * (_longest_backticks(text) + 1)
    padding = " " if "`" in text or not text.strip() else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _cell(text: str) -> str:
    # Renderers disagree on whether a backslash before an escaped bar cancels the escape, so put a space between.
    return _code(text.replace("\\|", "\\ |"), _NAME_LENGTH).replace("|", "\\|")


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _header(columns: Sequence[str]) -> str:
    return f"\n{_row(columns)}\n" + _row(":--" if name in wording.TEXT_COLUMNS else "--:" for name in columns)


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
