"""A CSV file that was cut between two lines looks whole, but the statistics beside it count more dispatches."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ....errors import InputError
from ....model.names import canonical
from ....model.trace import Trace
from ...io.source import Source
from ..stats_csv import StatsCsv
from .csv_files import FILE_NAME


def check_against_statistics(source: Source, traces: Sequence[Trace]) -> None:
    """Statistics that lack one of the trace's launches belong to another run, and are ignored."""
    statistics = _statistics_beside(source)
    if statistics is None or any(trace.serialised or trace.dispatches.start_ns is None for trace in traces):
        return
    listed, found = _listed_calls(statistics), Counter[str]()
    for table in (trace.dispatches for trace in traces):
        for kernel, calls in zip(table.kernels, np.bincount(table.kernel).tolist(), strict=False):
            found[kernel.name] += calls
    if found and found < listed:
        raise source.error(
            f"the kernel trace was cut short: it has {found.total():,} of the {listed.total():,} dispatches that "
            f"{statistics.path.name} counts. Copy it again, or remove that file if it is of another run."
        )


def _statistics_beside(source: Source) -> Source | None:
    if match := FILE_NAME.fullmatch(source.path.name):
        name = f"{match[1]}kernel_stats.csv"
    elif match := re.fullmatch(r"(.+)\.csv(\.gz)?", source.path.name):
        name = f"{match[1]}.stats.csv"
    else:
        return None
    return next((source.beside(n) for n in (name, f"{name}.gz") if source.path.with_name(n).is_file()), None)


def _listed_calls(statistics: Source) -> Counter[str]:
    reader, calls = StatsCsv(), Counter[str]()
    try:
        totals = [t for trace in reader.read(statistics) for t in trace.totals] if reader.accepts(statistics) else []
    except InputError:  # It is reported if it is one of the inputs itself.
        totals = []
    for total in totals:
        calls[canonical(total.name)] += total.calls
    return calls
