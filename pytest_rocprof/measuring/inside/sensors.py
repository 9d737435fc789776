"""Reads the GPUs' clocks, power and temperature between rounds."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from ...devices import Gpu
from ...model.clock import monotonic_ns
from . import fakes

#: Sensors refresh about this often, and reading them keeps the GPU idle for a moment.
_INTERVAL_NS = 100_000_000


class Watched(NamedTuple):
    gpu: Gpu
    other_processes: int


def watch(gpus: Sequence[Gpu]) -> list[Watched]:
    """Call this before the runtime starts: in a container, our own use of a GPU looks like anyone else's."""
    return [Watched(gpu, len(set(gpu.other_processes()) - {os.getpid()})) for gpu in gpus]


class Sensors:
    def __init__(self, gpus: Sequence[Watched]) -> None:
        self._gpus = gpus
        self._due_ns = 0
        self._values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def sample(self) -> None:
        if not self._gpus or monotonic_ns() < self._due_ns:
            return
        with fakes.suspended():
            for gpu, others in self._gpus:
                for name, value in {**gpu.readings(), "other_processes": others}.items():
                    self._values[gpu.device.card][name].append(value)
        self._due_ns = monotonic_ns() + _INTERVAL_NS

    def medians(self) -> dict[str, dict[str, float]]:
        return {card: {name: median(each) for name, each in values.items()} for card, values in self._values.items()}
