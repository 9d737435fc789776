"""Drives a backend as the gate does, with nothing of the plugin in between."""

import os
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

from pytest_rocprof.backends import choose_backend
from pytest_rocprof.backends.protocol import Request
from pytest_rocprof.model.rounds import Part, StartIndex, build_process
from pytest_rocprof.model.trace import Window

_CHILD = """
import pickle, pathlib
from tests.backends.measure import choose_backend, record
capture = choose_backend({name!r}, {{}}, check=False).capture(pickle.loads({request!r}))
{source}
pathlib.Path({result!r}).write_bytes(pickle.dumps(tuple(record(capture, body, {rounds}, cold={cold}))))
"""


class Recorded(NamedTuple):
    windows: list
    traces: list

    @property
    def parts(self):
        def rows(table):
            return StartIndex(table.start_ns).within(self.windows)

        return [Part(t, rows(t.dispatches), rows(t.copies)) for t in self.traces if len(t.dispatches)]

    @property
    def process(self):
        return build_process(self.parts, len(self.windows))

    @property
    def launches(self):
        """How often each kernel ran inside the rounds."""
        counts = {}
        for kernel, samples in self.process.kernels.items():
            counts[kernel.name] = counts.get(kernel.name, 0) + samples.count
        return counts

    @property
    def durations(self):
        tables = [(part.trace.dispatches, part.dispatches.row) for part in self.parts]
        return {int(ns) for table, rows in tables for ns in (table.end_ns - table.start_ns)[rows]}


def record(capture, body, rounds=5, *, cold=False):
    """One round of warm-up, then the measured ones."""
    windows = []
    capture.start()
    try:
        for _ in range(1 + rounds):
            if cold:
                capture.evict_caches()
            capture.synchronize()
            start_ns = capture.now_ns()
            body()
            capture.synchronize()
            windows.append(Window(start_ns, capture.now_ns()))
    finally:
        trace = capture.stop({"": windows[1:]})
    return Recorded(windows[1:], [] if trace is None else [trace])


class ChildFailed(Exception):
    """Holds the child's output."""


def record_in_child(name, folder, source, rounds=5, *, cold=False, **wishes):
    """`source` defines `body`, and can use `capture`."""
    backend, request = choose_backend(name, os.environ, check=False), Request(folder / "out", **wishes)
    request.folder.mkdir(parents=True)
    result = folder / "result.pickle"
    settings = {"name": name, "request": pickle.dumps(request), "result": str(result), "rounds": rounds, "cold": cold}
    code = _CHILD.format(source=textwrap.dedent(source), **settings)
    command, environment = backend.launch([sys.executable, "-c", code], os.environ, request)
    root = Path(__file__).parents[2]
    done = subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True, timeout=120)
    if done.returncode:
        raise ChildFailed(done.stdout + done.stderr)
    windows, traces = pickle.loads(result.read_bytes())
    return Recorded(windows, traces + backend.collect(request))
