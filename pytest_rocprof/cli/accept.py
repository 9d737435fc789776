"""`rocprof-gate accept`."""

from __future__ import annotations

import argparse
import os
import re
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from ..analysis.comparison.coverage import mixed_commits
from ..analysis.comparison.runs import unchanged_tests
from ..errors import InputError, UsageError
from ..model.run import typeable_id
from ..reports.text import log_safe
from ..store import DEFAULT_FOLDER, Baselines, find_runs, resources
from ..store.resources import Stored
from ..store.updating import MODES, record
from . import EXIT_OK, run_inputs, verdicts

_PYTEST_FILES = ("pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_OWN_PLACE = re.compile(rb"^[^#;\n]*rocprof[_-]baseline *= *(?![ \"']*gpu-baselines)", re.MULTILINE)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="RUN", help="a run that pytest saved, or a folder")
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
        "--test", dest="ids", action="append", default=[], metavar="ID", help="only this exact id; may be repeated"
    )
    parser.add_argument(
        "--mode", choices=MODES, default=MODES[0], help="rewrite what changed (default), add processes, or replace all"
    )
    parser.add_argument("--prune", action="store_true", help="remove the tests that the run no longer has")
    verdicts.add_criteria(parser)


def run(args: argparse.Namespace) -> int:
    if args.ids and args.patterns:
        raise UsageError("--test and -k do not go together. Choose tests by exact id or by pattern.")
    baselines = Baselines(args.baseline or _usual_place())
    saved = run_inputs.read_merged(args.paths, by_range=False)
    settings = verdicts.settings_of(args, saved)
    compiled = resources.read_saved(file for path in args.paths for file in find_runs(path))
    for pattern in args.patterns:
        if not any(_matches(test_id, pattern) for test_id in (*saved.tests, *compiled.kernels)):
            example = f" One of its ids is {min(saved.tests)}." if saved.tests else ""
            raise UsageError(f"no test in the run matches {pattern!r}, so nothing was accepted.{example}")
    if args.patterns:
        chosen = {key: entry for key, entry in saved.tests.items() if any(_matches(key, p) for p in args.patterns)}
        saved = replace(saved, tests=chosen, complete=False)
    if args.mode != "add" and (problem := mixed_commits(saved)):
        raise InputError(f"{problem} To pool them on purpose, add --mode=add.")
    unmeasured = [test_id for test_id, entry in saved.tests.items() if not entry.timed]
    taken = _accept_resources(compiled, baselines, args, alone=not saved.tests)
    args.ids, exact = [each for each in args.ids if each not in taken], bool(args.ids)
    if taken and not (args.ids if exact else saved.tests):
        return EXIT_OK
    if len(unmeasured) == len(saved.tests) and not args.ids:
        raise InputError("none of these tests was measured, so there is nothing to accept. Run the job again.")
    unchanged = partial(unchanged_tests, settings=settings)
    print(log_safe(str(record(baselines, saved, unchanged, mode=args.mode, prune=args.prune, only=args.ids))))
    for test_id in () if args.ids else unmeasured:
        print(log_safe(f"Left out, because it was not measured: {test_id}"))
    return EXIT_OK


def _accept_resources(saved: Stored, baselines: Baselines, args: argparse.Namespace, alone: bool) -> set[str]:
    """Record the gpu_code tests that were saved beside the run, and return their ids in each spelling."""

    def wanted(test_id: str) -> bool:
        if args.ids:
            return test_id in args.ids or typeable_id(test_id) in args.ids
        return not args.patterns or any(_matches(test_id, pattern) for pattern in args.patterns)

    tests = {test_id: kernels for test_id, kernels in saved.kernels.items() if wanted(test_id)}
    pruned = list(filter(wanted, saved.gone)) if args.prune else []
    if tests or pruned:
        print(log_safe(resources.record_tests(resources.place(baselines.path, alone=alone), tests, pruned)))
    return {spelling for test_id in (*tests, *pruned) for spelling in (test_id, typeable_id(test_id))}


def _usual_place() -> Path:
    """The default folder, unless pytest is configured to look elsewhere: the gate would then keep failing."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        for file in (folder / name for name in _PYTEST_FILES):
            if file.is_file() and _OWN_PLACE.search(file.read_bytes()):
                raise UsageError(f"{file} says where the baseline is. Name that place with --baseline=PATH.")
        if (folder / DEFAULT_FOLDER).is_dir():
            return Path(os.path.relpath(folder / DEFAULT_FOLDER))
        if (folder / ".git").exists():
            break
    return Path(DEFAULT_FOLDER)


def _matches(test_id: str, pattern: str) -> bool:
    return pattern in test_id or fnmatchcase(test_id, pattern)
