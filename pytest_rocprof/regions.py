"""`pytest_rocprof.region`: a named stretch of a script, a test or a spawned rank."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from .errors import UsageError
from .measuring.ipc import JOB_VARIABLE

#: What times a region, by process id: a forked rank inherits this table, but must record for itself.
timers: dict[int, Callable[[str], AbstractContextManager[object]]] = {}


@contextmanager
def region(name: str) -> Iterator[None]:
    """Each entry is one round of the region `name`; the first entries are warm-up. Free when nothing measures."""
    check_name(name)
    if os.getpid() not in timers and JOB_VARIABLE in os.environ:
        from .measuring.inside.guest import Guest

        timers[os.getpid()] = Guest().region
    with timers.get(os.getpid(), nullcontext)(name):
        yield


def check_name(name: object) -> None:
    if not isinstance(name, str) or not name:
        raise UsageError(f'a region needs a name, as in region("step"), not {name!r}.')
