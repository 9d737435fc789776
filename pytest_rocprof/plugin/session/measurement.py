"""Measures the session's marked tests and judges them, before the ordinary run."""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from ...analysis.comparison.runs import check_budgets, compare_runs
from ...analysis.comparison.values import Comparison
from ...backends import decide
from ...devices import restrict
from ...errors import InputError, MismatchError, RocprofError
from ...measuring.against.turns import Against
from ...measuring.against.worktree import checked_out
from ...measuring.collect.run_builder import RunBuilder
from ...measuring.ipc.job import Job
from ...measuring.launch.process import interruptible
from ...measuring.launch.progress import Progress
from ...measuring.launch.runner import ProcessRunner, with_executable
from ...measuring.launch.suite import Suite
from ...measuring.sequential import Keep, Sampler, measure, with_results
from ...model.identity import same_kind
from ...model.run import Run, enclosing
from ...store.updating import records_first_baseline
from ..child.runner import BOOTSTRAP
from ..code.suite import deselects_timed_tests
from ..commands import with_commands
from ..invocation import covers, invocation_of, is_unfiltered, selects_by_name
from .choices import Choices

_RECORD = "pytest --rocprof-update"


@dataclass
class Measurement:
    config: pytest.Config
    choices: Choices
    run: Run = field(init=False)
    comparison: Comparison = field(init=False)
    builder: RunBuilder = field(default_factory=RunBuilder)
    #: Why nothing could be measured or compared.
    error: str = ""
    #: Whether `take` has run. A suite with only `gpu_code` tests is never measured.
    taken: bool = False
    #: The error is that no backend is usable.
    no_backend: bool = False
    #: There was no baseline at all, so this session records one.
    first_baseline: bool = False
    #: Why there is nothing to gate against. The run is still measured in full and saved, so that it can be accepted.
    no_baseline: str = ""
    #: The baseline is another kind of device's, so an update would not change it.
    _other_device: bool = False
    _against: Against | None = None
    #: The test files of each baseline that may be this device's.
    _known: list[set[Path]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.run = Run({}, self.choices.backend, complete=False)
        self.comparison = check_budgets(self.run, self.choices.settings)

    @property
    def gates(self) -> bool:
        return self.choices.against is not None or (self.choices.gate and not (self.first_baseline or self.no_baseline))

    def take(self) -> None:
        self.taken, progress = True, Progress(sys.stdout)
        try:
            with interruptible(), ExitStack() as stack:
                stack.callback(progress.close)
                sampler = self._sampler(progress, stack)
                self.comparison = self._measure(sampler)
                self.run = self._described(sampler.run())
        except (RocprofError, OSError) as error:
            self.error = str(error)
            self.run = self._described(Run({}, self.choices.backend))
            self.comparison = self._judge(self.run)

    def rejudged(self, run: Run) -> Comparison:
        """Judge the run as the ordinary run left it. The verdicts that tests were already given do not change."""
        if run is self.run:
            return self.comparison
        comparison = self._judge(run)
        standing = {key for key, entry in run.tests.items() if entry is self.run.tests.get(key)}
        earlier = {key: result for key, result in self.comparison.tests.items() if key in standing}
        # Some errors, such as a spent time budget, came from measuring and not from judging.
        judged = self._judge(self.run).errors if self.comparison.errors else ()
        errors = (*comparison.errors, *(error for error in self.comparison.errors if error not in judged))
        return replace(with_results(comparison, {**comparison.tests, **earlier}.values()), errors=errors)

    def with_commands(self, comparison: Comparison) -> Comparison:
        gates = self.gates and self.choices.against is None
        accepts = gates and not self._other_device
        return with_commands(comparison, self.builder.owners(), self.config, gates=gates, accepts=accepts)

    def has_lost(self, skipped_modules: Collection[str]) -> bool:
        """Whether one of these modules or folders has tests in the baseline, which the filter might have selected."""
        return not self._held().isdisjoint((*skipped_modules, *self.run.ungated))

    def dropped(self, uncollected: Collection[str]) -> dict[str, str]:
        """Those of `uncollected` that have tests in the baseline, and that the user did not leave out."""
        config = self.config
        nodes = () if config.option.ignore or config.option.ignore_glob else self._held().intersection(uncollected)
        wanted = (node for node in sorted(nodes) if covers(config, [config.rootpath / node.partition("::")[0]]))
        return dict.fromkeys(wanted, "left out by a conftest or a plugin")

    def _held(self) -> set[str]:
        """The ids of the baseline's tests and of all that encloses them, unless -m asks for no timed test."""
        if deselects_timed_tests(self.config):
            return set()
        baselines = [self._against.baseline()] if self._against and not self.error else self._baselines(self.run)
        return {node for baseline in baselines for test_id in baseline.tests for node in enclosing(test_id)}

    def expects_tests(self) -> bool:
        """Whether selecting no marked test is an error, because no filter or shard explains it."""
        if selects_by_name(self.config) or (self.choices.shard and (self.builder.marked or self.error)):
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
        keep: Keep = "changes" if choices.save_partial else "all" if choices.save else "nothing"
        if choices.update_mode or self.first_baseline or (choices.save and not self.gates):
            keep = "all"
        try:
            return measure(sampler, lambda run: self._judge(self._described(run)), keep=keep)
        except MismatchError as error:
            if not (choices.gate and choices.save and self.gates):
                raise
            # The first process showed a kind of device that has no baseline.
            self.no_baseline = str(error)
            return self._measure(sampler)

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
        self._other_device = not same_kind(baseline, run)
        if self.choices.shard and self.builder.marked.isdisjoint(n for key in baseline.tests for n in enclosing(key)):
            # A shard may hold only new tests, but a suite that shares none with the baseline has the wrong one.
            run, settings = replace(run, shards=frozenset(), shard_count=0), replace(settings, one_shard=False)
        source = os.path.relpath(file, self.config.invocation_params.dir)
        return replace(compare_runs(baseline, run, settings), sources=(source, ""))

    def _baselines(self, run: Run) -> list[Run]:
        uses_them = self.choices.gate or self.choices.update_mode
        other = self.choices.gate and self.choices.settings.allow_other_device
        with suppress(RocprofError):  # Gating and recording hit the same error, and report it.
            return self.choices.baselines.candidates(run, allow_other_device=other) if uses_them else []
        return []

    def _described(self, run: Run) -> Run:
        """Add which part of the suite the run covers."""
        config, (shard, count) = self.config, self.choices.shard or (0, 0)
        self._known = [
            {config.rootpath / key.partition("::")[0] for key in each.tests} for each in self._baselines(run)
        ]
        # `pytest tests/` filters nothing out, if that is where all the baseline's tests are.
        whole = is_unfiltered(config) or any(covers(config, files) for files in self._known)
        return replace(
            run,
            complete=whole and not selects_by_name(config) and not self.builder.deselected,
            # A module that was skipped whole counts as lost, unless the filter could not have selected its tests.
            ungated={} if deselects_timed_tests(config) else run.ungated,
            shards=frozenset([shard] if count else []),
            shard_count=count,
        )

    def _sampler(self, progress: Progress, stack: ExitStack) -> Sampler:
        choices, baselines = self.choices, self.choices.baselines
        suite = self._suite(progress)
        self.builder = suite.builder
        if choices.gate or choices.update_mode:
            baselines.check()
        try:
            strict = choices.settings.strict
            self.first_baseline = choices.gate and records_first_baseline(baselines, _RECORD, strict=strict)
        except InputError as error:
            if not choices.save:
                raise
            self.no_baseline = str(error)
        if choices.against is None:
            return suite
        cwd = suite.runner.cwd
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
        runner = ProcessRunner(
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
            threshold=choices.settings.threshold,
            arguments=invocation.arguments,
            paths=list(config.args),
            import_path=invocation.import_path,
            root=str(config.rootpath),
            cache=str(cache or ""),
            shard=list(choices.shard or (1, 1)),
        )
        lanes = [restrict(environment, device) for device in choices.devices]
        command = [sys.executable, "-c", BOOTSTRAP]
        return Suite(
            runner,
            job,
            command,
            lanes,
            choices.counters,
            choices.timelines,
            choices.api_calls,
            baselines=self._precedents(),
        )

    def _precedents(self) -> list[Run]:
        """The baselines whose pacing to repeat. A run that is only saved may be compared with them later."""
        if self.choices.against or self.choices.update_mode in ("changed", "replace"):
            return []
        with suppress(RocprofError):  # A gate reports a damaged baseline itself, and other sessions do not need it.
            return self.choices.baselines.candidates(Run({}))
        return []
