"""What pytest and `rocprof-gate compare` print."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence

from tabulate import tabulate

from ..analysis.comparison.values import Comparison, Result, Series, Verdict
from ..analysis.comparison.wording import number, percent
from ..model.run import Run
from ..model.units import plural
from . import wording
from .profile import profile, round_ns
from .text import clip, log_safe, printable
from .wording import Row

#: How much is shown without `verbose`, so that a suite of any size prints a few screens.
_SERIES_SHOWN, _TESTS_SHOWN, _DETAILS_SHOWN, _PROFILES_SHOWN, _KERNELS_SHOWN, _ID_WIDTH = 5, 10, 10, 50, 10, 200
_MORE = "-v or a report lists them all"
_TITLES = {
    Verdict.ERROR: "Could not be judged",
    Verdict.REGRESSED: "Regressed",
    Verdict.INCONCLUSIVE: "Inconclusive",
    Verdict.MISSING: "Missing (in the baseline, but not in this run)",
    Verdict.NEW: "New (not in the baseline, so not compared)",
    Verdict.IMPROVED: "Improved",
    Verdict.UNCHANGED: "Unchanged",
}


def failure_message(result: Result, comparison: Comparison) -> str:
    """The text of a failed test. Its first line stands alone, as pytest's short summary shows no more."""
    found = wording.rows(result, comparison.backend)
    subject = wording.time_name(comparison.backend)
    if result.verdict is Verdict.REGRESSED:
        opening = f"{subject} regressed"
    elif result.verdict is Verdict.ERROR:
        opening = f"{subject} could not be judged"
    else:
        opening = result.verdict.value + (", which fails in strict mode" if comparison.fails(result) else "")
    gist = wording.gist(result, found)
    return log_safe("\n".join([f"{opening}: {gist}", *_details(result, found, said=gist)]))


def comparison_summary(comparison: Comparison, *, details: bool, verbose: bool = False, warn_only: bool = False) -> str:
    """Counts, and a few lines on each test that needs attention. `details` adds each failure's whole message."""
    lines = [f"{wording.source(comparison.backend, comparison.device)}; {_rule(comparison)}"]
    failed = [result for result in comparison.tests.values() if details and comparison.fails(result) and result.total]
    in_full = {result.id: result for result in failed[: None if verbose else _DETAILS_SHOWN]}
    for test_id, result in in_full.items():
        lines += ["", _test_id(test_id, verbose), *_indent([failure_message(result, comparison)])]
    for verdict, title in _TITLES.items():
        results = [result for result in comparison.tests.values() if result.verdict is verdict]
        if verbose or verdict is not Verdict.UNCHANGED:
            lines += _section(title, (_item(r, comparison.backend, verbose) for r in results), len(results), verbose)
    lines += _asides(comparison, verbose, in_full)
    lines += ["", *(f"error: {error}" for error in comparison.errors)]
    lines += filter(None, [wording.tally(comparison), wording.headline(comparison, warn_only=warn_only)])
    return log_safe("\n".join(lines))


def run_table(run: Run, *, verbose: bool = False) -> str:
    """Each test's kernels, slowest first."""
    measured = profile(run)
    lines = [wording.source(run.backend, run.device)]
    results = sorted(measured.tests.values(), key=lambda result: result.verdict is not Verdict.ERROR)
    shown = results[: None if verbose else _PROFILES_SHOWN]
    for result in shown:
        lines += ["", _test_id(result.id, verbose), *_indent(_profile(result, run.backend, verbose))]
    if len(results) > len(shown):
        lines += ["", f"... and {plural(len(results) - len(shown), 'more test')} ({_MORE})"]
    return log_safe("\n".join(lines + _asides(measured, verbose)))


def _details(result: Result, found: list[Row], said: str) -> list[str]:
    blamed = wording.culprits(result, found)
    shown = blamed[:_SERIES_SHOWN]
    shown += [row for row in found[:1] if all(row is not other for other in shown)]
    # The total of one launch per round would only repeat that kernel's figures.
    if len(shown) == 2 and _samples(shown[0].series) == _samples(shown[1].series):
        shown = [row for row in shown if row.series.kind != "total"]
    blocks = [_series_block(row) for row in shown]
    if hidden := sum(row.series.kind != "total" for row in blamed[_SERIES_SHOWN:]):
        blocks.append([f"... and {hidden:,} more {result.verdict.value}; a report lists them all"])
    blocks.append([rest for remark in wording.remarks(result) if (rest := remark.removeprefix(said).strip("\n"))])
    for title, values in (("Differences in the environment:", result.environment), ("Figures:", result.figures)):
        blocks.append([title, *_indent(wording.pairs(values))] if values else [])
    blocks.append([f"{purpose}: {command}" for purpose, command in wording.commands(result)])
    return [line for block in blocks if block for line in ["", *block]]


def _samples(series: Series) -> list[object]:
    return [side.processes for _, side in wording.sides(series)]


def _series_block(row: Row) -> list[str]:
    label, series = row
    cells = [{"": name, **wording.side_cells(side, series)} for name, side in wording.sides(series)]
    table = _table([list(line.values()) for line in cells], list(cells[0])) if cells else ""
    body = [table, wording.evidence(series), *(f"- {text}" for text in wording.explanations(series))]
    return [f"{'kernel ' if series.kind == 'kernel' else ''}{label}: {series.verdict.value}", *_indent(body)]


def _item(result: Result, backend: str, verbose: bool) -> list[str]:
    name = _test_id(result.id, verbose)
    if result.verdict in (Verdict.NEW, Verdict.MISSING):
        return [name]
    if result.verdict in (Verdict.ERROR, Verdict.INCONCLUSIVE) and result.reasons:
        first, *others = "\n".join(result.reasons).strip().split("\n")
        return [f"{name}: {first}", *_indent(others)]
    line = f"{name}: {wording.gist(result, wording.rows(result, backend))}"
    locks_in = result.verdict is Verdict.IMPROVED and "accept" in result.commands
    return [line, f"  To lock in: {printable(result.commands['accept'])}"] if locks_in else [line]


def _asides(comparison: Comparison, verbose: bool, in_full: Container[str] = ()) -> list[str]:
    """What was not gated, and the notes. A note that many tests share stands once."""
    ungated = ([f"{_test_id(test_id, verbose)}: {printable(why)}"] for test_id, why in comparison.ungated.items())
    holders: dict[str, list[str]] = {note: [] for note in comparison.notes}
    for result in comparison.tests.values():
        for note in () if result.id in in_full else result.notes:
            if note not in comparison.notes:
                holders.setdefault(note, []).append(result.id)
    notes = (
        [note if not ids else f"{_test_id(ids[0], verbose) if len(ids) == 1 else plural(len(ids), 'test')}: {note}"]
        for note, ids in holders.items()
    )
    return _section("Not gated", ungated, len(comparison.ungated), verbose) + _section(
        "Notes", notes, len(holders), verbose
    )


def _section(title: str, items: Iterator[list[str]], count: int, verbose: bool) -> list[str]:
    shown = count if verbose else min(count, _TESTS_SHOWN)
    lines = [line for _ in range(shown) for line in next(items)]
    lines += [f"... and {count - shown:,} more ({_MORE})"] if count > shown else []
    return ["", f"{title}:", *_indent(lines)] if count else []


def _profile(result: Result, backend: str, verbose: bool) -> list[str]:
    found = [row for row in wording.rows(result, backend) if row.series.after]
    kernels = [row for row in found if row.series.kind == "kernel"]
    hidden = {id(row) for row in kernels[len(kernels) if verbose else _KERNELS_SHOWN :]}
    shown = [row for row in found if id(row) not in hidden]
    whole_ns = sum(round_ns(row.series) for row in kernels)
    header = ["", *wording.profile_columns(backend), *(["share"] if kernels else [])]
    lines = [_table([_profile_cells(row, whole_ns, backend)[: len(header)] for row in shown], header)] if shown else []
    lines += [f"... and {plural(len(hidden), 'more kernel')} ({_MORE})"] if hidden else []
    lines += [f"{label}: {counters}" for label, series in shown if (counters := _counters(series))]
    lines += ["; ".join(wording.pairs(result.figures))] if result.figures else []
    return lines + [f"{result.verdict.value}: {reason}" for reason in result.reasons]


def _profile_cells(row: Row, whole_ns: float, backend: str) -> list[str]:
    label, series = row
    share = f"{round_ns(series) / whole_ns:.1%}" if series.kind == "kernel" and whole_ns else ""
    return [label, *wording.profile_cells(series, backend), share]


def _counters(series: Series) -> str:
    counters = series.after.counters if series.after else {}
    text = ", ".join(f"{printable(name)} {number(mean)}" for name, mean in counters.items())
    return text + (f" ({series.bound})" if series.bound else "")


def _rule(comparison: Comparison) -> str:
    return f"threshold {percent(comparison.settings.threshold)}" + ", strict" * comparison.settings.strict


def _test_id(test_id: str, whole: bool) -> str:
    return printable(test_id if whole else clip(test_id, _ID_WIDTH))


def _table(cells: Sequence[Sequence[str]], header: Sequence[str]) -> str:
    align = ["left"] + ["right"] * (len(header) - 1) if cells else None
    return tabulate(cells, header, tablefmt="plain", disable_numparse=True, colalign=align)


def _indent(texts: Iterable[str]) -> list[str]:
    return [f"  {line}".rstrip() for text in texts if text for line in text.split("\n")]
