"""Gives each `gpu_code` test its verdict as it runs. Under xdist this runs in the workers."""

from __future__ import annotations

from collections.abc import Container, Generator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

import pytest

from ...analysis.comparison.values import Comparison, Result, Settings, Verdict
from ...analysis.resources import comparison_of, judge_kernels, nothing_in_common
from ...errors import RocprofError
from ...model.kernel import CompiledKernel, distinct
from ...model.units import plural
from ...reports.terminal import failure_message
from ...store.resources import Kernels, read_resources
from ..commands import with_commands
from ..ids import stable_id
from ..options import CODE_MARKER
from .fixture import FIXTURE

#: The attribute that a `gpu_code` test's reports get. xdist carries it to the controller.
TAG = "rocprof_code"
_FAILURES_SHOWN = 5
_NEVER_CALLED = "it passed without giving gpu_code anything to check. Call gpu_code(kernel), or skip the test."


class Orders(TypedDict):
    """In values that xdist can send."""

    #: The file to judge against; "" if the session does not.
    baseline: str
    #: Why there is no baseline to judge against, though there should be.
    error: str
    strict: bool
    warn_only: bool


class Outcome(TypedDict):
    """What a test gave to `gpu_code`."""

    kernels: list[Any]
    error: str


_OUTCOME = pytest.StashKey[Outcome]()
_OUR_FAILURE = pytest.StashKey[BaseException]()


def results_of(test: str, outcome: Outcome, baseline: Kernels) -> list[Result]:
    before, after = baseline.get(test, ()), kernels_in(outcome)
    results = [] if outcome["error"] else judge_kernels(before, after, test)
    if error := outcome["error"] or (before and nothing_in_common(before, after, results)):
        return [Result(test, Verdict.ERROR, reasons=(str(error),), compiled=True)]
    return results


def kernels_in(outcome: Outcome) -> list[CompiledKernel]:
    return list(map(CompiledKernel._make, outcome["kernels"]))


def presented(comparison: Comparison, config: pytest.Config, gates: bool, gone: Container[str] = ()) -> Comparison:
    """With the commands that reproduce and accept each result, which are those of its whole test."""

    def test_of(result: Result) -> str:
        return result.id.removesuffix(f"::{result.case}")

    changed = [result for result in comparison.tests.values() if result.verdict is not Verdict.UNCHANGED]
    # A test that ran is accepted by running it again, even if one of its kernels is missing.
    tests = {
        test_of(result): Result(test_of(result), Verdict.MISSING if test_of(result) in gone else Verdict.REGRESSED)
        for result in changed
    }
    offered = with_commands(
        replace(comparison, tests=tests), {test: test for test in tests}, config, gates=gates, accepts=gates
    )
    commands = {test: dict(result.commands) for test, result in offered.tests.items()}
    for test in filter(gone.__contains__, commands):  # Pruning runs the whole suite, which may have timed tests.
        commands[test] = {purpose: f"{text} -m {CODE_MARKER}" for purpose, text in commands[test].items()}
    # Accepting a kernel that improved would also accept, unseen, one of the same test that regressed.
    regressed = {test_of(result) for result in changed if result.verdict is Verdict.REGRESSED}
    results = {
        result.id: replace(result, commands=commands[test_of(result)])
        for result in changed
        if result.verdict is Verdict.REGRESSED or test_of(result) not in regressed
    }
    return replace(offered, tests={**comparison.tests, **results})


def _outcome(item: pytest.Item, error: str = "") -> Outcome:
    kernels = distinct(item.stash[FIXTURE].kernels) if FIXTURE in item.stash else []
    return Outcome(kernels=list(map(list, kernels)), error=error or ("" if kernels else _NEVER_CALLED))


class Judge:
    def __init__(self, orders: Orders) -> None:
        self._orders = orders

    @cached_property
    def _baseline(self) -> Kernels:
        return read_resources(Path(self._orders["baseline"])).kernels if self._orders["baseline"] else {}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        error = ""
        try:
            yield
        except RocprofError as raised:
            if FIXTURE not in item.stash or raised is not item.stash[FIXTURE].error:
                raise
            error = str(raised)
        except pytest.skip.Exception:
            # A test may compile a kernel, and then skip running it for want of a GPU. A spill must still fail it.
            results = results_of(stable_id(item), _outcome(item), self._baseline)
            if not any(result.verdict is Verdict.REGRESSED for result in results) or self._orders["warn_only"]:
                raise
        if not item.get_closest_marker(CODE_MARKER):
            return
        outcome = item.stash[_OUTCOME] = _outcome(item, error or self._orders["error"])
        if self._orders["baseline"] or outcome["error"]:
            self._enforce(item, results_of(stable_id(item), outcome, self._baseline), interrupted=bool(error))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if item.get_closest_marker(CODE_MARKER):
            ours = call.excinfo is not None and call.excinfo.value is item.stash.get(_OUR_FAILURE, None)
            outcome = item.stash.get(_OUTCOME, None) if call.when == "call" else None
            if (
                call.when == "setup"
                and call.excinfo
                and FIXTURE in item.stash
                and call.excinfo.value is item.stash[FIXTURE].error
            ):
                ours, outcome = True, _outcome(item, str(call.excinfo.value))
            setattr(report, TAG, {"test": stable_id(item), "ours": ours, "outcome": outcome})
        return report

    def _enforce(self, item: pytest.Item, results: Sequence[Result], interrupted: bool) -> None:
        comparison = comparison_of(results, Settings(strict=self._orders["strict"]))
        comparison = presented(comparison, item.config, gates=bool(self._orders["baseline"]))
        worst = next(iter(comparison.tests.values()))
        item.user_properties[:] = [pair for pair in item.user_properties if pair[0] != "rocprof.resources.verdict"]
        item.user_properties.append(("rocprof.resources.verdict", worst.verdict.value))
        failed = [each for each in comparison.tests.values() if each.verdict is Verdict.ERROR or comparison.fails(each)]
        # A test that gpu_code interrupted has not passed, even where verdicts only warn.
        if failed and (interrupted or not self._orders["warn_only"]):
            messages = [failure_message(result, comparison) for result in failed[:_FAILURES_SHOWN]]
            if hidden := len(failed) - len(messages):
                messages.append(f"... and {plural(hidden, 'more kernel')}; a report lists them all")
            item.stash[_OUR_FAILURE] = pytest.fail.Exception("\n\n".join(messages), pytrace=False)
            raise item.stash[_OUR_FAILURE]
