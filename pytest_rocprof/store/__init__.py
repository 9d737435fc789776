"""Stored runs and baselines: the file format, its checks, and safe updates."""

from pathlib import Path


def find_runs(path: Path) -> list[Path]:
    return []
