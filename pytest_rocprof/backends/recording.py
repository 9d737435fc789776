"""Gathers records one by one into a trace's columns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..model.kernel import Kernel, Resources
from ..model.trace import Dispatches, Ints, Spans, Trace

TO_DEVICE, TO_HOST, ON_DEVICE, ON_HOST = "host to device", "device to host", "device to device", "host to host"
FILL = "fill"


class Recording:
    def __init__(self) -> None:
        self._kernels: dict[tuple[Kernel, Resources], int] = {}
        self._launches: list[tuple[int, ...]] = []
        self.copies = _SpanList()
        self.calls = _SpanList()

    def kernel(self, kernel: Kernel, resources: Resources) -> int:
        """The number to pass to `launch` for this kernel."""
        return self._kernels.setdefault((kernel, resources), len(self._kernels))

    def launch(self, kernel: int, start_ns: int, end_ns: int, device: int, queue: int, correlation: int) -> None:
        self._launches.append((kernel, start_ns, end_ns, device, queue, correlation))

    def trace(self) -> Trace:
        kernel, start_ns, end_ns, device, queue, correlation = _columns(self._launches, 6)
        kernels, resources = [key[0] for key in self._kernels], [key[1] for key in self._kernels]
        launches = Dispatches(kernels, resources, kernel, start_ns, end_ns, None, device, queue, correlation)
        return Trace(launches, self.copies.as_copies(), self.calls.as_calls())


class _SpanList:
    def __init__(self) -> None:
        self._names: dict[str, int] = {}
        self._rows: list[tuple[int, ...]] = []

    def add(self, name: str, start_ns: int, end_ns: int, place: int, correlation: int, size_bytes: int = 0) -> None:
        """`place` is a copy's device, or a call's thread."""
        index = self._names.setdefault(name, len(self._names))
        self._rows.append((index, start_ns, end_ns, place, correlation, size_bytes))

    def as_copies(self) -> Spans:
        name, start_ns, end_ns, device, correlation, size_bytes = _columns(self._rows, 6)
        return Spans(list(self._names), name, start_ns, end_ns, None, device, correlation, size_bytes)

    def as_calls(self) -> Spans:
        name, start_ns, end_ns, thread, correlation, _ = _columns(self._rows, 6)
        return Spans(list(self._names), name, start_ns, end_ns, thread, None, correlation)


def _columns(rows: Sequence[tuple[int, ...]], width: int) -> list[Ints]:
    return list(np.array(rows, dtype=np.int64).reshape(-1, width).T)
