"""The session's side of `gpu_code`: it gathers the tests' kernels, compares them, and writes the baseline."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pytest

from ...analysis.comparison.values import Comparison, Result, Verdict
from ...analysis.resources import comparison_of, judge_kernels
from ...errors import InputError, RocprofError
from ...model.kernel import distinct
from ...model.run import enclosing, typeable_id
from ...reports.resources import listing
from ...reports.text import log_safe
from ...store.resources import NO_TEST, Kernels, Stored, place, read_resources, record_tests, save_resources
from ...store.updating import in_ci
from ..ids import shard_of
from ..invocation import covers, selects_by_name
from ..ledger import status_of
from ..options import CODE_MARKER
from .judge import TAG, Judge, Orders, Outcome, kernels_in, presented, results_of
from .suite import deselects_timed_tests, names_only_gpu_code

if TYPE_CHECKING:
    from ..session.choices import Choices
    from ..session.selection import Selection

_ORDERS = "rocprof_code_orders"
_FIRST_BASELINE = "There was no baseline of kernel resources, so none were compared, and these were recorded as one."
_NO_REF = "--rocprof-against compares only times. Use --rocprof-baseline for gpu_code"
_UNMARKED = "-m left it out, as it asks for gpu_code only while it runs. Add @pytest.mark.gpu_code"
_ALL_SKIPPED = "every gpu_code test was skipped or is expected to fail, so nothing was checked."


def activate_worker(config: pytest.Config) -> None:
    if orders := config.workerinput.get(_ORDERS):  # type: ignore[attr-defined]
        config.pluginmanager.register(Judge(orders))


@dataclass
class Part:
    """What the `gpu_code` tests add to the session's conclusion."""

    #: None if the session has no such test.
    comparison: Comparison | None = None
    #: Whether the kernels were compared with a baseline.
    gated: bool = False
    texts: list[str] = field(default_factory=list)
    #: Files that could not be written.
    errors: list[str] = field(default_factory=list)
    #: Those of the ids given to --rocprof-update-only that are these tests'.
    updated: set[str] = field(default_factory=set)

    @property
    def worth_a_summary(self) -> bool:
        return bool(self.comparison and (self.gated or self.comparison.ungated or self.comparison.outcome != "passed"))


class CodeSession:
    """Make it in `pytest_sessionstart`, on the controller. It registers itself."""

    def __init__(self, config: pytest.Config, choices: Choices, selection: Selection) -> None:
        self._config, self._choices, self._selection = config, choices, selection
        self._path = place(choices.baselines.path, alone=self._only_code_in_files)
        self._baseline: Kernels = {}
        self._outcomes: dict[str, Outcome] = {}
        self._locations: dict[str, tuple[str, int]] = {}
        #: Tests, and modules that were skipped or failed to import, with what became of them.
        self._ungated: dict[str, str] = {}
        self._uncollected: dict[str, str] = {}
        #: Tests with a skipped subtest, which may have kernels that this session did not see.
        self._partial: set[str] = set()
        self._error = ""
        try:
            self._load()
        except RocprofError as error:
            self._error = str(error)
        self._gates = choices.gate and self._path.exists() and not self._error
        self._orders = Orders(
            baseline=str(self._path) if self._gates else "",
            error=self._error,
            strict=choices.settings.strict,
            warn_only=choices.warn_only,
        )
        config.pluginmanager.register(self)
        config.pluginmanager.register(Judge(self._orders))

    @property
    def alone(self) -> bool:
        """Whether no timed test is to be expected, so that nothing need be measured."""
        return self._only_code_in_files or deselects_timed_tests(self._config)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_ORDERS] = self._orders

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if status := status_of(report):
            self._uncollected[report.nodeid] = status

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (tag := getattr(report, TAG, None)) is None:
            return
        test, status = tag["test"], status_of(report)
        self._locations[test] = report.location[0], (report.location[1] or 0) + 1
        if report.when == "setup":  # A rerun starts afresh.
            self._ungated.pop(test, None)
            self._outcomes.pop(test, None)
        if tag["outcome"]:
            self._outcomes[test] = tag["outcome"]
        # A skipped subtest does not skip the rest of its test.
        if status == "skipped" and hasattr(report, "context"):
            self._partial.add(test)
        elif status == "xfailed" or (status and not tag["ours"]):
            self._ungated.setdefault(test, "xfail" if status == "xfailed" else status)

    def finish(self, session: pytest.Session, *, timed: bool) -> Part:
        """`timed` says that a timed test ran, so that the session has checked something even if these have not."""
        outcomes = {test: outcome for test, outcome in self._outcomes.items() if test not in self._ungated}
        kernels = {test: kernels_in(outcome) for test, outcome in outcomes.items() if not outcome["error"]}
        ungated = {test: why for test in self._expected if (why := self._why_uncollected(test))} | self._ungated
        if deselects_timed_tests(self._config) and not selects_by_name(self._config, CODE_MARKER):
            ungated |= {test: _UNMARKED for test in self._baseline if self._selection.deselected.get(test) is False}
        stopped = session.shouldstop or session.shouldfail
        gone = [test for test in self._expected if not (stopped or test in self._locations or test in ungated)]
        part = Part(gated=self._gates)
        empty_shard = self._choices.shard and self._only_code_in_files
        if self._locations or self._expected or empty_shard or (self._error and self._path.exists()):
            part.comparison = self._compare(outcomes, kernels, ungated, gone, timed)
        removed = [test for test in gone if not any(node in self._selection.uncollected for node in enclosing(test))]
        for test in self._partial & kernels.keys():
            seen = {kernel.key for kernel in kernels[test]}
            kernels[test] += [kernel for kernel in self._baseline.get(test, ()) if kernel.key not in seen]
        self._write(part, kernels, removed)
        return part

    def _load(self) -> None:
        if self._path.exists() and (self._choices.gate or self._choices.update_mode):
            self._baseline = {
                test: kernels for test, kernels in read_resources(self._path).kernels.items() if test != NO_TEST
            }
        elif self._choices.gate and (in_ci() or self._choices.settings.strict):
            raise InputError(
                f"there is no baseline at {self._path}, and in {'CI' if in_ci() else 'strict mode'} a gate does not "
                f"record one. Check the path, or record one with `pytest -m {CODE_MARKER} --rocprof-update`."
            )

    @cached_property
    def _only_code_in_files(self) -> bool:
        return names_only_gpu_code(self._config)

    @cached_property
    def _expected(self) -> list[str]:
        """The baseline's tests that no filter left out."""
        config, shard = self._config, self._choices.shard
        if selects_by_name(config, CODE_MARKER):
            return []
        return [
            test
            for test in self._baseline
            if test not in self._selection.deselected
            and covers(config, [config.rootpath / test.partition("::")[0]])
            and (not shard or shard_of(test, shard[1]) == shard[0])
        ]

    def _why_uncollected(self, test: str) -> str:
        return next((self._uncollected[node] for node in enclosing(test) if node in self._uncollected), "")

    def _compare(
        self, outcomes: dict[str, Outcome], kernels: Kernels, ungated: dict[str, str], gone: list[str], timed: bool
    ) -> Comparison:
        results: list[Result] = []
        for test, outcome in outcomes.items():
            # With nothing to compare, a report of timed tests is a profile, which has no place for these.
            if self._gates or outcome["error"] or not (timed or self._choices.against):
                found = results_of(test, outcome, self._baseline if self._gates else {})
                results += [replace(result, location=self._locations[test]) for result in found]
        for test in gone if self._gates else ():
            results += judge_kernels(self._baseline[test], [], test)
        if self._choices.against:
            ungated = dict.fromkeys(kernels, _NO_REF) | ungated
        error = self._error or self._nothing_compared(results, kernels, ungated, timed)
        settings = replace(self._choices.settings, strict=self._choices.settings.strict and self._gates)
        comparison = comparison_of(results, settings, [error] if error else [], ungated)
        source = os.path.relpath(self._path, self._config.invocation_params.dir) if self._gates else ""
        return presented(replace(comparison, sources=(source, "")), self._config, self._gates, gone)

    def _nothing_compared(self, results: list[Result], kernels: Kernels, ungated: dict[str, str], timed: bool) -> str:
        if "failed" in ungated.values() or any(result.verdict is Verdict.ERROR for result in results):
            return ""  # The session fails for that, which says more.
        if self._choices.against:
            return "" if timed else f"nothing was compared: {_NO_REF}."
        if self._choices.shard and not self._expected:
            return ""  # A shard may hold only new tests.
        if not kernels and ungated:
            return "" if timed else _ALL_SKIPPED
        if not self._gates or not kernels.keys().isdisjoint(self._baseline):
            return ""
        example = f" It has tests such as {min(self._baseline)}." if self._baseline else ""
        return (
            f"no gpu_code test of this session is in {self._path}, so nothing was compared.{example} "
            "Check the path and the tests' ids, or record them with --rocprof-update."
        )

    def _write(self, part: Part, kernels: Kernels, gone: list[str]) -> None:
        choices = self._choices

        def attempt(action: Callable[[], str]) -> None:
            try:
                part.texts += filter(None, [action()])
            except (RocprofError, OSError) as error:
                part.errors.append(str(error))

        def save() -> str:
            assert choices.save
            path = save_resources(Stored(kernels, gone), choices.save)
            return f"Saved the kernels' resources to {path}." if path else ""

        def wanted(test: str) -> bool:
            named = {test, typeable_id(test)}.intersection(choices.update_only)
            part.updated |= named
            return bool(named) or not choices.update_only

        pruned = list(filter(wanted, gone)) if choices.prune else []
        chosen = {test: each for test, each in kernels.items() if wanted(test)}
        if choices.update_mode and not self._error:
            if chosen or pruned:
                attempt(lambda: record_tests(self._path, chosen, pruned))
            if gone and not choices.prune:
                part.texts.append(f"No longer in the suite (--rocprof-prune removes them): {_some(gone)}")
        elif choices.gate and kernels and not self._gates and not self._error:
            attempt(lambda: f"{_FIRST_BASELINE}\n{record_tests(self._path, kernels)}")
        elif kernels and not self._gates and not choices.against:
            part.texts.append(listing(distinct(kernel for each in kernels.values() for kernel in each)))
        if choices.save:
            attempt(save)
        part.texts = list(map(log_safe, part.texts))


def _some(tests: list[str]) -> str:
    return ", ".join(tests[:10]) + f" and {len(tests) - 10:,} more" * (len(tests) > 10)
