"""Runs one child process, and makes sure that neither it nor its descendants outlive the gate."""

from __future__ import annotations

import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ...backends.protocol import Launch
from ...errors import MeasureError
from ..ipc import JOB_VARIABLE
from .reaper import end_family, signal_group, watchdog

_POLL_S = 0.05


class Ending(NamedTuple):
    status: int
    #: Why we ended it; empty if it ended by itself.
    stopped: str = ""

    def __bool__(self) -> bool:
        """Whether anything went wrong."""
        return bool(self.status or self.stopped)

    def __str__(self) -> str:
        if self.stopped:
            return self.stopped
        with suppress(ValueError):
            return f"was ended by {signal.Signals(-self.status).name}"
        return f"exited with status {self.status}"


def run_watched(launch: Launch, cwd: Path, output: Path, watch: Callable[[], str], job: Path | None = None) -> Ending:
    """Run until the child ends, or until `watch` gives a reason to end it. `job` is its job's file, if it has one."""
    mark, folder = (f"{JOB_VARIABLE}={job}", str(job.parent)) if job else ("", "")
    stopped = ""
    with watchdog(mark, folder) as guard:
        child = _start(launch, cwd, output)
        try:
            guard(child.pid)
            while not _ends_within(child, _POLL_S) and not (stopped := watch()):
                pass
        finally:
            if child.poll() == 0:  # A daemon that it started on purpose, such as a compiler cache, may stay.
                signal_group(child.pid, signal.SIGKILL)
            else:
                end_family(child.pid, mark)
            child.wait()
    return Ending(child.returncode, stopped)


@contextmanager
def interruptible() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that processes, worktrees and folders are cleared away."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _ends_within(child: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        child.wait(seconds)
    return child.returncode is not None


def _start(launch: Launch, cwd: Path, output: Path) -> subprocess.Popen[bytes]:
    try:
        with output.open("wb") as file:
            return subprocess.Popen(
                launch.command,
                cwd=cwd,
                env=launch.environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
    except OSError as error:
        raise MeasureError(f"cannot start {launch.command[0]}: {error.strerror}. Check its name and PATH.") from None
