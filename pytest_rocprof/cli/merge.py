"""`rocprof-gate merge`."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from .. import store
from ..analysis.comparison.coverage import absent_shards
from ..errors import InputError
from ..model.units import plural
from ..reports.text import log_safe
from ..reports.traces import tables
from . import EXIT_OK, run_inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a stored run, a trace, or a folder of either"
    )
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="FILE", help="the .json file to write")
    run_inputs.add_by_range(parser)
    parser.add_argument("--format", choices=tables.FORMATS, default="table", help="how to say what was written (table)")


def run(args: argparse.Namespace) -> int:
    store.check_run_path(args.output)
    # An earlier result in a folder of inputs would count every process twice.
    named = {path.resolve() for path in args.paths}
    earlier = args.output.resolve()
    paths = [
        file
        for path in args.paths
        for file in store.find_runs(path) or [path]
        if file.resolve() != earlier or earlier in named
    ]
    merged = run_inputs.read_merged(paths or args.paths, by_range=args.by_range)
    if problem := absent_shards(merged):
        raise InputError(problem)
    store.write_run(merged, args.output)
    rows = [
        {"test": key, "processes": len(entry.processes), "error": entry.error} for key, entry in merged.tests.items()
    ]
    if args.format == "json":
        print(json.dumps({"output": str(args.output), "tests": rows}, indent=1))
    elif args.format == "csv":
        tables.write_csv(rows, ["test", "processes", "error"], sys.stdout)
    else:
        most = max((len(entry.processes) for entry in merged.tests.values()), default=0)
        print(log_safe(f"Wrote {args.output}: {plural(len(rows), 'test')}, with up to {plural(most, 'process')} each."))
    return EXIT_OK
