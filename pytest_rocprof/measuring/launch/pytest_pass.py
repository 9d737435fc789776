"""One pass over marked tests: a fresh pytest process, started again without any test that ends it."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...errors import MeasureError, RocprofError, UsageError
from ...model.trace import Trace
from ...model.units import format_ns
from ..collect.captured import Captured, check_lifetime
from ..collect.entries import NoKernels, check_globs_of, counter_sample, timing_sample, with_surroundings
from ..collect.tally import Outcome
from ..ipc.job import Job
from ..ipc.journal import MAIN, Log, Recorded, boot_ns
from ..ipc.spec import Spec
from .bench import Bench, output_of
from .process import Ending

#: So many tests in a row ending their process have a common cause, such as a fixture or a wedged GPU.
_MOST_CULPRITS_IN_A_ROW = 5
#: After the time budget, for the running test to end and the profiler to write its files.
_BUDGET_GRACE_S = 10
_OUT_OF_TIME = "ran past --rocprof-time-budget"
#: A first process imports, collects and may compile, whatever limit its tests have.
_LEAST_START_S = 120

_SEES_NO_CHILDREN = (
    "This backend cannot see the kernels of a program that the test starts: put pytest_rocprof.region around "
    "the work in that program, or use --rocprof-backend=rocprofv3."
)
_LAUNCH_SOME = "Check that the test launches work on the GPU, and that the backend suits it: `rocprof-gate doctor`."


@dataclass
class Pass:
    """What a pass found. A selected test with no outcome was not asked for, or the time budget was spent."""

    log: Log
    outcomes: dict[str, Outcome] = field(default_factory=dict)


def run_pass(bench: Bench, command: Sequence[str], job: Job, timelines: Path | None = None) -> Pass:
    outcomes: dict[str, Outcome] = {}
    culprits = 0
    while True:
        left = None if math.isinf(bench.seconds_left) else bench.seconds_left
        with bench.prepared(replace(job, done=list(outcomes), seconds_left=left)) as attempt:
            log, found = _Attempt(bench, attempt, timelines).run(command)
        outcomes |= found
        rest = [test_id for test_id in log.planned if test_id not in outcomes]
        if not rest or log.out_of_time or bench.seconds_left <= 0 or bench.cancelled.is_set():
            return Pass(log, outcomes)
        culprits = culprits + 1 if len(log.tests) <= 1 and log.running else 0
        if not found or culprits >= _MOST_CULPRITS_IN_A_ROW:
            error = "the measuring processes kept ending before they reached this test. Mend the other errors first."
            return Pass(log, outcomes | dict.fromkeys(rest, Outcome(error=error, fatal=bool(culprits))))


class _Attempt:
    def __init__(self, bench: Bench, job: Job, timelines: Path | None) -> None:
        self._bench, self._job, self._timelines = bench, job, timelines
        self._log = Log(Path(job.folder, MAIN))
        self._heard_at, self._heard = time.monotonic(), 0

    def run(self, command: Sequence[str]) -> tuple[Log, dict[str, Outcome]]:
        log, started_ns = self._log, boot_ns()
        ending = self._bench.run(command, self._job, self._watch)
        log.refresh()
        if log.problem:
            raise MeasureError(log.problem)
        if log.selected is None:
            if ending.stopped == _OUT_OF_TIME:
                raise MeasureError(f"the measuring process {ending} before it had collected the tests. Raise it.")
            how = str(ending) if ending else "ended"
            advice = "Check that pytest collects the same tests without the --rocprof options."
            problem = f"the measuring process {how} before it had collected the tests."
            raise MeasureError(self._bench.explained(problem, self._job, advice))
        outcomes = {test: Outcome(error=spec.problem) for test, spec in log.selected.items() if spec.problem}
        outcomes = {test: outcome for test, outcome in outcomes.items() if test in log.planned}
        if log.running is not None and ending.stopped != _OUT_OF_TIME:
            outcomes[log.running] = self._culprit(ending)
        return log, outcomes | self._ended_tests(log.selected, ending, started_ns)

    def _watch(self) -> str:
        log, progress = self._log, self._bench.progress
        log.refresh()
        if log.events != self._heard and log.last == "waiting":
            progress.say(f"waiting for another run to finish measuring on {log.waiting_for}")
        queued = log.last == "waiting" or (self._bench.launcher and not log.events)
        if log.events != self._heard or queued:
            self._heard_at, self._heard = time.monotonic(), log.events
        if self._bench.seconds_left < -_BUDGET_GRACE_S:
            return _OUT_OF_TIME
        limit_s, doing = self._bench.timeout_s, "hung: it was silent for"
        if log.running is not None and log.selected is not None:
            progress.detail(f"{len(log.tests)}/{len(log.planned)} {log.running}")
            limit_s, doing = log.selected[log.running].timeout_s or limit_s, "ran past the time limit of"
        elif not log.tests:
            limit_s = max(limit_s, min(limit_s * 10, _LEAST_START_S))
        return f"{doing} {format_ns(limit_s * 1e9)}" if time.monotonic() - self._heard_at > limit_s else ""

    def _culprit(self, ending: Ending) -> Outcome:
        advice = "Run the test alone to find out why."
        if ending.stopped:
            advice = "If it needs that long, raise --rocprof-timeout, or timeout= on its marker."
        problem = f"the measuring process {ending} in this test."
        return Outcome(error=self._bench.explained(problem, self._job, advice), fatal=True)

    def _ended_tests(self, specs: dict[str, Spec], ending: Ending, started_ns: int) -> dict[str, Outcome]:
        ended = {test_id: test for test_id, test in self._log.tests.items() if test.ended}
        outcomes = {test_id: outcome for test_id, test in ended.items() if (outcome := _unusable(test))}
        # These wait for the files that a profiler writes as the process exits.
        waiting = [test_id for test_id, test in ended.items() if test_id not in outcomes and not test.trace]
        collected: list[Trace] = []
        if waiting and not self._log.finished and (self._log.running is not None or ending.stopped == _OUT_OF_TIME):
            ended = {test_id: test for test_id, test in ended.items() if test_id not in waiting}
        elif waiting:
            try:
                collected = self._collect(ending, started_ns)
            except RocprofError as error:
                outcomes |= dict.fromkeys(waiting, Outcome(error=str(error)))
        captured = Captured(self._bench.backend, self._job, collected)
        return outcomes | {
            test_id: self._outcome(test_id, test, specs[test_id], captured)
            for test_id, test in ended.items()
            if test_id not in outcomes
        }

    def _collect(self, ending: Ending, started_ns: int) -> list[Trace]:
        if ending or not self._log.finished:
            problem = f"the measuring process {ending} after its tests, while the profiler was to write its files."
            raise MeasureError(self._bench.explained(problem, self._job, "Run `rocprof-gate doctor`."))
        traces = self._bench.backend.collect(self._job.request)
        if not self._bench.launcher:  # Another node has booted at another time.
            check_lifetime(traces, started_ns, boot_ns())
        return traces

    def _outcome(self, test_id: str, test: Recorded, spec: Spec, captured: Captured) -> Outcome:
        backend, counters = self._bench.backend, self._job.counters
        try:
            regions = captured.of_test(test, spec.warmup)
            if not regions:
                return Outcome(error=_never_measured(test), skipped=test.status == "skipped")
            warnings = check_globs_of(spec, regions, captured)
            samples = {}
            for name, ranks in regions.items():
                if counters:
                    sample = counter_sample(name, ranks, captured, spec.keep)
                else:
                    sample = timing_sample(name, ranks, captured, spec.keep)
                samples[name] = with_surroundings(sample, name, test, backend.sees_child_processes)
        except NoKernels as error:
            unseen = test.started_programs and not backend.sees_child_processes
            remedy = _SEES_NO_CHILDREN if unseen else backend.explain(output_of(self._job)) or _LAUNCH_SOME
            return Outcome(error=f"{error} {remedy}")
        except (MeasureError, UsageError) as error:
            return Outcome(error=str(error))
        if self._timelines:
            from ..collect.timeline import keep_timeline

            keep_timeline(test_id, regions, captured, self._timelines)
        if test.status == "failed" and test.regions:
            warnings.append(f"Its regions may be cut short: it failed in the measuring process, with {test.message}")
        return Outcome(samples, warnings=tuple(warnings))


def _unusable(test: Recorded) -> Outcome | None:
    if test.status == "xfailed":
        return Outcome(xfail=True)
    return Outcome(error=test.problem) if test.problem else None


def _never_measured(test: Recorded) -> str:
    if not test.status:
        return "the test passed without its function being called, so nothing was measured. Remove its marker."
    did = "was skipped" if test.status == "skipped" else "failed"
    return (
        f"the test {did} in the measuring process, before anything was measured: {test.message}\n"
        "That process runs only the marked tests: check that this one passes alone."
    )
