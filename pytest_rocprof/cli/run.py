"""`rocprof-gate run`."""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..analysis.comparison.runs import check_budgets, compare_runs, unchanged_tests
from ..analysis.comparison.values import Comparison
from ..backends import AUTO, choose_backend
from ..errors import UsageError
from ..measuring.git import stamped
from ..measuring.ipc.job import Job
from ..measuring.ipc.spec import Spec
from ..measuring.launch.bench import DEFAULT_TIMEOUT_S, Bench, with_executable
from ..measuring.launch.counter_passes import parse_counters
from ..measuring.launch.process import interruptible
from ..measuring.launch.program import Program
from ..measuring.launch.progress import Progress
from ..measuring.sequential import DEFAULT_PROCESSES, measure
from ..model.criteria import Criteria, parse_counter_limit
from ..model.rounds import KernelFilter
from ..model.run import Run
from ..model.units import parse_count, parse_time_limit_ns
from ..reports.terminal import run_table
from ..store import Baselines, check_run_path, write_run
from ..store.updating import FIRST_BASELINE, MODES, record, records_first_baseline
from . import verdicts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    parser.usage = "%(prog)s [options] -- COMMAND..."
    add("command", nargs="+", metavar="COMMAND", help="the program and its arguments")
    add("--baseline", type=Path, metavar="PATH", help="gate against this program's own .json file or folder")
    add("--update", action="store_true", help="record the baseline, in place of gating")
    add("--update-mode", choices=MODES, help="rewrite what changed, add processes, or replace all")
    add("--prune", action="store_true", help="with --update, remove the tests that the program no longer has")
    add("--save", type=Path, metavar="FILE", help="write the measured run, with all its processes")
    add("--backend", default=AUTO, metavar="NAME", help="auto (default), rocprofv3, torch, cupti, opencl or host")
    add("--executable", default="", metavar="PATH", help="the rocprofv3 to use")
    add("--processes", default=DEFAULT_PROCESSES, metavar="N", help="how often to run it (%(default)s)")
    add("--timeout", default=f"{DEFAULT_TIMEOUT_S:g}s", metavar="TIME", help="the limit of each run (%(default)s)")
    add("--warmup", metavar="N", help="how many first entries of each region or range to leave out")
    add("--kernels", action="append", default=[], metavar="GLOB", help="only these kernels; may be repeated")
    add("--exclude", action="append", default=[], metavar="GLOB", help="not these kernels; may be repeated")
    add("--counters", default="", metavar="NAMES|FILE", help="hardware counters or presets, or a pmc: file")
    add("--counter-limit", action="append", default=[], metavar="NAME=+5%", help="gate a counter; may be repeated")
    add("--cold-cache", action="store_true", help="empty the device's caches before each entry of a region")
    verdicts.add_verdict_options(parser)


def run(args: argparse.Namespace) -> int:
    settings = replace(verdicts.settings_of(args), min_processes=2)
    processes = parse_count(args.processes, "--processes")
    baselines = _baselines(args)
    first = baselines is not None and not args.update and records_first_baseline(baselines, _command(args, "--update"))
    gates = baselines is not None and not args.update and not first
    program = _program(args)

    def judge(measured: Run) -> Comparison:
        if baselines and gates:
            return compare_runs(baselines.load(measured), measured, settings)
        return check_budgets(measured, settings)

    with interruptible():
        comparison = measure(program, judge, processes, in_full=bool(args.save) or not gates)
    measured, say = stamped(program.run(), Path.cwd()), program.bench.progress.say
    if args.save:
        write_run(measured, args.save)
    if baselines and not gates:
        update = record(
            baselines,
            measured,
            partial(unchanged_tests, settings=settings),
            mode=args.update_mode or MODES[0],
            prune=args.prune,
        )
        say(f"{FIRST_BASELINE} {update}" if first else str(update))
    if gates:
        comparison = verdicts.with_commands(
            comparison, {"reproduce": _command(args), "accept": _command(args, "--update")}
        )
    return verdicts.present(comparison, measured, args, "" if gates else run_table(measured, verbose=args.verbose))


def _baselines(args: argparse.Namespace) -> Baselines | None:
    if args.update and not args.baseline:
        raise UsageError("--update needs --baseline=PATH: each program has a file or folder of its own.")
    if (args.prune or args.update_mode) and not args.update:
        raise UsageError("--prune and --update-mode do nothing without --update. Add that, or leave them out.")
    if args.save in args.report:
        raise UsageError(f"{args.save} cannot be both the saved run and a report. Give each its own name.")
    if args.save:
        check_run_path(args.save)
    if not args.baseline:
        return None
    baselines = Baselines(args.baseline)
    baselines.keep_clear_of(filter(None, (args.save, *args.report)))
    baselines.check()
    return baselines


def _program(args: argparse.Namespace) -> Program:
    limits = [text.partition("=") for text in args.counter_limit]
    spec = Spec(
        criteria=Criteria(
            counter_limits={name: parse_counter_limit(v, f"the limit of {name}") for name, _, v in limits}
        ),
        keep=KernelFilter(tuple(args.kernels), tuple(args.exclude)),
        warmup=None if args.warmup is None else parse_count(args.warmup, "--warmup", least=0),
        cold_cache=args.cold_cache,
    )
    counters = parse_counters(args.counters, Path.cwd())
    timeout_s = parse_time_limit_ns(args.timeout, "--timeout") / 1e9
    environment = with_executable(os.environ, args.executable)
    backend = choose_backend(args.backend, environment)
    bench = Bench(backend, environment, Path.cwd(), Progress(sys.stderr), timeout_s=timeout_s)
    return Program(bench, Job(ranges=True, cold_cache=args.cold_cache), args.command, spec, counters)


def _command(args: argparse.Namespace, *more: str) -> str:
    return shlex.join(["rocprof-gate", "run", *more, *args.arguments[1:]])
