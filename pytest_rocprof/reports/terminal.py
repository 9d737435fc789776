"""What pytest and `rocprof-gate compare` print."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from tabulate import tabulate

from ..analysis.comparison.values import Comparison, Result, Series, Verdict
from ..analysis.comparison.wording import number
from ..model.run import Run
from ..model.units import plural
from .content import overview, sweeps, wording
from .content.profile import profile, round_ns
from .content.sweeps import Sweep
from .content.wording import Row
from .text import clip, log_safe, printable

#: How much is shown without `verbose`, so that a suite of any size prints a few screens.
_SERIES_SHOWN, _TESTS_SHOWN, _DETAILS_SHOWN, _PROFILES_SHOWN, _KERNELS_SHOWN = 5, 10, 10, 50, 10
_SWEEPS_SHOWN, _CASES_SHOWN, _ID_WIDTH = 5, 20, 200
_MORE = "-v or a report lists them all"
_COMPILED = "Kernel resources"
_TITLES = {
    "error": "Could not be judged",
    "regressed": "Regressed",
    "looks slower": "Looks slower",
    "inconclusive": "Inconclusive",
    "missing": "Missing (in the baseline, but not in this run)",
    "new": "New (not in the baseline, so not compared)",
    "improved": "Improved",
    "unchanged": "Unchanged",
}


def failure_message(result: Result, comparison: Comparison, *, region: str = "") -> str:
    """The text of a failed test. Its first line makes sense alone, because pytest's short summary shows no more.

    `region` is the result's name within a test that has several. Advice, and notes that other tests share, are left
    to the summary, which gives each once.
    """
    found = wording.rows(result, comparison)
    gist = wording.gist(result, found)
    name, opening = printable(result.case or region), _opening(result, found, comparison)
    if name and result.compiled:
        opening = f"{name} {opening.removeprefix(_COMPILED).strip()}"
    elif name:
        opening = f"{'Case' if result.case else 'Region'} {name}: {opening}"
    first = f"{opening}: {gist}"
    return log_safe("\n".join([first, *_details(result, found, comparison, said=gist)]))


def comparison_summary(comparison: Comparison, *, details: bool, verbose: bool = False, warn_only: bool = False) -> str:
    """Counts, and a few lines on each test that needs attention. `details` adds each failure's whole message."""
    results = overview.worst_first(comparison)
    lines = [overview.setting(comparison), *(f"{side}: {text}" for side, text in overview.compared(comparison))]
    failed = [r for r in results if details and comparison.fails(r) and r.verdict is not Verdict.MISSING]
    in_full = failed[: None if verbose else _DETAILS_SHOWN]
    for result in in_full:
        lines += ["", _test_id(result.id, verbose), *_indent([failure_message(result, comparison)])]
    swept = sweeps.sweeps(results)
    single = sweeps.outside(swept, results)
    lines += _sweeps(swept, comparison, verbose) + _speedups(single, verbose)
    for word, title in _TITLES.items():
        # A sweep's table says all there is to say about its new and unchanged cases.
        listed = [r for r in (single if word in ("new", "unchanged") else results) if wording.verdict(r) == word]
        if verbose or word != "unchanged":
            lines += _section(title, (_item(result, comparison, verbose) for result in listed), len(listed), verbose)
    lines += _asides(comparison, verbose, in_full)
    lines += [line for purpose, command in overview.accept_all(comparison) for line in ("", f"{purpose}: {command}")]
    lines += ["", *(f"error: {error}" for error in comparison.errors), *overview.beside_headline(comparison)]
    lines += filter(None, [overview.tally(comparison), overview.headline(comparison, warn_only=warn_only)])
    return log_safe("\n".join(lines))


def run_table(run: Run, *, verbose: bool = False) -> str:
    """A run with no baseline: each test's kernels, slowest first, and each sweep as one table."""
    measured = profile(run)
    lines = [wording.source(run.backend, run.device)]
    swept = sweeps.sweeps(measured.tests.values())
    explained = [case for sweep in swept for case in sweep.cases if case.reasons]
    results = sweeps.outside(swept, measured.tests.values()) + explained
    results.sort(key=lambda result: not result.reasons)
    shown = results[: None if verbose else _PROFILES_SHOWN]
    for result in shown:
        lines += ["", _test_id(result.id, verbose), *_indent(_profile(result, measured, verbose))]
    if len(results) > len(shown):
        lines += ["", f"... and {plural(len(results) - len(shown), 'more test')} ({_MORE})"]
    return log_safe("\n".join(lines + _sweeps(swept, measured, verbose) + _asides(measured, verbose)))


def _opening(result: Result, found: list[Row], comparison: Comparison) -> str:
    subject = _COMPILED if result.compiled else wording.time_name(comparison)
    if result.verdict is Verdict.ERROR:
        return f"{subject} could not be judged"
    if result.verdict is Verdict.REGRESSED:
        kinds = {row.series.kind for row in wording.culprits(result, found)}
        if not kinds and not result.compiled:
            return "Regressed"  # The cause is a limit, which may be on memory, a counter or a speed-up.
        return f"{'host time' if kinds == {'host'} else subject} regressed"
    state = "not confirmed" if result.looks_slower else result.verdict.value
    return state + (", which fails in strict mode" if comparison.fails(result) else "")


def _details(result: Result, found: list[Row], comparison: Comparison, said: str) -> list[str]:
    blamed = wording.culprits(result, found)
    shown = blamed[:_SERIES_SHOWN]
    shown += [row for row in found[:1] if all(row is not other for other in shown)]
    # With one launch per round, the total would only repeat that kernel's figures.
    if len(shown) == 2 and _samples(shown[0].series) == _samples(shown[1].series):
        shown = [row for row in shown if row.series.kind != "total"]
    causes = [*result.reasons, *result.causes]
    blocks = [[rest for cause in causes if (rest := cause.removeprefix(said).strip("\n"))]]
    blocks += map(_series_block, shown)
    if hidden := sum(row.series.kind != "total" for row in blamed[_SERIES_SHOWN:]):
        blocks.append([f"... and {hidden:,} more {result.verdict.value}; a report lists them all"])
    blocks.append(_replaced(wording.replaced_kernels(result, found)))
    figures = wording.figures(result, comparison)
    for title, values in (("Differences in the environment:", result.environment), ("Figures:", figures)):
        blocks.append([title, *_indent(wording.pairs(values))] if values else [])
    blocks.append(list(filter(None, [wording.speedup(result), *overview.own_notes(result, comparison)])))
    blocks.append([f"{purpose}: {command}" for purpose, command in wording.commands(result)])
    return [line for block in blocks if block for line in ["", *block]]


def _samples(series: Series) -> list[object]:
    return [side.processes for _, side in wording.sides(series)]


def _series_block(row: Row) -> list[str]:
    label, series = row
    cells = [{"": name, **wording.side_cells(side, series)} for name, side in wording.sides(series)]
    table = _table([list(cells[0]), *(list(line.values()) for line in cells)]) if cells else ""
    remarks = [*series.causes, wording.bottleneck(series) if series.bound else "", *series.notes]
    body = [table, wording.evidence(series), *(f"- {text}" for text in remarks if text)]
    return [f"{'kernel ' if series.kind == 'kernel' else ''}{label}: {series.verdict.value}", *_indent(body)]


def _replaced(table: list[list[str]]) -> list[str]:
    if not table:
        return []
    hidden = len(table) - 1 - _KERNELS_SHOWN
    more = f"... and {hidden:,} more; a report lists them all" if hidden > 0 else ""
    return ["Kernels that only one side launches, per round:", *_indent([_table(table[: _KERNELS_SHOWN + 1]), more])]


def _item(result: Result, comparison: Comparison, verbose: bool) -> list[str]:
    name = _test_id(result.id, verbose)
    if result.verdict is Verdict.MISSING or (result.verdict is Verdict.NEW and not result.reasons):
        return [name]
    line = f"{name}: {wording.gist(result, wording.rows(result, comparison))}"
    reasons = "\n".join(result.reasons).strip().split("\n")
    if result.looks_slower:
        return [line, *_indent(reasons)]
    if result.verdict in (Verdict.ERROR, Verdict.INCONCLUSIVE, Verdict.NEW) and result.reasons:
        return [f"{name}: {reasons[0]}", *_indent(reasons[1:])]
    locks_in = result.verdict is Verdict.IMPROVED and "accept" in result.commands
    return [line, f"  To lock in: {printable(result.commands['accept'])}"] if locks_in else [line]


def _sweeps(found: Sequence[Sweep], comparison: Comparison, verbose: bool) -> list[str]:
    lines = []
    for sweep in found[: None if verbose else _SWEEPS_SHOWN]:
        table = sweeps.table(sweep, comparison, None if verbose else _CASES_SHOWN)
        hidden = len(sweep.cases) - len(table[1:])
        more = f"... and {plural(hidden, 'more case')} ({_MORE})" if hidden else ""
        lines += ["", _test_id(sweep.title, verbose), *_indent([_table(table), more])]
    if not verbose and len(found) > _SWEEPS_SHOWN:
        lines += ["", f"... and {plural(len(found) - _SWEEPS_SHOWN, 'more sweep')} ({_MORE})"]
    return lines


def _speedups(results: Sequence[Result], verbose: bool) -> list[str]:
    listed = [result for result in results if result.speedup]
    shown = listed[: None if verbose else _TESTS_SHOWN]
    more = f"... and {len(listed) - len(shown):,} more ({_MORE})" if len(shown) < len(listed) else ""
    return ["", f"{sweeps.SPEEDUPS_TITLE}:", *_indent([_table(sweeps.speedup_table(shown)), more])] if shown else []


def _asides(comparison: Comparison, verbose: bool, in_full: Sequence[Result] = ()) -> list[str]:
    """What was not gated, the notes that the messages of `in_full` left out, and the advice."""
    said = {result.id for result in in_full if len(overview.own_notes(result, comparison)) == len(result.notes)}
    lists = {
        "Not gated": [f"{_test_id(test_id, verbose)}: {printable(why)}" for test_id, why in comparison.ungated.items()],
        "Notes": overview.notes(comparison, (r for r in comparison.tests.values() if r.id not in said)),
        "What would help": overview.advice(comparison),
    }
    sections = (_section(title, ([text] for text in texts), len(texts), verbose) for title, texts in lists.items())
    return [line for section in sections for line in section]


def _section(title: str, items: Iterator[list[str]], count: int, verbose: bool) -> list[str]:
    shown = count if verbose else min(count, _TESTS_SHOWN)
    lines = [line for _ in range(shown) for line in next(items)]
    lines += [f"... and {count - shown:,} more ({_MORE})"] if count > shown else []
    return ["", f"{title}:", *_indent(lines)] if count else []


def _profile(result: Result, measured: Comparison, verbose: bool) -> list[str]:
    found = [row for row in wording.rows(result, measured) if row.series.after]
    kernels = [row for row in found if row.series.kind == "kernel"]
    hidden = {id(row) for row in kernels[len(kernels) if verbose else _KERNELS_SHOWN :]}
    shown = [row for row in found if id(row) not in hidden]
    whole_ns = sum(round_ns(row.series) for row in kernels)
    header = ["", *wording.profile_columns(measured.backend), *(["share"] if kernels else [])]
    body = [_profile_cells(row, whole_ns, measured.backend)[: len(header)] for row in shown]
    lines = [_table([header, *body])] if shown else []
    lines += [f"... and {plural(len(hidden), 'more kernel')} ({_MORE})"] if hidden else []
    lines += [f"{label}: {counters}" for label, series in shown if (counters := _counters(series))]
    lines += ["; ".join(wording.pairs(wording.figures(result, measured))), wording.speedup(result)]
    return lines + [f"{result.verdict.value}: {reason}" for reason in result.reasons]


def _profile_cells(row: Row, whole_ns: float, backend: str) -> list[str]:
    label, series = row
    share = f"{round_ns(series) / whole_ns:.1%}" if series.kind == "kernel" and whole_ns else ""
    return [label, *wording.profile_cells(series, backend), share]


def _counters(series: Series) -> str:
    counters = series.after.counters if series.after else {}
    text = ", ".join(f"{printable(name)} {number(mean)}" for name, mean in counters.items())
    return text + (f" ({series.bound})" if series.bound else "")


def _test_id(test_id: str, whole: bool) -> str:
    return printable(test_id if whole else clip(test_id, _ID_WIDTH))


def _table(table: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    header, *body = table
    align = ["left" if name in wording.TEXT_COLUMNS else "right" for name in header]
    return tabulate(body, header, tablefmt="plain", disable_numparse=True, colalign=align)


def _indent(texts: Iterable[str]) -> list[str]:
    return [f"  {line}".rstrip() for text in texts if text for line in text.split("\n")]
