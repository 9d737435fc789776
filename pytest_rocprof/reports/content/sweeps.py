"""The cases of one test as one table."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...analysis.comparison.values import Comparison, Result, Verdict
from ...analysis.comparison.wording import number
from ..text import printable
from . import overview, wording
from .wording import Row

SPEEDUPS_TITLE = "Speed-up over the reference"
_LONG_NAME = 30


class Sweep(NamedTuple):
    test_id: str
    #: The parameters that all its cases share, if their names are long. They are left out of `names`.
    shared: str
    #: What to call each case, by its id.
    names: dict[str, str]
    #: In the natural order of their names, so that m=64 comes before m=128.
    cases: list[Result]

    @property
    def title(self) -> str:
        return printable(f"{self.test_id}, {self.shared}" if self.shared else self.test_id)


def sweeps(results: Iterable[Result]) -> list[Sweep]:
    """The tests that have several cases, the one with the worst verdict first."""
    cases = defaultdict(list)
    for result in results:
        if result.case and not result.compiled and result.id.endswith(f"::{result.case}"):
            cases[result.id.removesuffix(f"::{result.case}")].append(result)
    found = [_sweep(test_id, own) for test_id, own in cases.items() if len(own) > 1]
    return sorted(found, key=lambda sweep: min(map(overview.rank, sweep.cases)))


def _sweep(test_id: str, cases: list[Result]) -> Sweep:
    """Triton's helpers name a case by all its parameters, as `a=1, b=2` or `label(a=1, b=2)`."""
    shared, names = [], [case.case for case in cases]
    if max(map(len, names)) > _LONG_NAME:
        parts = [re.split(r", (?=\w+=)", re.sub(r"^([^=()]+)\((\w+=.*)\)$", r"\1, \2", name)) for name in names]
        common = set(parts[0]).intersection(*parts)
        short = [", ".join(part for part in own if part not in common) for own in parts]
        if common and all(short) and len(set(short)) == len(short):
            shared, names = [part for part in parts[0] if part in common], short
    by_id = {case.id: printable(name) for case, name in zip(cases, names, strict=True)}
    return Sweep(test_id, ", ".join(shared), by_id, sorted(cases, key=_natural))


def outside(found: Iterable[Sweep], results: Iterable[Result]) -> list[Result]:
    """The results that are in none of these sweeps."""
    inside = {case.id for sweep in found for case in sweep.cases}
    return [result for result in results if result.id not in inside]


def units(results: Iterable[Result]) -> list[str]:
    return list(dict.fromkeys(unit for result in results for unit in result.throughput))


def case_row(result: Result, found: list[Row]) -> Row | None:
    """The case's total, which is comparable from row to row, unless another series alone decided the verdict."""
    return found[0] if found and found[0].series.verdict is result.verdict else wording.deciding(result, found)


def _most_telling(cases: Sequence[Result], most: int) -> list[Result]:
    """At most `most` cases in their order: the worst verdicts, and then others spread evenly over the sweep."""
    if len(cases) <= most:
        return list(cases)
    notable = [case for case in cases if case.verdict not in (Verdict.UNCHANGED, Verdict.NEW)]
    chosen = {case.id for case in sorted(notable, key=overview.rank)[:most]}
    others, room = [case.id for case in cases if case.id not in chosen], most - len(chosen)
    chosen.update(others[n * (len(others) - 1) // max(room - 1, 1)] for n in range(room))
    return [case for case in cases if case.id in chosen]


def table(sweep: Sweep, comparison: Comparison, most: int | None = None) -> list[list[str]]:
    """The header, and a row for each case or for at most `most`. A column with no values is left out."""
    cases = _most_telling(sweep.cases, most or len(sweep.cases))
    compared = any(case.verdict is Verdict.MISSING or (case.total and case.total.before) for case in cases)
    judged = compared or any(case.verdict not in (Verdict.NEW, Verdict.UNCHANGED) for case in cases)
    rates = units(cases)
    return _filled_columns(
        {"Case": sweep.names[case.id], "Verdict": wording.verdict(case) if judged else ""}
        | _times(case, comparison, compared)
        | {unit: _rate(*case.throughput.get(unit, (None, None))) for unit in rates}
        | _speedup(case)
        for case in cases
    )


def speedup_table(results: Iterable[Result]) -> list[list[str]]:
    """As `table`, for those of these tests that have a reference."""
    return _filled_columns({"Test": printable(result.id)} | _speedup(result) for result in results if result.speedup)


def _times(case: Result, comparison: Comparison, compared: bool) -> dict[str, str]:
    row = case_row(case, wording.rows(case, comparison))
    if not compared:
        cells = wording.profile_cells(case.total, comparison.backend) if case.total else [""] * 3
        return dict(zip(("P50", "P95", "P99"), cells, strict=False))
    cells = [""] * 5
    if row:
        label, series = row
        levels = [wording.level(side, series) for side in (series.before, series.after)]
        cells = ["" if series.kind == "total" else label, *levels, wording.change(series), wording.interval(series)]
    return dict(zip(("Decided by", "Before", "After", "Change", "90% interval"), cells, strict=True))


def _rate(before: float | None, after: float | None) -> str:
    return " -> ".join(number(rate) for rate in (before, after) if rate is not None)


def _speedup(result: Result) -> dict[str, str]:
    cells = ["", ""]
    if found := result.speedup:
        was = "" if found.before is None else f"{wording.factor(found.before)} -> "
        minimum = "" if found.minimum is None else wording.factor(found.minimum)
        cells = [f"{was}{wording.factor(found.value)} ({wording.speedup_interval(found)})", minimum]
    return dict(zip(("Speed-up", "Minimum"), cells, strict=True))


def _filled_columns(records: Iterable[dict[str, str]]) -> list[list[str]]:
    rows = list(records)
    header = [name for name in rows[0] if any(row[name] for row in rows)] if rows else []
    return [header, *([row[name] for name in header] for row in rows)] if rows else []


def _natural(result: Result) -> list[str | float]:
    """Splitting on a group puts the numbers at the odd positions, so numbers are only compared with numbers."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", result.case)
    return [float(part) if position % 2 else part for position, part in enumerate(parts)]
