"""Reads the runs and traces that a command line names."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..loading import stored_runs
from ..model.merge import merge
from ..model.run import Run

if TYPE_CHECKING:
    from ..readers.timings import Columns


def add_by_range(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--by-range", action="store_true", help="in a trace, take each outermost range as a test (default: the whole)"
    )


def read_runs(
    paths: Sequence[Path], *, by_range: bool, columns: Columns | None = None, output: Path | None = None
) -> list[Run]:
    """Read each file once, however often it is named. If a folder holds `output`, that file is left out."""
    runs: dict[Path, Run] = {}
    for path in paths:
        if stored := stored_runs(path, leave_out=output):
            runs |= {file.resolve(): run for file, run in stored.items()}
        elif path.resolve() not in runs:
            runs[path.resolve()] = read_trace(path, by_range=by_range, columns=columns)
    return list(runs.values())


def read_merged(paths: Sequence[Path], *, by_range: bool, columns: Columns | None = None) -> Run:
    return merge(read_runs(paths, by_range=by_range, columns=columns))


def read_trace(path: Path, *, by_range: bool, columns: Columns | None = None) -> Run:
    from ..readers.runs import read_run
    from .traces.progress import progress_bar

    with progress_bar() as progress:
        return read_run(path, by_range=by_range, progress=progress, columns=columns)
