"""Measures a git ref and the working tree in turns, so that whatever the machine does meets both alike."""

from __future__ import annotations

import os
import random
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...backends.protocol import Launch
from ...errors import MeasureError
from ...model.matching import match_entries
from ...model.run import Run, enclosing
from ..collect.tally import Outcome, Tally
from ..launch.process import run_watched
from ..launch.suite import Suite
from .own_code import check_own_code, import_roots
from .worktree import Worktree

#: Caches that hold compiled kernels. Some are keyed by name alone, so each side needs its own.
_JIT_FOLDERS = (
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "CUPY_CACHE_DIR",
    "NUMBA_CACHE_DIR",
    "POCL_CACHE_DIR",
)
_SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH", "PATH")
_BUILD_LINES_SHOWN = 30
_BUILD_IT = "If the ref must be built first, pass --rocprof-against-build."


@dataclass(frozen=True)
class Ref:
    name: str
    #: A shell command, run at the top of the ref's tree.
    build: str = ""
    #: `{ref}` in a value stands for the top of the ref's tree.
    environment: Mapping[str, str] = field(default_factory=dict)
    #: An interpreter in which the ref is already installed.
    python: str = ""


class Against:
    def __init__(self, current: Suite, ref: Ref, tree: Worktree, *, whole_suite: bool) -> None:
        """With `whole_suite`, the ref also measures tests that the working tree lacks, so that they are `missing`."""
        self._current, self._ref, self._tree, self._whole_suite = current, ref, tree, whole_suite
        current.job = replace(current.job, list_code=True)
        self._other: Suite | None = None
        self._orders: list[bool] = []
        if ref.build:
            self._build()

    @property
    def tally(self) -> Tally:
        return self._current.tally

    def sample(self, tests: Collection[str] | None, step: str) -> None:
        ours, theirs = f"working tree, {step}", f"{self._ref.name}, {step}"
        if self._other is None:
            # The working tree goes first once, as its imports and its selection say how to run the ref.
            self._current.sample(tests, ours)
            self._other = self._ref_suite()
            self._sample_ref_first(self._other, theirs)
            return
        turns = [(self._current, tests, ours), (self._other, self._ref_ids(self._other, tests), theirs)]
        self._orders = self._orders or random.SystemRandom().sample([True, False], 2)
        for suite, wanted, text in reversed(turns) if self._orders.pop() else turns:
            suite.sample(wanted, text)

    def run(self) -> Run:
        if self._other is not None:
            self._note_ref_failures(self._other)
        return self._current.run()

    def baseline(self) -> Run:
        assert self._other is not None
        run = self._other.run()
        return replace(run, tests={test_id: entry for test_id, entry in run.tests.items() if entry.processes})

    def out_of_time(self) -> bool:
        return self._current.out_of_time()

    def _sample_ref_first(self, other: Suite, step: str) -> None:
        if not self.tally.regions:
            return
        # Whole functions, since an insertion may have shifted the ids of their parameters.
        functions = {test_id.partition("[")[0] for test_id in self.tally.regions}
        try:
            other.sample(None if self._whole_suite else functions, step)
        except MeasureError as error:
            raise MeasureError(f"cannot measure {self._ref.name}. {_BUILD_IT}\n{error}") from None
        check_own_code(self._current.logs, other.logs, self._tree)

    def _note_ref_failures(self, other: Suite) -> None:
        """A test that the ref has, but could not measure, is not new: it was not compared."""
        name, lost_modules = self._ref.name, {key: why for log in other.logs for key, why in log.skipped.items()}
        for test_id in list(self.tally.regions):
            failure = other.tally.failures.get(test_id, Outcome())
            if module := next((key for key in enclosing(test_id) if key in lost_modules), None):
                error = f"at {name}, {module} could not be imported: {lost_modules[module]}\n{_BUILD_IT}"
                self.tally.fail(test_id, Outcome(error=error))
            elif failure.skipped:
                self.tally.warn([test_id], f"It was skipped at {name}, so there is nothing to compare it with.")
            elif failure.error:
                self.tally.fail(test_id, Outcome(error=f"at {name}, {failure.error}"))

    def _ref_ids(self, other: Suite, tests: Collection[str] | None) -> set[str]:
        ours, theirs = self.tally.owners(), other.tally.owners()
        matched = match_entries(other.run(), self._current.run())
        return {theirs[old] for new, old in matched.items() if tests is None or ours[new] in tests}

    def _ref_suite(self) -> Suite:
        current, tree = self._current, self._tree
        cwd = Path(tree.mapped(str(current.bench.cwd)))
        cwd.mkdir(parents=True, exist_ok=True)
        roots = [] if self._ref.python else [tree.mapped(root) for root in import_roots(current.logs, tree)]
        path = current.job.import_path
        if self._ref.python:  # It has its own packages, and the ref among them.
            path = [entry for entry in path[:1] if Path(entry) == current.bench.cwd]
        job = replace(
            current.job,
            arguments=["--continue-on-collection-errors", *self._arguments(current.job.arguments, cwd)],
            shard=[1, 1],
            import_path=[*roots, *map(tree.mapped, path)],
            root="",
        )
        return Suite(
            replace(current.bench, cwd=cwd, environment=self._environment(current.bench.environment, roots)),
            job,
            [self._ref.python or current.command[0], *current.command[1:]],
            [self._environment(lane, roots) for lane in current.lanes],
            current.counters,
        )

    def _arguments(self, arguments: Sequence[str], cwd: Path) -> list[str]:
        """With paths in the ref's tree. A test or a file that it lacks must not stop it, as these are simply new."""
        mapped = []
        for argument in arguments:
            option, equals, value = argument.partition("=") if argument.startswith("-") else ("", "", argument)
            if argument in self._current.job.paths:
                path = cwd / self._tree.mapped(value.partition("::")[0])
                value = str(next(place for place in (path, *path.parents) if place.exists()))
            mapped.append(option + equals + self._tree.mapped(value))
        return mapped

    def _environment(self, base: Mapping[str, str], roots: Sequence[str] = ()) -> dict[str, str]:
        tree = self._tree
        environment = {**base, **{name: str(tree.scratch / name.lower()) for name in _JIT_FOLDERS}}
        for name in _SEARCH_PATHS:
            entries = [tree.mapped(entry) for entry in base[name].split(os.pathsep)] if base.get(name) else []
            if entries := [*roots, *entries] if name == "PYTHONPATH" else entries:
                environment[name] = os.pathsep.join(entries)
        return environment | {
            name: text.replace("{ref}", str(tree.ref)) for name, text in self._ref.environment.items()
        }

    def _build(self) -> None:
        bench, output = self._current.bench, self._tree.scratch / "build.txt"
        bench.progress.step(f"building {self._ref.name}")

        def watch() -> str:
            bench.progress.detail(self._ref.build)
            return "ran past --rocprof-time-budget" if bench.seconds_left < 0 else ""

        launch = Launch(["sh", "-c", self._ref.build], self._environment(bench.environment))
        if ending := run_watched(launch, self._tree.ref, output, watch):
            lines = output.read_text(errors="replace").splitlines()[-_BUILD_LINES_SHOWN:]
            raise MeasureError(
                f"the build of {self._ref.name} {ending}. Mend {shlex.quote(self._ref.build)}, which runs at the top "
                "of a fresh checkout." + "".join(f"\n  | {line}" for line in lines)
            )
