"""`rocprof-gate compare`."""

from __future__ import annotations

import argparse
import shlex
from dataclasses import replace
from pathlib import Path

from ..analysis.comparison.runs import compare_runs
from ..errors import UsageError
from ..model.identity import same_kind
from ..model.merge import merge
from ..store import find_runs
from . import run_inputs, verdicts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] BASELINE CURRENT...\n       %(prog)s [options] BASELINE... --vs CURRENT..."
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a stored run, a trace, or a folder of either"
    )
    parser.add_argument("--vs", nargs="+", type=Path, metavar="CURRENT", help="all paths before this are the baseline")
    run_inputs.add_by_range(parser)
    verdicts.add_verdict_options(parser)


def run(args: argparse.Namespace) -> int:
    settings = verdicts.settings_of(args)
    before, after = (args.paths, args.vs) if args.vs else (args.paths[:1], args.paths[1:])
    if not after:
        raise UsageError("compare needs two sides, as in: rocprof-gate compare BASELINE CURRENT")
    named = before
    # Like pytest, take a folder's own baselines, and not what is kept in folders below them.
    before = [file for path in named for file in [f for f in find_runs(path) if f.parent == path] or [path]]
    old, new = ({file.resolve() for file in run_inputs.stored_files(side)} for side in (before, after))
    if old != new and (both := old & new):
        raise UsageError(f"{min(both)} is on both sides, which would hide a change. Keep each side in its own folder.")
    current = run_inputs.read_merged(after, by_range=args.by_range)
    baselines = run_inputs.read_runs(before, by_range=args.by_range)
    # A folder of baselines holds one for each kind of device.
    chosen = [each for each in baselines if same_kind(each, current)] or baselines[:1]
    comparison = compare_runs(merge(chosen), current, settings)
    if len(chosen) > len(named):
        comparison = replace(comparison, notes=(*comparison.notes, f"The baseline pools {len(chosen)} stored runs."))
    if old and new and len(named) == 1:
        accept = shlex.join(["rocprof-gate", "accept", *map(str, after), f"--baseline={named[0]}"])
        comparison = verdicts.with_commands(comparison, {"accept": accept})
    return verdicts.present(comparison, current, args)
