"""What a profiler recorded in one process, as columns. Readers and backends make these."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .device import Device
from .kernel import Kernel, Resources

Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.float64]


def _empty() -> Ints:
    return np.empty(0, np.int64)


class Total(NamedTuple):
    """One name in a profiler's statistics file, which holds no single launch, call or copy."""

    name: str
    calls: int
    total_ns: int
    max_ns: int | None = None


@dataclass(eq=False)
class Dispatches:
    """Kernel launches, one row each, in no promised order. A column that the source lacks is None."""

    #: The table that `kernel` indexes. A kernel is listed twice if it ran with different resources.
    kernels: list[Kernel] = field(default_factory=list)
    resources: list[Resources] = field(default_factory=list)
    kernel: Ints = field(default_factory=_empty)
    start_ns: Ints | None = None
    end_ns: Ints | None = None
    #: When the host enqueued the launch.
    queued_ns: Ints | None = None
    #: Keys of `Trace.devices`.
    device: Ints | None = None
    queue: Ints | None = None
    correlation: Ints | None = None
    #: One value per row, reduced over the hardware's dimensions; NaN where the row has none.
    counters: dict[str, Floats] = field(default_factory=dict)
    #: Where the source keeps them apart: for a counter and a dimension, such as `XCC`, a column for each unit.
    dimensions: dict[tuple[str, str], Floats] = field(default_factory=dict)
    #: Where the source tells apart the streams that share a hardware queue.
    stream: Ints | None = None

    def __len__(self) -> int:
        return len(self.kernel)

    @property
    def duration_ns(self) -> Ints:
        """Only for a table that has times."""
        assert self.start_ns is not None
        assert self.end_ns is not None
        return self.end_ns - self.start_ns

    def in_time_order(self) -> Ints:
        """The rows by their start, or in the order of the file if there are no times."""
        return np.arange(len(self)) if self.start_ns is None else np.argsort(self.start_ns, kind="stable")


@dataclass(eq=False)
class Spans:
    """Named intervals: memory copies (named by direction), API calls or ranges."""

    names: list[str] = field(default_factory=list)
    name: Ints = field(default_factory=_empty)
    start_ns: Ints = field(default_factory=_empty)
    end_ns: Ints = field(default_factory=_empty)
    thread: Ints | None = None
    device: Ints | None = None
    correlation: Ints | None = None
    size_bytes: Ints | None = None
    #: Only from a statistics file, in place of the rows.
    totals: list[Total] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.name)


@dataclass(eq=False)
class Trace:
    """One process. It never holds the process's environment variables."""

    dispatches: Dispatches = field(default_factory=Dispatches)
    copies: Spans = field(default_factory=Spans)
    calls: Spans = field(default_factory=Spans)
    ranges: Spans = field(default_factory=Spans)
    devices: dict[int, Device] = field(default_factory=dict)
    pid: int | None = None
    #: Driver, runtime and profiler versions.
    versions: dict[str, str] = field(default_factory=dict)
    #: True when the times come from a counter pass. That serialises kernels, so they are never gated.
    serialised: bool = False
    #: Records that the profiler says it lost.
    dropped: int = 0
    warnings: list[str] = field(default_factory=list)
    allocations: Spans = field(default_factory=Spans)
    #: Only from a statistics file, in place of `dispatches`.
    totals: list[Total] = field(default_factory=list)
    #: The file that it was read from, for messages. It is never stored.
    source: str = ""
    #: How many dispatch ids between the first and the last have no record.
    skipped_ids: int = 0
    #: Why its times must not be judged, such as a sign that records are missing.
    error: str = ""
    #: True when each dispatch id equals the correlation id, so that copies and calls may use up ids too.
    shared_ids: bool = False
    #: How many records repeat another's dispatch id and start.
    repeated_records: int = 0


class Window(NamedTuple):
    """One round, on the clock of the trace it belongs to. A kernel belongs to the window that holds its start."""

    start_ns: int
    end_ns: int
