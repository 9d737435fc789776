"""Clocks, power, temperature and memory during one test, read between its rounds."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from ...devices import Gpu

#: Sensors refresh about this often, and each reading keeps the GPU idle for a moment.
_INTERVAL_S = 0.1


class Watched(NamedTuple):
    gpu: Gpu
    other_processes: int


def watch(gpus: Sequence[Gpu]) -> list[Watched]:
    """Call this before the runtime starts: in a container, our own use of a GPU looks like anyone else's."""
    return [Watched(gpu, len(set(gpu.other_processes()) - {os.getpid()})) for gpu in gpus]


class Telemetry:
    def __init__(self, gpus: Sequence[Watched]) -> None:
        self._gpus = gpus
        self._due = 0.0
        self._values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def sample(self) -> None:
        if not self._gpus or time.monotonic() < self._due:
            return
        for gpu, others in self._gpus:
            for name, value in {**gpu.readings(), "other_processes": others}.items():
                self._values[gpu.device.card][name].append(value)
        self._due = time.monotonic() + _INTERVAL_S

    def medians(self) -> dict[str, dict[str, float]]:
        return {card: {name: median(each) for name, each in values.items()} for card, values in self._values.items()}
