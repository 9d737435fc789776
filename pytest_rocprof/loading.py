"""Finds the stored runs at a path that may also hold traces. The API and the commands both go through here."""

from __future__ import annotations

from pathlib import Path

from . import store
from .errors import UsageError
from .model.run import Run


def stored_runs(path: Path, *, leave_out: Path | None = None) -> dict[Path, Run]:
    """By file; empty if there are none. `leave_out` is a file that does not count when it is found in a folder."""
    stored = store.find_runs(path)
    files = [file for file in stored if file == path or not leave_out or file.resolve() != leave_out.resolve()]
    if files:
        _refuse_measurements_beside(path, stored)
    return store.read_folder(path, files)


def _refuse_measurements_beside(path: Path, stored: list[Path]) -> None:
    """A stored run that was left in a folder of new measurements would be judged in their place."""
    if not path.is_dir() or {file for file in path.rglob("*") if file.is_file()} <= set(stored):
        return
    from .readers import trace_files
    from .readers.timings import benchmark_files

    for other in trace_files(path) or benchmark_files(path):
        raise UsageError(
            f"{path} holds both a stored run, {stored[0]}, and a program's own output, {other}. One of them may be "
            "left over from an earlier job. Delete that one, or name the files to use."
        )
