"""Times that a program measured itself: Google Benchmark's JSON, or any table. Each file is one process."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...model.kernel import Kernel
from ...model.merge import merge
from ...model.run import Entry, Process, Run
from ...model.samples import Samples
from .. import files_at, reading
from ..io.source import Source
from ..repeats import Repeat, check_repeats
from . import google_benchmark, table
from .table import Columns
from .timing import Timing

__all__ = ["BACKEND", "Columns", "benchmark_files", "read_timings"]

#: The backend of these runs. A program's own times are never compared with a profiler's.
BACKEND = "timings"
#: A year. Anything longer is a sentinel or has the wrong unit.
_LONGEST_NS = 3e16
#: A file of any other kind, such as a log, can be empty with nothing wrong.
_DATA_SUFFIXES = {".json", ".csv", ".tsv"}


def read_timings(path: Path, columns: Columns | None = None) -> Run | None:
    """Read a file or a folder: tables if `columns` is given, and otherwise Google Benchmark's JSON.

    Without `columns`, the result is None if there is no such JSON file.
    """
    runs: dict[str, Run] = {}
    with reading(path):
        sources = [Source(file, named=file == path) for file in files_at(path)]
        for source in sources:
            timings = table.read(source, columns) if columns else google_benchmark.read(source)
            if timings is not None:
                runs[str(source.path)] = _to_run(timings, source.warnings)
        _refuse_empty_files(sources, {Path(file).suffix for file in runs} & _DATA_SUFFIXES)
    if not runs:
        if columns:
            raise InputError(f"{path}: no file here has a table with the columns {columns}. Check their names.")
        return None
    check_repeats([Repeat(file, 0, _medians(run)) for file, run in runs.items()], profiled=False)
    return merge(runs.values())


def benchmark_files(path: Path) -> list[Path]:
    """The files at `path` that start like Google Benchmark's JSON."""
    with reading(path):
        return [file for file in files_at(path) if google_benchmark.accepts(Source(file, named=False))]


def _refuse_empty_files(sources: Iterable[Source], suffixes: Collection[str]) -> None:
    """A program that crashes leaves its file empty. Skipping it would judge the other files in its place."""
    for source in sources:
        if source.path.suffix in suffixes and not source.head.strip():
            raise source.error("it is empty, so the program that wrote it did not finish. Run it again, or delete it.")


def _to_run(timings: Mapping[str, Timing], warnings: list[str]) -> Run:
    ran = {name: timing for name, timing in timings.items() if timing.ns or timing.error}
    return Run(
        tests={name: _to_entry(name, timing) for name, timing in ran.items()},
        backend=BACKEND,
        ungated={name: timing.skipped for name, timing in timings.items() if name not in ran},
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _to_entry(name: str, timing: Timing) -> Entry:
    if timing.error:
        return Entry(error=timing.error)
    if wrong := [ns for ns in timing.ns if not 0 < ns < _LONGEST_NS]:
        return Entry(error=f"The program reported a time of {wrong[0]:g} ns, which cannot be right. Check its timer.")
    samples = Samples.of(np.maximum(np.rint(timing.ns), 1))
    return Entry((Process(samples, {Kernel(name): samples}),), criteria=timing.criteria)


def _medians(run: Run) -> dict[str, float]:
    return {name: float(np.median(entry.processes[0].total.ns)) for name, entry in run.tests.items() if entry.timed}
