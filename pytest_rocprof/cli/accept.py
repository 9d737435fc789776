"""`rocprof-gate accept`."""

from __future__ import annotations

import argparse
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from ..errors import InputError, UsageError
from ..measuring.updating import MODES, record
from ..reports.text import log_safe
from ..store import DEFAULT_FOLDER, Baselines
from . import EXIT_OK, run_inputs, verdicts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="RUN", help="what --rocprof-save wrote, or a folder")
    parser.add_argument("--baseline", type=Path, metavar="PATH", help=f"a file or a folder ({DEFAULT_FOLDER})")
    parser.add_argument(
        "-k",
        dest="patterns",
        action="append",
        default=[],
        metavar="TEXT",
        help="only tests whose id holds this text, or matches this glob; may be repeated",
    )
    parser.add_argument(
        "--mode", choices=MODES, default=MODES[0], help="rewrite what changed (default), add processes, or replace all"
    )
    parser.add_argument("--prune", action="store_true", help="remove the tests that the run no longer has")
    verdicts.add_criteria(parser)


def run(args: argparse.Namespace) -> int:
    settings = verdicts.settings_of(args)
    baselines = Baselines(args.baseline or Path(DEFAULT_FOLDER))
    if not args.baseline and not baselines.files():
        raise UsageError(f"there is no {DEFAULT_FOLDER}/ here. Name the baseline with --baseline=PATH, a new one too.")
    saved = run_inputs.read_merged(args.paths, by_range=False)
    for pattern in args.patterns:
        if not any(_matches(test_id, pattern) for test_id in saved.tests):
            example = f" One of its ids is {min(saved.tests)}." if saved.tests else ""
            raise UsageError(f"no test in the run matches {pattern!r}, so nothing was accepted.{example}")
    if args.patterns:
        chosen = {key: entry for key, entry in saved.tests.items() if any(_matches(key, p) for p in args.patterns)}
        saved = replace(saved, tests=chosen, complete=False)
    unsound = [test_id for test_id, entry in saved.tests.items() if not entry.timed]
    if len(unsound) == len(saved.tests):
        raise InputError("none of these tests was measured, so there is nothing to accept. Run the job again.")
    print(log_safe(str(record(baselines, saved, settings, mode=args.mode, prune=args.prune))))
    for test_id in unsound:
        print(log_safe(f"Left out, as it was not measured: {test_id}"))
    return EXIT_OK


def _matches(test_id: str, pattern: str) -> bool:
    return pattern in test_id or fnmatchcase(test_id, pattern)
