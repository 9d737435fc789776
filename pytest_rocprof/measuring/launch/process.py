"""Runs one child under watch, and leaves nothing of it behind."""

from __future__ import annotations

import os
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

_POLL_S = 0.05
#: Time for a launcher such as srun or torchrun to pass the signal on.
_GRACE_S = 2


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


def run_watched(launch: Launch, cwd: Path, output: Path, watch: Callable[[], str]) -> Ending:
    """Run until the child ends, or until `watch` gives a reason to end it."""
    try:
        with output.open("wb") as file:
            child = subprocess.Popen(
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
    stopped = ""
    try:
        while not _ends_within(child, _POLL_S) and not (stopped := watch()):
            pass
    finally:
        _end_all(child, launch.environment.get(JOB_VARIABLE))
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


def _end_all(child: subprocess.Popen[bytes], job: str | None) -> None:
    cut_short = child.poll() != 0
    try:
        if child.returncode is None:
            _signal_group(child, signal.SIGTERM)
            _ends_within(child, _GRACE_S)
    finally:  # A second Ctrl-C only skips the wait.
        _signal_group(child, signal.SIGKILL)
        if cut_short and job:
            _kill_strays(job)
        child.wait()


def _signal_group(child: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, number)


def _kill_strays(job: str) -> None:
    """Descendants that left the group, as torchrun's ranks do, still carry this job's variable."""
    mark = os.fsencode(f"{JOB_VARIABLE}={job}")
    for environ in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if mark in environ.read_bytes().split(b"\0"):
                os.kill(int(environ.parent.name), signal.SIGKILL)
