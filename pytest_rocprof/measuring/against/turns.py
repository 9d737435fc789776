"""Measures a git ref and the working tree in turns, so that a change in the machine affects both sides alike."""

from __future__ import annotations

import random
from collections.abc import Collection
from dataclasses import replace

from ...errors import MeasureError
from ...model.identity import match_entries
from ...model.run import Run, enclosing
from ..collect.entries import Outcome
from ..collect.run_builder import RunBuilder
from ..launch.program import Program
from ..launch.suite import Suite
from .own_code import Loaded, shared_code
from .ref import Ref, build, program_at, suite_at
from .worktree import Worktree

Side = Suite | Program


class Against:
    """A `Sampler` whose every sample is a pair of processes, one for each side."""

    def __init__(self, current: Side, ref: Ref, tree: Worktree, *, whole_suite: bool) -> None:
        """With `whole_suite`, the ref also measures tests that the working tree lacks, so that they are `missing`."""
        self._current, self._ref, self._tree, self._whole_suite = current, ref, tree, whole_suite
        current.job = replace(current.job, list_code=True)
        self._other: Side | None = None
        #: Whether the ref goes first, for the coming pairs. Each two pairs have both orders.
        self._orders: list[bool] = []
        self._build_it = "" if ref.build else f" If the ref must be built first, pass {ref.option}-build."
        if ref.build:
            build(ref, tree, current.runner)

    @property
    def builder(self) -> RunBuilder:
        return self._current.builder

    def sample(self, tests: Collection[str] | None, step: str) -> None:
        ours, theirs = f"working tree, {step}", f"{self._ref.name}, {step}"
        if self._other is None:
            # The working tree goes first once, as its imports and its selection say how to run the ref.
            current, ref, tree = self._current, self._ref, self._tree
            current.sample(tests, ours)
            self._other = suite_at(ref, tree, current) if isinstance(current, Suite) else program_at(ref, tree, current)
            self._other.start_from(current)
            self._sample_ref_first(self._other, theirs)
            current.follow(self.baseline())
            return
        turns = [(self._current, tests, ours), (self._other, self._ref_ids(self._other, tests), theirs)]
        self._orders = self._orders or random.SystemRandom().sample([True, False], 2)
        for side, wanted, text in reversed(turns) if self._orders.pop() else turns:
            side.sample(wanted, text)

    def run(self) -> Run:
        if self._other is not None:
            self._note_ref_failures(self._other)
        return self._current.run()

    def baseline(self) -> Run:
        assert self._other is not None
        run = self._other.run()
        timed = {test_id: entry for test_id, entry in run.tests.items() if entry.processes}
        return replace(run, tests=timed, commit=self._tree.commit)

    def out_of_time(self) -> bool:
        return self._current.out_of_time()

    def _sample_ref_first(self, other: Side, step: str) -> None:
        if not self.builder.regions:
            return
        # Whole functions, since an insertion may have shifted the ids of their parameters.
        functions = {test_id.partition("[")[0] for test_id in self.builder.regions}
        try:
            other.sample(None if self._whole_suite else functions, step)
        except MeasureError as error:
            raise MeasureError(f"cannot measure {self._ref.name}.{self._build_it}\n{error}") from None
        if problem := shared_code(_loaded(self._current), _loaded(other), self._tree):
            option = self._ref.option
            raise MeasureError(
                f"{problem} Build the ref in its own tree with {option}-build, point it at its own build or JIT folder "
                f"with {option}-env, or install it in another environment and name that with {option}-python."
            )

    def _note_ref_failures(self, other: Side) -> None:
        """A test that the ref has, but could not measure, is an error. It must not pass as `new`."""
        name, logs = self._ref.name, other.logs if isinstance(other, Suite) else []
        lost_modules = {key: why for log in logs for key, why in log.skipped.items()}
        for test_id in list(self.builder.regions):
            failure = other.builder.failures.get(test_id, Outcome())
            if module := next((key for key in enclosing(test_id) if key in lost_modules), None):
                error = f"at {name}, {module} could not be imported: {lost_modules[module]}\n{self._build_it.strip()}"
                self.builder.fail(test_id, Outcome(error=error.rstrip()))
            elif failure.skipped:
                self.builder.warn([test_id], f"It was skipped at {name}, so there is nothing to compare it with.")
            elif failure.error:
                self.builder.fail(test_id, Outcome(error=f"at {name}, {failure.error}"))

    def _ref_ids(self, other: Side, tests: Collection[str] | None) -> set[str]:
        owners = self.builder.owners()
        matched = match_entries(other.run(), self._current.run())
        return {old for new, old in matched.items() if tests is None or new in tests or owners[new] in tests}


def _loaded(side: Side) -> Loaded:
    if isinstance(side, Suite):
        return side.logs
    return [side.code] if side.code else []
