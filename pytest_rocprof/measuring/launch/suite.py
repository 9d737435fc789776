"""Measures a pytest suite, one fresh process at a time on each GPU."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...model.device import Device
from ...model.run import Run
from ...model.units import plural
from ..collect.tally import Outcome, Tally
from ..ipc.job import Job
from ..ipc.journal import Log
from .bench import Bench
from .counter_passes import Groups, collect_counters
from .pytest_pass import Pass, run_pass

_UNMEASURED = "--rocprof-time-budget was spent before this test was measured. Raise it, or split the suite."


@dataclass
class Suite:
    bench: Bench
    job: Job
    #: What starts a measuring pytest; the interpreter comes first.
    command: Sequence[str]
    #: For each GPU that measures in parallel, the environment that shows only it.
    lanes: Sequence[Mapping[str, str]] = ()
    counters: Groups = ()
    timelines: Path | None = None
    api_calls: bool = False
    tally: Tally = field(default_factory=Tally)
    #: What the first process of each lane reported.
    logs: list[Log] = field(default_factory=list)

    def sample(self, tests: Collection[str] | None, step: str) -> None:
        if not self.logs:
            self._sample_first(tests, step)
        elif wanted := [test_id for test_id in self.tally.regions if tests is None or test_id in tests]:
            self.bench.progress.step(f"{step}, {plural(len(wanted), 'test')}")
            self.tally.add(self._pass(replace(self.job, tests=wanted)))

    def run(self) -> Run:
        xfails = {test_id: "xfail" for test_id, outcome in self.tally.failures.items() if outcome.xfail}
        return Run(
            tests=self.tally.entries(),
            backend=self.bench.backend.name,
            device=self.tally.device or Device(),
            ungated={module: why for log in self.logs for module, why in log.skipped.items()} | xfails,
        )

    def out_of_time(self) -> bool:
        return self.bench.seconds_left <= 0

    def _sample_first(self, tests: Collection[str] | None, step: str) -> None:
        self.bench.progress.step(f"{step}, with the {self.bench.backend.name} backend")
        job = replace(self.job, tests=None if tests is None else list(tests))
        self.tally.add(self._pass(job, None if self.api_calls else self.timelines))
        for test_id in self.tally.specs.keys() - self.tally.regions.keys() - self.tally.failures.keys():
            if job.wants(test_id):
                self.tally.fail(test_id, Outcome(error=_UNMEASURED))
        if self.api_calls and self.tally.regions:
            # Tracing every call slows the launches, so this process gives timelines and no durations.
            self.bench.progress.step("recording timelines with API calls")
            outcomes = self._pass(replace(job, tests=list(self.tally.regions), api_calls=True), self.timelines)
            self.tally.add({test_id: outcome for test_id, outcome in outcomes.items() if not outcome.samples})
        collect_counters(self.bench.backend, self.tally, self.counters, self._counter_pass)

    def _counter_pass(self, counters: list[str], tests: list[str], step: str) -> dict[str, Outcome]:
        self.bench.progress.step(f"{step}, {plural(len(tests), 'test')}")
        return self._pass(replace(self.job, tests=tests, counters=counters))

    def _pass(self, job: Job, timelines: Path | None = None) -> dict[str, Outcome]:
        environments = self.lanes or [self.bench.environment]

        def on_lane(number: int) -> Pass | None:
            if self.logs and not any(map(job.wants, self.logs[number].selected or ())):
                return None
            bench = replace(self.bench, environment=environments[number])
            return run_pass(bench, self.command, replace(job, lane=[number + 1, len(environments)]), timelines)

        with ThreadPoolExecutor(len(environments)) as threads:
            try:
                passes = [each for each in threads.map(on_lane, range(len(environments))) if each]
            except BaseException:
                self.bench.cancelled.set()
                raise
        self.logs = self.logs or [each.log for each in passes]
        for each in passes:
            self.tally.select(each.log.selected or {})
            self.tally.deselected |= each.log.deselected
            self.tally.marked.update(each.log.marked)
        outcomes = {test_id: outcome for each in passes for test_id, outcome in each.outcomes.items()}
        if not self.out_of_time() and not any(each.log.out_of_time for each in passes):
            vanished = Outcome(error="a later measuring process did not collect this test. Give it a fixed id.")
            outcomes = {test_id: vanished for test_id in job.tests or () if test_id in self.tally.regions} | outcomes
        return outcomes
