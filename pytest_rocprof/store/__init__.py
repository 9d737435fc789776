"""Runs as JSON files: their format, its checks, and where baselines live."""

from .baselines import DEFAULT_FOLDER, Baselines
from .runs import (
    check_replaceable,
    check_run_path,
    find_runs,
    read_folder,
    read_run,
    require_one_commit,
    save_run,
    write_run,
)

__all__ = [
    "DEFAULT_FOLDER",
    "Baselines",
    "check_replaceable",
    "check_run_path",
    "find_runs",
    "read_folder",
    "read_run",
    "require_one_commit",
    "save_run",
    "write_run",
]
