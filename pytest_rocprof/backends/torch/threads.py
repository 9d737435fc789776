"""The Python threads that run beside a test on the CPU. By default, torch.profiler records only its own thread."""

from __future__ import annotations

import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from time import clock_gettime_ns

from ...model.clock import monotonic_ns
from ...model.trace import Window

#: An idle thread that wakes now and then, such as a watchdog, uses less than this share of the rounds' time.
_IDLE_SHARE = 0.02


class PythonThreads:
    """Watches from its creation until `close`."""

    def __init__(self) -> None:
        self._own = threading.get_native_id()
        #: The kernel's id of every Python thread seen, including those that have ended.
        self.ids = {thread.native_id for thread in threading.enumerate() if thread.native_id} | {self._own}
        self._started_ns: list[int] = []
        self._cpu_ns: dict[int, int] = {}
        self._total_cpu_ns: dict[int, int] = {}
        self._previous_hook = threading.getprofile()
        threading.setprofile(self._on_start)

    def close(self) -> None:
        threading.setprofile(self._previous_hook)

    def sample(self, now_ns: int) -> None:
        """Note how much CPU time the other threads have used up to this edge of a round."""
        for thread in self.ids - {self._own}:
            with suppress(OSError):  # It has ended.
                # Linux's id for a thread's CPU clock. pthread_getcpuclockid can crash on a thread that has ended.
                self._cpu_ns[thread] = clock_gettime_ns(~thread << 3 | 6)
        self._total_cpu_ns[now_ns] = sum(self._cpu_ns.values())

    def worked_in(self, rounds: Sequence[Window]) -> bool:
        """Whether another thread was started or kept busy during the rounds, whose edges must have been sampled."""
        if any(start_ns <= at_ns <= end_ns for at_ns in self._started_ns for start_ns, end_ns in rounds):
            return True
        used_ns = sum(self._total_cpu_ns[end_ns] - self._total_cpu_ns[start_ns] for start_ns, end_ns in rounds)
        return used_ns > _IDLE_SHARE * sum(end_ns - start_ns for start_ns, end_ns in rounds)

    def _on_start(self, *event: object) -> None:
        """Runs once in each new thread, and then removes itself so that it costs the thread nothing."""
        self.ids.add(threading.get_native_id())
        self._started_ns.append(monotonic_ns())
        sys.setprofile(self._previous_hook)
