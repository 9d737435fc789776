"""Runs as JSON files: their format, its checks, and where baselines live."""

from .baselines import DEFAULT_FOLDER, Baselines
from .runs import check_run_path, find_runs, read_run, write_run

__all__ = ["DEFAULT_FOLDER", "Baselines", "check_run_path", "find_runs", "read_run", "write_run"]
