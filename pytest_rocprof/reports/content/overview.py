"""Phrases about a comparison as a whole."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from ...analysis.comparison.values import Comparison, Result, Verdict
from ...analysis.comparison.wording import percent
from ...analysis.resources import RESOURCES
from ...model.units import plural
from ..text import clip, printable
from . import wording

AGAINST_PURPOSE = "To settle it, measure both versions in turn"
_RANKS = {verdict: rank for rank, verdict in enumerate(Verdict)}
_CLEARED = (Verdict.UNCHANGED, Verdict.IMPROVED)
_ID_WIDTH = 200
#: A library can hold tens of thousands of compiled kernels, nearly all of them unchanged.
_UNCHANGED_COMPILED_SHOWN = 1000


def status(comparison: Comparison) -> Literal["passed", "unsure", "failed", "error"]:
    """The outcome, except that a pass is "unsure" if a test looks slower or none was cleared. Only a pass is green."""
    if comparison.outcome != "passed":
        return comparison.outcome
    cleared = any(result.verdict in _CLEARED for result in comparison.tests.values())
    return "passed" if cleared and not comparison.unconfirmed else "unsure"


def headline(comparison: Comparison, *, warn_only: bool = False) -> str:
    """The outcome and its reason, in a line."""
    counts, tests, doubt = comparison.counts, counted(len(comparison.tests), comparison), unconfirmed(comparison)
    regressed = counts[Verdict.REGRESSED]
    if comparison.outcome == "error":
        broken = counts[Verdict.ERROR]
        cause = f"{broken:,} of {tests} could not be judged" if broken else "the comparison cannot be trusted"
        return "Error: " + "; ".join(filter(None, [cause, f"{regressed:,} regressed" if regressed else "", doubt]))
    if comparison.outcome == "failed":
        undecided = sum(map(comparison.fails, comparison.tests.values())) - regressed
        causes = [f"{regressed:,} of {tests} regressed"] if regressed else []
        causes += [f"{counted(undecided, comparison)} undecided in strict mode"] if undecided else []
        return ("Would fail (warn-only): " if warn_only else "Failed: ") + "; ".join(filter(None, [*causes, doubt]))
    if doubt:
        return doubt
    cleared = sum(counts[verdict] for verdict in _CLEARED)
    if not cleared:
        missed = "cleared" if counts[Verdict.INCONCLUSIVE] else "compared with a baseline"
        return f"Nothing failed, but no {noun(comparison)} was {missed}"
    if cleared == len(comparison.tests):
        return f"Passed: no regression in {tests}"
    return f"Passed: no regression found, and {cleared:,} of {tests} cleared"


def unconfirmed(comparison: Comparison) -> str:
    """Such as "2 tests look slower, not confirmed"; empty if none does."""
    count = len(comparison.unconfirmed)
    return f"{plural(count, 'test')} {'looks' if count == 1 else 'look'} slower, not confirmed" if count else ""


def against(comparison: Comparison) -> str:
    """The command that settles the tests that look slower; empty if none does."""
    return printable(comparison.commands.get("against", "")) if comparison.unconfirmed else ""


def accept_all(comparison: Comparison) -> list[tuple[str, str]]:
    """The command that accepts the whole run, with its purpose; none where one test's own command does as much."""
    changed = sum(comparison.counts[verdict] for verdict in (Verdict.REGRESSED, Verdict.IMPROVED, Verdict.NEW))
    if changed < 2 or "accept" not in comparison.commands:
        return []
    return [("To accept every change in this run at once", printable(comparison.commands["accept"]))]


def beside_headline(comparison: Comparison) -> list[str]:
    """The lines that no report may separate from its headline."""
    command = against(comparison)
    return [*comparison.caveats, *([f"{AGAINST_PURPOSE}: {command}"] if command else [])]


def noun(comparison: Comparison) -> str:
    return "kernel" if comparison.backend == RESOURCES else "test"


def counted(count: int, comparison: Comparison) -> str:
    return plural(count, noun(comparison))


def tally(comparison: Comparison) -> str:
    return ", ".join(f"{count:,} {verdict.value}" for verdict, count in comparison.counts.items() if count)


def setting(comparison: Comparison) -> str:
    """What was measured, where, and how strictly it was judged."""
    rules = [] if comparison.backend == RESOURCES else [f"threshold {percent(comparison.settings.threshold)}"]
    rules += ["strict"] if comparison.settings.strict else []
    return "; ".join(filter(None, [wording.source(comparison.backend, comparison.device), ", ".join(rules)]))


def compared(comparison: Comparison) -> list[tuple[str, str]]:
    """The files and commits of the baseline and of the current run, as far as they are known."""
    found = []
    for side, source, commit in zip(("Baseline", "Current"), comparison.sources, comparison.commits, strict=True):
        if text := ", ".join(filter(None, [source, commit and f"commit {commit[:12]}"])):
            found.append((side, printable(text)))
    return found


def worst_first(comparison: Comparison) -> list[Result]:
    return sorted(comparison.tests.values(), key=rank)


def without_bulk(results: Sequence[Result]) -> tuple[list[Result], int]:
    """The results to list one by one, and how many unchanged compiled kernels that leaves out."""
    quiet = [result.id for result in results if result.compiled and result.verdict is Verdict.UNCHANGED]
    left_out = set(quiet[_UNCHANGED_COMPILED_SHOWN:])
    return [result for result in results if result.id not in left_out], len(left_out)


def rank(result: Result) -> int:
    """From 0 for the worst verdict. Among inconclusive tests, those that look slower are worse."""
    return 2 * _RANKS[result.verdict] + (not result.looks_slower)


def advice(comparison: Comparison) -> list[str]:
    return _each_once(comparison, worst_first(comparison), lambda result: result.advice)


def notes(comparison: Comparison, results: Iterable[Result]) -> list[str]:
    """The comparison's notes, then those of `results`."""
    own = _each_once(
        comparison, results, lambda result: (note for note in result.notes if note not in comparison.notes)
    )
    return [*dict.fromkeys(comparison.notes), *own]


def own_notes(result: Result, comparison: Comparison) -> list[str]:
    """The notes that no other test has."""
    return [
        note
        for note in result.notes
        if note not in comparison.notes
        and not any(note in other.notes for other in comparison.tests.values() if other.id != result.id)
    ]


def _each_once(
    comparison: Comparison, results: Iterable[Result], sentences: Callable[[Result], Iterable[str]]
) -> list[str]:
    """Each sentence once, after the test that it is about or the number of such tests."""
    holders: dict[str, list[str]] = {}
    for result in results:
        for sentence in dict.fromkeys(sentences(result)):
            holders.setdefault(sentence, []).append(result.id)
    return [
        f"{printable(clip(ids[0], _ID_WIDTH)) if len(ids) == 1 else counted(len(ids), comparison)}: {sentence}"
        for sentence, ids in holders.items()
    ]


def blind_spots(comparison: Comparison) -> list[str]:
    """What a comparison that did not fail could have missed."""
    if comparison.outcome != "passed":
        return []
    counts = comparison.counts
    unjudged = {verdict.value: counts[verdict] for verdict in (Verdict.INCONCLUSIVE, Verdict.NEW, Verdict.MISSING)}
    unjudged["ungated"] = len(comparison.ungated)
    listed = ", ".join(plural(count, f"{kind} {noun(comparison)}") for kind, count in unjudged.items() if count)
    return [*_limits(comparison), *([f"A regression in {listed}."] if listed else [])]


def _limits(comparison: Comparison) -> Iterator[str]:
    cleared = [result for result in comparison.tests.values() if result.verdict in _CLEARED]
    limits = sorted(
        (max(total.threshold, total.detectable or 0), result.id)
        for result in cleared
        if (total := result.total) and total.change is not None
    )
    if unseen := sum(not math.isfinite(limit) for limit, _ in limits):
        yield f"Any slowdown in {plural(unseen, 'test')} with too few processes for one to fail."
        del limits[-unseen:]
    if limits:
        typical, (worst, test_id) = percent(limits[(len(limits) - 1) // 2][0]), limits[-1]
        if len(limits) == 1:
            yield f"A slowdown of less than about {typical} in the total of {printable(clip(test_id, _ID_WIDTH))}."
        else:
            outlier = f", and {percent(worst)} in {printable(clip(test_id, _ID_WIDTH))}" * (percent(worst) != typical)
            yield f"A slowdown of less than about {typical} in a typical test's total{outlier}."
    if noisy := sum(series.verdict is Verdict.INCONCLUSIVE for result in cleared for series in result.kernels):
        yield f"A slowdown that leaves the total within its limit, in {plural(noisy, 'kernel')} too noisy to judge."
