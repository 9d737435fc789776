"""Records `pytest_rocprof.region` in a rank or a script, which has no test session around it."""

from __future__ import annotations

import atexit
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.util import Finalize
from pathlib import Path

from ...backends import choose_backend
from ...errors import RocprofError
from ...model.trace import Window
from ..ipc.job import Job
from ..ipc.journal import GUESTS, Journal, boot_ns
from ..ipc.trace_files import save_trace
from .timing import timed

#: Passes a test's choice on to the ranks that it starts.
COLD_CACHE_VARIABLE = "PYTEST_ROCPROF_COLD_CACHE"


class Guest:
    def __init__(self) -> None:
        job = Job.of_this_process()
        self._pid = os.getpid()
        self._cold = os.environ.get(COLD_CACHE_VARIABLE, str(job.cold_cache)) == str(True)
        self._path = Path(job.folder, GUESTS.replace("*", f"{self._pid}-{boot_ns()}"))
        self._journal = Journal(self._path)
        self._windows: dict[str, list[Window]] = defaultdict(list)
        self._closed = False
        self._capture = choose_backend(job.backend, os.environ, check=False).capture(job.request)
        self._capture.start()
        # A forked multiprocessing child runs its finalisers, but no atexit function.
        Finalize(None, self._close, exitpriority=100)
        atexit.register(self._close)

    @contextmanager
    def region(self, name: str) -> Iterator[None]:
        with timed(self._capture, self._windows[name], cold=self._cold):
            yield
        self._journal.write("round", at=boot_ns(), name=name, window=self._windows[name][-1])

    def _close(self) -> None:
        if self._closed or os.getpid() != self._pid:
            return
        self._closed = True
        try:
            trace = save_trace(self._capture.stop(self._windows), self._path.with_suffix(".npz"))
        except RocprofError as error:
            self._journal.write("closed", trace="", problem=str(error))
        else:
            self._journal.write("closed", trace=trace, problem="")
