"""Records the outcome of each marked test in the ordinary run. Only the measurements of tests that passed count."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import pytest

from ..model.run import IDLE_SHARD, Entry, Run

#: The attribute that `Enforcer` gives a marked test's reports. xdist carries it to the controller.
TAG = "rocprof"


def status_of(report: pytest.TestReport | pytest.CollectReport) -> str:
    """Empty for a pass."""
    if hasattr(report, "wasxfail") or (report.failed and str(report.longrepr).startswith("[XPASS(strict)]")):
        return "xfailed"
    return "failed" if report.failed else "skipped" if report.skipped else ""


class Ledger:
    def __init__(self, uncollected: set[str]) -> None:
        self.uncollected = uncollected
        self.seen: set[str] = set()
        self.skipped_modules: set[str] = set()
        self.finished: set[str] = set()
        #: Tests that failed, were skipped or are expected to fail, whatever their speed.
        self.ungated: dict[str, str] = {}
        #: Tests that passed, but have no measurement to show for it.
        self.unmeasured: dict[str, str] = {}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self.skipped_modules.add(report.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        tag = getattr(report, TAG, None)
        if tag is None:
            return
        test_id, status = tag["test"], status_of(report)
        self.seen.add(test_id)
        # A skipped subtest does not stop the rest of its test from being gated.
        partly_skipped = status == "skipped" and hasattr(report, "context")
        if status == "xfailed" or (status and not tag["ours"] and not partly_skipped):
            self.ungated.setdefault(test_id, "xfail" if status == "xfailed" else status)
        if status == "skipped" and "got empty parameter set" in str(report.longrepr):
            self.ungated.setdefault(test_id.partition("[")[0], status)  # It stands for all the function's parameters.
        if tag["unmeasured"]:
            self.unmeasured[test_id] = tag["unmeasured"]
        if report.when == "teardown":
            self.finished.add(test_id)

    def settled(self, run: Run, owners: Mapping[str, str]) -> Run:
        """Drop the measurements of tests that did not pass, and add an error for each that passed without one."""
        errors = {test_id: Entry(error=why) for test_id, why in self.unmeasured.items() if test_id not in self.ungated}
        dropped = {*self.ungated, *errors}
        tests = {key: entry for key, entry in run.tests.items() if owners[key] not in dropped} | errors
        ungated = {**run.ungated, **self.ungated}
        if run.shard_count and not tests:
            ungated = {key: IDLE_SHARD if why.startswith("skipped") else why for key, why in ungated.items()}
        return replace(run, tests=tests, ungated=ungated) if dropped or ungated != run.ungated else run

    def storable(self, run: Run, owners: Mapping[str, str]) -> Run:
        """The run to write. It leaves out tests that the session never reached, as after -x, which may be wrong."""
        reached = {key: entry for key, entry in run.tests.items() if entry.error or owners[key] in self.finished}
        unreached = {owners[key]: "not run" for key in run.tests.keys() - reached.keys()}
        return replace(
            run, tests=reached, ungated={**run.ungated, **unreached}, uncollected=tuple(sorted(self.uncollected))
        )
