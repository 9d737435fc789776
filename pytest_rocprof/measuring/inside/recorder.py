"""Records one test: its repeated calls, its regions, and what the backend captured meanwhile."""

from __future__ import annotations

import os
import resource
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from ...backends.protocol import Capture
from ...devices import peak_memory_bytes, reset_peak_memory
from ...errors import RocprofError, UsageError
from ...model.trace import Window
from ..ipc.job import Job
from ..ipc.journal import GUESTS, boot_ns
from ..ipc.spec import Spec
from ..ipc.trace_files import save_trace
from .guest import COLD_CACHE_VARIABLE
from .pacing import COUNTER_PACE, Pace, schedule
from .telemetry import Telemetry, Watched
from .timing import timed

Rounds = Iterator[AbstractContextManager[None]]

_BODY_FAILED = (
    "the test's body cannot run twice: round {round} raised {error}\n"
    "Repeat only the call that launches kernels, as in gpu_profile(function, *args), and restore any state with "
    "gpu_profile.measure(function, setup=reset)."
)
_CALL_FAILED = (
    "the measured call cannot run twice: round {round} raised {error}\n"
    "Restore its state before each round, with gpu_profile.measure(function, setup=reset)."
)


class Recorder:
    def __init__(self, capture: Capture, job: Job, spec: Spec, gpus: Sequence[Watched]) -> None:
        self._capture = capture
        self._folder = Path(job.folder)
        self._pace = Pace(spec.rounds, spec.warmup, spec.max_time_ns or job.max_time_ns)
        if job.counters:
            rounds = min(filter(None, (spec.rounds, COUNTER_PACE.rounds)))
            self._pace = Pace(rounds, COUNTER_PACE.warmup if spec.warmup is None else spec.warmup, 0)
        self._cold = bool(spec.cold_cache)
        self._telemetry = Telemetry(gpus)
        self._repeated: dict[str, list[Window]] = {}
        self._regions: dict[str, list[Window]] = defaultdict(list)
        self._peaks: dict[str, int | None] = {}
        self._started_programs = False
        self._started_ns = boot_ns()
        self.problem = ""
        os.environ[COLD_CACHE_VARIABLE] = str(self._cold)
        capture.start()

    def body_rounds(self) -> Rounds:
        """Rounds of the whole body, unless its first run measures something itself, or starts ranks that do."""
        windows: list[Window] = []
        guests_wrote = self._guests_wrote()
        for number, measured in enumerate(schedule(self._pace), 1):
            yield self._round(windows, measured, number, _BODY_FAILED)
            if number == 1 and (self._repeated or self._regions or self._guests_wrote() != guests_wrote):
                return
        self._repeated[""], self._peaks[""] = windows, peak_memory_bytes()

    def call_rounds(self, name: str) -> Rounds:
        if name in self._repeated or name in self._regions:
            raise self.refuse(_used_twice(name))
        windows = self._repeated[name] = []
        for number, measured in enumerate(schedule(self._pace), 1):
            yield self._round(windows, measured, number, _CALL_FAILED)
        self._peaks[name] = peak_memory_bytes()

    @contextmanager
    def region(self, name: str) -> Iterator[None]:
        if name in self._repeated:
            raise self.refuse(_used_twice(name))
        if not self._regions and not self._repeated:
            reset_peak_memory()
        with timed(self._capture, self._regions[name], cold=self._cold):
            yield
        self._telemetry.sample()

    def refuse(self, problem: str) -> UsageError:
        """A fault in how the test measures. It stands even if the test catches the exception."""
        self.problem = self.problem or problem
        return UsageError(problem)

    def finish(self, trace_path: Path) -> dict[str, Any]:
        """The fields of `journal.Recorded`."""
        regions = {name: windows for name, windows in self._regions.items() if windows}
        repeated = {name: windows for name, windows in self._repeated.items() if windows}
        self._capture.synchronize()  # A GPU fault surfaces here, and not in the next test.
        try:
            trace = save_trace(self._capture.stop(repeated | regions), trace_path)
        except RocprofError as error:
            return {"problem": self.problem or str(error)}
        return {
            "problem": self.problem,
            "span_ns": (self._started_ns, boot_ns()),
            "repeated": repeated,
            "regions": regions,
            "trace": trace,
            "readings": self._telemetry.medians(),
            "peak_memory_bytes": dict.fromkeys(regions, peak_memory_bytes()) | self._peaks,
            "started_programs": self._started_programs,
        }

    @contextmanager
    def _round(self, windows: list[Window], measured: bool, number: int, failure: str) -> Iterator[None]:
        if measured and not windows and not self._regions:
            reset_peak_memory()  # What tuning allocated is no part of the peak.
        programs_s = _programs_s()
        try:
            with timed(self._capture, windows if measured else [], cold=self._cold):
                yield
        except BaseException as error:
            if number > 1 and not self.problem:
                first_line = str(error).partition("\n")[0][:300]
                self.problem = failure.format(round=number, error=f"{type(error).__name__}: {first_line}")
            raise
        if measured:
            self._started_programs |= _programs_s() > programs_s
            self._telemetry.sample()

    def _guests_wrote(self) -> int:
        return sum(path.stat().st_size for path in self._folder.glob(GUESTS))


def _programs_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _used_twice(name: str) -> str:
    what = f'the name "{name}"' if name else "gpu_profile(...)"
    return f'{what} is used for two measurements in one test. Name each: gpu_profile.measure(function, name="...").'
