"""Runs from the paths on a command line."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from .. import store
from ..model.merge import merge
from ..model.run import Run
from .traces.progress import progress_bar


def add_by_range(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--by-range", action="store_true", help="in a trace, take each outermost range as a test (default: the whole)"
    )


def stored_files(paths: Sequence[Path]) -> list[Path]:
    """Each once, however often it is named: a copy of a process is no further evidence."""
    return list({file.resolve(): file for path in paths for file in store.find_runs(path)}.values())


def read_runs(paths: Sequence[Path], *, by_range: bool) -> list[Run]:
    runs = [store.read_run(file) for file in stored_files(paths)]
    for path in {path.resolve(): path for path in paths if not store.find_runs(path)}.values():
        from ..readers.runs import read_run

        with progress_bar() as progress:
            runs.append(read_run(path, by_range=by_range, progress=progress))
    return runs


def read_merged(paths: Sequence[Path], *, by_range: bool) -> Run:
    return merge(read_runs(paths, by_range=by_range))
