"""Measures the session's marked tests and judges them, before the ordinary run."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import pytest

from ..analysis.compare import check_budgets, compare_runs
from ..analysis.comparison import Comparison
from ..analysis.looks import CONFIRMING_PROCESSES
from ..backends import choose_backend
from ..devices import restrict
from ..errors import RocprofError
from ..measuring.against import Against
from ..measuring.bench import Bench, with_executable
from ..measuring.job import Job
from ..measuring.process import interruptible
from ..measuring.progress import Progress
from ..measuring.sequential import Sampler, measure_in_full, measure_until_decided, with_results
from ..measuring.suite import Suite
from ..measuring.tally import Tally
from ..measuring.updating import records_first_baseline
from ..measuring.worktree import checked_out
from ..model.device import Device
from ..model.run import Run
from .child import BOOTSTRAP
from .choices import Choices
from .invocation import covers, invocation_of, is_unfiltered, selects_by_name


@dataclass
class Measurement:
    config: pytest.Config
    choices: Choices
    run: Run = field(init=False)
    comparison: Comparison = field(init=False)
    tally: Tally = field(default_factory=Tally)
    #: Why nothing could be measured or compared.
    error: str = ""
    #: There was no baseline at all, so this session records one.
    first_baseline: bool = False
    _baseline_for: Callable[[Run], Run] | None = None

    @property
    def gates(self) -> bool:
        return self.choices.against is not None or (self.choices.gate and not self.first_baseline)

    def take(self) -> None:
        progress = Progress(sys.stdout)
        try:
            with interruptible(), ExitStack() as stack:
                stack.callback(progress.close)
                sampler = self._sampler(progress, stack)
                self.comparison = self._measure(sampler)
                self.run, self.tally = self._described(sampler.run()), sampler.tally
        except (RocprofError, OSError) as error:
            self.error, self._baseline_for = str(error), None
            self.run = self._described(Run({}, self.choices.backend))
            self.comparison = self._judge(self.run)

    def rejudged(self, run: Run) -> Comparison:
        """For the run as the session left it. Verdicts that tests have already been given stand."""
        if run is self.run:
            return self.comparison
        comparison = self._judge(run)
        standing = {key for key, entry in run.tests.items() if entry is self.run.tests.get(key)}
        earlier = {key: result for key, result in self.comparison.tests.items() if key in standing}
        return with_results(comparison, {**comparison.tests, **earlier})

    def _measure(self, sampler: Sampler) -> Comparison:
        choices = self.choices

        def judge(run: Run) -> Comparison:
            return self._judge(self._described(run))

        if choices.save or choices.update_mode or not self.gates:
            return measure_in_full(sampler, judge, choices.processes)
        # A stored baseline tells how much processes differ. Against a ref, the first few must.
        first_look = CONFIRMING_PROCESSES if choices.against else 1
        return measure_until_decided(sampler, judge, choices.processes, first_look=first_look)

    def _judge(self, run: Run) -> Comparison:
        if self._baseline_for is None:
            return check_budgets(run, self.choices.settings)
        if run.device == Device() and not any(entry.processes for entry in run.tests.values()):
            return compare_runs(Run({}, run.backend), run, self.choices.settings)
        baseline = self._baseline_for(run)
        if not run.complete and self._covers(baseline):
            run = replace(run, complete=True)
        return compare_runs(baseline, run, self.choices.settings)

    def _covers(self, baseline: Run) -> bool:
        """`pytest tests/` filters nothing out, if that is where all the baseline's tests are."""
        files = [self.config.rootpath / test_id.partition("::")[0] for test_id in baseline.tests]
        return not self.tally.deselected and not selects_by_name(self.config) and covers(self.config, files)

    def _described(self, run: Run) -> Run:
        shard, count = self.choices.shard or (0, 0)
        complete = not self.tally.deselected and is_unfiltered(self.config)
        return replace(run, complete=complete, shards=frozenset([shard] if count else []), shard_count=count)

    def _sampler(self, progress: Progress, stack: ExitStack) -> Sampler:
        choices, baselines = self.choices, self.choices.baselines
        if choices.gate or choices.update_mode:
            baselines.check()
        if choices.gate:
            self.first_baseline = records_first_baseline(baselines, "pytest --rocprof-update")
            self._baseline_for = None if self.first_baseline else baselines.load
        suite = self._suite(progress)
        self.tally = suite.tally
        if choices.against is None:
            return suite
        cwd = suite.bench.cwd
        tree = stack.enter_context(checked_out(choices.against.name, cwd, cwd if choices.launcher else None))
        against = Against(suite, choices.against, tree)
        self._baseline_for = lambda _: against.baseline()
        return against

    def _suite(self, progress: Progress) -> Suite:
        config, choices, invocation = self.config, self.choices, invocation_of(self.config)
        environment = with_executable(invocation.environment, choices.executable)
        bench = Bench(
            backend=choose_backend(choices.backend, environment, check=not choices.launcher),
            environment=environment,
            cwd=config.invocation_params.dir,
            progress=progress,
            launcher=choices.launcher,
            timeout_s=choices.timeout_s,
            deadline=time.monotonic() + (choices.time_budget_ns or math.inf) / 1e9,
        )
        cache = getattr(config, "cache", None) and config.rootpath / config.getini("cache_dir")
        job = Job(
            cold_cache=choices.cold_cache,
            max_time_ns=choices.max_time_ns,
            arguments=invocation.arguments,
            paths=list(config.args),
            unfiltered=is_unfiltered(config),
            import_path=invocation.import_path,
            root=str(config.rootpath),
            cache=str(cache or ""),
            shard=list(choices.shard or (1, 1)),
        )
        lanes = [restrict(environment, device) for device in choices.devices]
        command = [sys.executable, "-c", BOOTSTRAP]
        return Suite(bench, job, command, lanes, choices.counters, choices.timelines, choices.api_calls)
