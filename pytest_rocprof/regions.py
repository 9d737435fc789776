"""`pytest_rocprof.region`: a named part of a script, a test or a spawned rank."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from .errors import UsageError
from .measuring.ipc import JOB_VARIABLE

if TYPE_CHECKING:
    from .measuring.inside.recorder import Recorder

#: The real function, whatever a test mocks.
_pid = os.getpid
# Both tables go by process id: a forked rank inherits them, but must record for itself.
#: What records in this process. A measuring pytest holds None here except while a test's function runs.
recorders: dict[int, Recorder | None] = {}
#: What to wrap regions in when nothing records. The ordinary run uses this to learn their names.
timers: dict[int, Callable[[str], AbstractContextManager[object]]] = {}


def active_recorder() -> Recorder | None:
    """What measures here, or None. A rank or a script gets its recorder when it first asks."""
    if _pid() not in recorders and _pid() not in timers and JOB_VARIABLE in os.environ:
        from .measuring.inside.script import ScriptRecorder

        recorders[_pid()] = ScriptRecorder()
    return recorders.get(_pid())


@contextmanager
def region(name: str) -> Iterator[None]:
    """Make each entry one round of the region `name`. The first entries are warm-up. Does nothing in a plain run."""
    check_name(name)
    recorder = active_recorder()
    with recorder.region(name) if recorder else timers.get(_pid(), nullcontext)(name):
        yield


def check_name(name: object) -> None:
    if not isinstance(name, str) or not name:
        raise UsageError(f'a region needs a name, as in region("step"), not {name!r}.')
