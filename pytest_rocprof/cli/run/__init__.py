"""`rocprof-gate run`: measures any program, and gates it like a test."""

from __future__ import annotations

import argparse
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from ...analysis.comparison.runs import check_budgets, compare_runs, unchanged_tests
from ...analysis.comparison.values import Comparison, Settings
from ...errors import MeasureError, RocprofError, UsageError
from ...measuring.against.ref import Ref
from ...measuring.against.turns import Against
from ...measuring.against.worktree import checked_out
from ...measuring.git import stamped
from ...measuring.launch.process import interruptible
from ...measuring.launch.program import Program
from ...measuring.sequential import measure
from ...model.run import Run
from ...reports.terminal import run_table
from ...store import Baselines, save_run
from ...store.updating import FIRST_BASELINE, MODES, record, records_first_baseline
from .. import verdicts
from . import options
from .next_steps import command, in_our_terms, with_next_steps
from .options import add_arguments

__all__ = ["add_arguments", "run"]


def run(args: argparse.Namespace) -> int:
    try:
        return _run(args)
    except RocprofError as error:
        raise type(error)(in_our_terms(str(error))) from None


def _run(args: argparse.Namespace) -> int:
    args.given = options.given(args)
    options.check_combination(args.given)
    settings, ref, baselines = options.settings_of(args), options.ref_of(args), options.baselines_of(args)
    first = False
    if baselines and not args.update:
        first = records_first_baseline(baselines, command(args, "--update", without=["test"]), strict=settings.strict)
    recording = baselines if args.update or first else None
    gating = None if recording else baselines
    program = options.program_of(args, settings)
    if baselines and (gating or args.update_mode == "add"):
        program.baselines = baselines.candidates(program.run())
    comparison = _measure(program, gating or ref, settings, keep_all=bool(args.save or recording))
    measured = stamped(program.run(), Path.cwd())
    if args.save:
        save_run(settings.saved_in(measured), args.save)
    if recording:
        unchanged = partial(unchanged_tests, settings=settings)
        mode = args.update_mode or MODES[0]
        update = record(recording, measured, unchanged, mode=mode, prune=args.prune, only=args.test)
        program.runner.progress.say(in_our_terms(f"{FIRST_BASELINE} {update}" if first else str(update)))
    # Without anything to compare with, only --min-speedup can fail.
    judged = gating or ref or comparison.outcome == "failed"
    table = "" if judged else run_table(measured, verbose=args.verbose)
    return verdicts.present(with_next_steps(comparison, measured, args), measured, args, table)


def _measure(program: Program, other: Baselines | Ref | None, settings: Settings, *, keep_all: bool) -> Comparison:
    against = None

    def judge(measured: Run) -> Comparison:
        if absent := set(program.only) - measured.tests.keys():
            raise UsageError(f"the program has no test {min(absent)!r}. Leave out --test to see the ids.")
        if not measured.tests:
            raise MeasureError(
                "the program skipped all its benchmarks, so nothing was measured. Check that it has a GPU."
            )
        if against:
            return compare_runs(against.baseline(), measured, settings)
        # If every test is an error, nothing has shown which device's baseline is meant.
        if isinstance(other, Baselines) and any(entry.timed for entry in measured.tests.values()):
            return compare_runs(
                other.load(measured, allow_other_device=settings.allow_other_device), measured, settings
            )
        return check_budgets(measured, settings)

    with interruptible(), ExitStack() as stack:
        stack.callback(program.runner.progress.close)
        if isinstance(other, Ref):
            tree = stack.enter_context(checked_out(other.name, Path.cwd(), None))
            against = Against(program, other, tree, whole_suite=True)
        return measure(against or program, judge, keep="all" if keep_all else "nothing")
