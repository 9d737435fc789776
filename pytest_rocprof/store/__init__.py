"""Runs as JSON files: their format, its checks, and where baselines live."""

from .baselines import DEFAULT_FOLDER, Baselines
from .runs import find_runs, read_run, write_run

__all__ = ["DEFAULT_FOLDER", "Baselines", "find_runs", "read_run", "write_run"]
