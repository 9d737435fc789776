"""Reads the runs and traces that a command line names."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from .. import store
from ..model.merge import merge
from ..model.run import Run


def add_by_range(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--by-range", action="store_true", help="in a trace, take each outermost range as a test (default: the whole)"
    )


def read_runs(paths: Sequence[Path], *, by_range: bool, wanted: Callable[[Path], bool] = lambda _: True) -> list[Run]:
    """Read each file once, however often it is named. `wanted` can leave out stored runs that a folder holds."""
    runs: dict[Path, Run] = {}
    for path in paths:
        files = [file for file in store.find_runs(path) if file == path or wanted(file)]
        if files:
            runs |= {file.resolve(): run for file, run in store.read_folder(path, files).items()}
        elif path.resolve() not in runs:
            runs[path.resolve()] = read_trace(path, by_range=by_range)
    return list(runs.values())


def read_merged(paths: Sequence[Path], *, by_range: bool) -> Run:
    return merge(read_runs(paths, by_range=by_range))


def read_trace(path: Path, *, by_range: bool) -> Run:
    from ..readers.runs import read_run
    from .traces.progress import progress_bar

    with progress_bar() as progress:
        return read_run(path, by_range=by_range, progress=progress)
