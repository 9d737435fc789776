"""The public functions on runs."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from . import store
from .model.merge import merge
from .model.run import Run
from .model.units import parse_duration_ns, parse_percent

if TYPE_CHECKING:
    from .analysis.comparison.values import Comparison

__all__ = ["compare", "load", "merge", "save"]


def load(path: str | os.PathLike[str], *, by_range: bool = False) -> Run:
    """Read a stored run, or any trace file or folder.

    A trace is one test. With `by_range`, each outermost range name is a test and each repetition a round.
    """
    if stored := store.find_runs(Path(path)):
        return merge(store.read_folder(Path(path), stored).values())
    from .readers.runs import read_run

    return read_run(Path(path), by_range=by_range)


def save(run: Run, path: str | os.PathLike[str]) -> None:
    """Write a run in the baseline's format, atomically."""
    store.write_run(run, Path(path))


def compare(
    baseline: Run,
    current: Run,
    *,
    threshold: str | None = None,
    floor: str | None = None,
    strict: bool = False,
    allow_other_device: bool = False,
) -> Comparison:
    """Judge `current` against `baseline`. `threshold` reads like `"3%"`, and `floor` like `"1us"`.

    Runs from different kinds of device are refused, unless `allow_other_device` is set.
    """
    from .analysis.comparison.runs import compare_runs
    from .analysis.comparison.values import Settings

    settings = Settings(
        threshold=Settings.threshold if threshold is None else parse_percent(threshold, "threshold"),
        floor_ns=None if floor is None else parse_duration_ns(floor, "floor"),
        strict=strict,
        allow_other_device=allow_other_device,
    )
    return compare_runs(baseline, current, settings)
