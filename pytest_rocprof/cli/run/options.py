"""The options of `rocprof-gate run`, checked and parsed."""

from __future__ import annotations

import argparse
import math
import os
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

from ...analysis.comparison.values import Settings
from ...backends import AUTO, decide
from ...errors import UsageError
from ...measuring.against.ref import Ref, parse_ref
from ...measuring.ipc.job import Job
from ...measuring.ipc.spec import Spec
from ...measuring.launch.counter_passes import parse_counters
from ...measuring.launch.program import Program
from ...measuring.launch.progress import Progress
from ...measuring.launch.runner import DEFAULT_TIMEOUT_S, ProcessRunner, with_executable
from ...measuring.launch.self_timed import SelfTimedProgram
from ...model.criteria import Criteria, parse_counter_limit
from ...model.rounds import KernelFilter
from ...model.run import HOST
from ...model.units import parse_count, parse_time_limit_ns
from ...store import Baselines, check_run_path
from ...store.updating import MODES
from .. import verdicts
from ..traces.columns import add_columns, columns_of

#: Each of these options does nothing without another.
_NEEDS = {
    "update": "baseline",
    **dict.fromkeys(("update-mode", "prune"), "update"),
    **dict.fromkeys(("against-build", "against-env", "against-python"), "against"),
    "min-speedup": "reference",
}
_SELF_TIMED = ("google-benchmark", "key-column", "time-column", "time-unit")
_PROFILED = ("backend", "executable", "max-time", "warmup", "kernels", "exclude", "counters", "counter-limit")
_CLASHES = (
    *product(["against"], ["update", "baseline"]),
    *product(_SELF_TIMED[:1], _SELF_TIMED[1:]),
    *product(_SELF_TIMED, [*_PROFILED, "cold-cache", "gate"]),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="the program and its arguments")
    repeated = "; may be repeated"

    add = parser.add_argument_group("what to compare with").add_argument
    add("--baseline", type=Path, metavar="PATH", help="gate against this program's own .json file or folder")
    add("--update", action="store_true", help="record the baseline, in place of gating")
    add("--update-mode", choices=MODES, help="rewrite what changed, add processes, or replace all")
    add("--prune", action="store_true", help="with --update, remove the tests that the program no longer has")
    add("--against", metavar="REF", help="gate against a git ref, measured in turns with the working tree")
    add("--against-build", default="", metavar="COMMAND", help="a shell command that builds the ref in its own tree")
    add("--against-env", action="append", default=[], metavar="NAME=VALUE", help="a variable for the ref" + repeated)
    add("--against-python", default="", metavar="PATH", help="an interpreter in which the ref is installed")
    add("--reference", default="", metavar="PART", help="tests with this part in their ids are the others' references")
    add("--min-speedup", metavar="FACTOR", help="fail a test that is not this many times as fast as its reference")

    add = parser.add_argument_group("how to measure").add_argument
    add("--test", action="append", default=[], metavar="ID", help="only the test with exactly this id" + repeated)
    add("--save", type=Path, metavar="FILE", help="write the measured run, with all its processes")
    add("--backend", default=AUTO, metavar="NAME", help="auto (default), rocprofv3, torch, cupti, opencl or host")
    add("--executable", default="", metavar="PATH", help="the rocprofv3 to use")
    add("--processes", metavar="N", help="a fixed number of runs (default: as many as each test needs)")
    add("--max-processes", metavar="N", help=f"the most runs for a test in doubt (default {Settings.max_processes})")
    add("--timeout", default=f"{DEFAULT_TIMEOUT_S:g}s", metavar="TIME", help="the limit of each run (%(default)s)")
    add("--max-time", metavar="TIME", help="the longest that one do_bench call is repeated (default 0.5s)")
    add("--warmup", metavar="N", help="how many first rounds of each test to leave out")
    add("--kernels", action="append", default=[], metavar="GLOB", help="only these kernels" + repeated)
    add("--exclude", action="append", default=[], metavar="GLOB", help="not these kernels" + repeated)
    add("--counters", default="", metavar="NAMES|FILE", help="hardware counters or presets, or a pmc: file")
    add("--counter-limit", action="append", default=[], metavar="NAME=+5%", help="gate a counter" + repeated)
    add("--cold-cache", action="store_true", help="empty the caches before each round of a region or of do_bench")

    add = parser.add_argument_group("a program that times itself, in place of a profiler").add_argument
    add("--google-benchmark", action="store_true", help="the program is built with Google Benchmark")
    add("--timings", metavar="FILE", help="the file to which it writes its timings (default for a table: its output)")
    add_columns(parser)
    verdicts.add_verdict_options(parser)


def given(args: argparse.Namespace) -> dict[str, object]:
    """The options that differ from their defaults, by name."""
    parser = argparse.ArgumentParser()
    add_arguments(parser)
    defaults = vars(parser.parse_args(["COMMAND"]))
    values = {name: getattr(args, name) for name in defaults if name != "command"}
    return {name.replace("_", "-"): value for name, value in values.items() if value != defaults[name]}


def check_combination(names: Collection[str]) -> None:
    for name, needed in _NEEDS.items():
        if name in names and needed not in names:
            raise UsageError(f"--{name} needs --{needed}. Add that, or leave --{name} out.")
    if "timings" in names and not any(name in names for name in _SELF_TIMED):
        raise UsageError("--timings needs --google-benchmark, or --key-column and --time-column, to say what it holds.")
    for first, second in _CLASHES:
        if first in names and second in names:
            raise UsageError(f"--{first} and --{second} do not go together. Leave one out.")


def settings_of(args: argparse.Namespace) -> Settings:
    # One process cannot confirm a regression, so with a limit of one the gate could never fail.
    most = Settings.max_processes if args.max_processes is None else args.max_processes
    return replace(
        verdicts.settings_of(args),
        processes=None if args.processes is None else parse_count(args.processes, "--processes"),
        max_processes=parse_count(most, "--max-processes", least=2),
    )


def ref_of(args: argparse.Namespace) -> Ref | None:
    if args.against is None:
        return None
    if args.against_python and not Path(args.command[0]).name.startswith("python"):
        raise UsageError(f"--against-python replaces the interpreter, but the command starts with {args.command[0]}.")
    return parse_ref(args.against, args.against_build, args.against_env, args.against_python, "--against")


def baselines_of(args: argparse.Namespace) -> Baselines | None:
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


def program_of(args: argparse.Namespace, settings: Settings) -> Program:
    limits = [text.partition("=") for text in args.counter_limit]
    spec = Spec(
        criteria=Criteria(
            counter_limits={name: parse_counter_limit(v, f"the limit of {name}") for name, _, v in limits},
            min_speedup=None if args.min_speedup is None else _factor(args.min_speedup),
        ),
        keep=KernelFilter(tuple(args.kernels), tuple(args.exclude)),
        warmup=None if args.warmup is None else parse_count(args.warmup, "--warmup", least=0),
        cold_cache=args.cold_cache,
    )
    max_time_ns = None if args.max_time is None else parse_time_limit_ns(args.max_time, "--max-time")
    job = Job(
        ranges=True,
        cold_cache=args.cold_cache,
        max_time_ns=max_time_ns,
        warmup=spec.warmup,
        threshold=settings.threshold,
    )
    counters = parse_counters(args.counters, Path.cwd())
    timeout_s = parse_time_limit_ns(args.timeout, "--timeout") / 1e9
    environment, progress = with_executable(os.environ, args.executable), Progress(sys.stderr)
    columns = columns_of(args)
    self_timed = bool(columns or args.google_benchmark)
    backend, note = decide(HOST if self_timed else args.backend, environment, command=args.command)
    if note:
        progress.say(note)
    runner = ProcessRunner(backend, environment, Path.cwd(), progress, timeout_s=timeout_s)
    # A test that is to be pruned no longer exists, and the other tests must show which device's baseline holds it.
    only = frozenset(() if args.prune else args.test)
    if self_timed:
        return SelfTimedProgram(runner, job, args.command, spec, (), only, args.reference, columns, args.timings)
    return Program(runner, job, args.command, spec, counters, only, args.reference)


def _factor(text: str) -> float:
    with suppress(ValueError):
        if 0 < (factor := float(text.strip().removesuffix("x"))) < math.inf:
            return factor
    raise UsageError(f"--min-speedup must be a factor above zero, as in 1.1, not {text!r}.")
