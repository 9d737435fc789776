"""Measures the session's marked tests and judges them, before the ordinary run."""

from __future__ import annotations

import math
import os
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from ...analysis.comparison.runs import check_budgets, compare_runs
from ...analysis.comparison.values import Comparison
from ...analysis.verdict.looks import CONFIRMING_PROCESSES
from ...backends import decide
from ...devices import restrict
from ...errors import RocprofError
from ...measuring.against.turns import Against
from ...measuring.against.worktree import checked_out
from ...measuring.collect.tally import Tally
from ...measuring.ipc.job import Job
from ...measuring.launch.bench import Bench, with_executable
from ...measuring.launch.process import interruptible
from ...measuring.launch.progress import Progress
from ...measuring.launch.suite import Suite
from ...measuring.sequential import Sampler, measure, with_results
from ...model.identity import same_kind
from ...model.run import Run, enclosing
from ...store.updating import records_first_baseline
from ..child.runner import BOOTSTRAP
from ..code.suite import deselects_timed_tests
from ..invocation import covers, invocation_of, is_unfiltered, selects_by_name
from .choices import Choices


@dataclass
class Measurement:
    config: pytest.Config
    choices: Choices
    run: Run = field(init=False)
    comparison: Comparison = field(init=False)
    tally: Tally = field(default_factory=Tally)
    #: Why nothing could be measured or compared.
    error: str = ""
    #: Whether `take` has run. A suite with only `gpu_code` tests is never measured.
    taken: bool = False
    #: The error is that no backend is usable.
    no_backend: bool = False
    #: There was no baseline at all, so this session records one.
    first_baseline: bool = False
    #: The baseline is another kind of device's, so an update would not change it.
    other_device: bool = False
    _against: Against | None = None
    #: The test files of each baseline that may be this device's.
    _known: list[set[Path]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.run = Run({}, self.choices.backend, complete=False)
        self.comparison = check_budgets(self.run, self.choices.settings)

    @property
    def gates(self) -> bool:
        return self.choices.against is not None or (self.choices.gate and not self.first_baseline)

    def take(self) -> None:
        self.taken, progress = True, Progress(sys.stdout)
        try:
            with interruptible(), ExitStack() as stack:
                stack.callback(progress.close)
                sampler = self._sampler(progress, stack)
                self.comparison = self._measure(sampler)
                self.run, self.tally = self._described(sampler.run()), sampler.tally
        except (RocprofError, OSError) as error:
            self.error = str(error)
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

    def expects_tests(self) -> bool:
        """Whether it is a fault that no marked test was selected: the user left out none that we know of."""
        if selects_by_name(self.config) or (self.choices.shard and (self.tally.marked or self.error)):
            return False
        return is_unfiltered(self.config) or self.baseline_expects_tests()

    def baseline_expects_tests(self) -> bool:
        """Whether a baseline of times has a test that the session's paths and filters would select."""
        if selects_by_name(self.config):
            return False
        if not self.taken:
            self._described(self.run)
        return any(covers(self.config, [file]) for files in self._known for file in files)

    def _measure(self, sampler: Sampler) -> Comparison:
        choices = self.choices
        return measure(
            sampler,
            lambda run: self._judge(self._described(run)),
            choices.processes,
            in_full=bool(choices.save and not choices.save_partial) or not self.gates,
            # A stored baseline tells how much processes differ. Against a ref, the first few must.
            first_look=CONFIRMING_PROCESSES if choices.against else 1,
        )

    def _judge(self, run: Run) -> Comparison:
        settings = self.choices.settings
        if not self.gates or self.error:
            return check_budgets(run, settings)
        if self._against:
            comparison = compare_runs(self._against.baseline(), run, settings)
            return replace(comparison, sources=(self.config.getoption("rocprof_against"), ""))
        if not any(entry.processes for entry in run.tests.values()):
            # No kernel has shown which device this is, so any baseline may say what should have run.
            tests = {key: each for baseline in self._baselines(run) for key, each in baseline.tests.items()}
            return compare_runs(Run(tests, run.backend, run.device), run, settings)
        baselines, other = self.choices.baselines, settings.allow_other_device
        file, baseline = baselines.find(run, allow_other_device=other), baselines.load(run, allow_other_device=other)
        self.other_device = not same_kind(baseline, run)
        if self.choices.shard and self.tally.marked.isdisjoint(n for key in baseline.tests for n in enclosing(key)):
            # A shard may hold only new tests, but a suite that shares none with the baseline has the wrong one.
            run, settings = replace(run, shards=frozenset(), shard_count=0), replace(settings, one_shard=False)
        source = os.path.relpath(file, self.config.invocation_params.dir)
        return replace(compare_runs(baseline, run, settings), sources=(source, ""))

    def _baselines(self, run: Run) -> list[Run]:
        uses_them = self.choices.gate or self.choices.update_mode
        other = self.choices.gate and self.choices.settings.allow_other_device
        with suppress(RocprofError):  # Gating and recording meet the same fault, and report it.
            return self.choices.baselines.candidates(run, allow_other_device=other) if uses_them else []
        return []

    def _described(self, run: Run) -> Run:
        config, (shard, count) = self.config, self.choices.shard or (0, 0)
        self._known = [
            {config.rootpath / key.partition("::")[0] for key in each.tests} for each in self._baselines(run)
        ]
        # `pytest tests/` filters nothing out, if that is where all the baseline's tests are.
        whole = is_unfiltered(config) or any(covers(config, files) for files in self._known)
        return replace(
            run,
            complete=whole and not selects_by_name(config) and not self.tally.deselected,
            # A module that was skipped whole counts as lost, unless the filter could not have selected its tests.
            ungated={} if deselects_timed_tests(config) else run.ungated,
            shards=frozenset([shard] if count else []),
            shard_count=count,
        )

    def _sampler(self, progress: Progress, stack: ExitStack) -> Sampler:
        choices, baselines = self.choices, self.choices.baselines
        suite = self._suite(progress)
        self.tally = suite.tally
        if choices.gate or choices.update_mode:
            baselines.check()
        if choices.gate:
            self.first_baseline = records_first_baseline(
                baselines, "pytest --rocprof-update", strict=choices.settings.strict
            )
        if choices.against is None:
            return suite
        cwd = suite.bench.cwd
        tree = stack.enter_context(checked_out(choices.against.name, cwd, cwd if choices.launcher else None))
        self._against = Against(
            suite, choices.against, tree, whole_suite=is_unfiltered(self.config) and not choices.shard
        )
        return self._against

    def _suite(self, progress: Progress) -> Suite:
        config, choices, invocation = self.config, self.choices, invocation_of(self.config)
        environment = with_executable(invocation.environment, choices.executable)
        try:
            choice = decide(choices.backend, environment, check=not choices.launcher)
        except RocprofError:
            self.no_backend = True
            raise
        if choice.note:
            progress.say(choice.note)
        bench = Bench(
            backend=choice.backend,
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
            import_path=invocation.import_path,
            root=str(config.rootpath),
            cache=str(cache or ""),
            shard=list(choices.shard or (1, 1)),
        )
        lanes = [restrict(environment, device) for device in choices.devices]
        command = [sys.executable, "-c", BOOTSTRAP]
        return Suite(bench, job, command, lanes, choices.counters, choices.timelines, choices.api_calls)
