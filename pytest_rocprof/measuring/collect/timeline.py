"""Writes a test's part of a process's traces as a timeline for Perfetto."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...model.lifetimes import origin_ns
from ...model.trace import Spans, Trace
from ...readers.selection import Selection, select
from ...reports.traces.chrome_trace import write_chrome_trace
from .traces import ProcessTraces, Rank


def keep_timeline(test_id: str, regions: Mapping[str, Sequence[Rank]], process: ProcessTraces, folder: Path) -> None:
    """The timeline runs from the first measured round to the last, and shows each round as a range."""
    ranks = [rank for each in regions.values() for rank in each]
    traces = dict.fromkeys(part.trace for rank in ranks for part in process.parts(rank, rank.windows))
    rounds = np.array([(n, *window) for n, each in enumerate(regions.values()) for window in each[0].windows])
    start_ns, end_ns = int(rounds[:, 1].min()), int(rounds[:, 2].max())
    clipped = [_clipped(trace, start_ns, end_ns) for trace in traces]
    shown = [trace for trace in clipped if len(trace.dispatches)]
    shown[0].ranges = Spans([name or "round" for name in regions], *rounds.T)
    folder.mkdir(parents=True, exist_ok=True)
    write_chrome_trace(shown, folder / _file_name(test_id))


def _clipped(trace: Trace, start_ns: int, end_ns: int) -> Trace:
    origin = origin_ns(trace)
    return replace(select(trace, Selection(from_ns=start_ns - origin, to_ns=end_ns - origin))[0], ranges=Spans())


def _file_name(test_id: str) -> str:
    """A name that is readable, unique, and short enough for any file system."""
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", test_id).strip("-")[-120:]
    return f"{readable}-{hashlib.sha256(ascii(test_id).encode()).hexdigest()[:8]}.json"
