"""Lets the plugin's own work reach the real system while a test has faked it."""

from __future__ import annotations

import builtins
import io
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..ipc import JOB_VARIABLE

#: This module is imported before any test, so these are the real ones. They are kept in a list, out of the reach of
#: pyfakefs and freezegun, which replace module attributes.
_REAL = [
    (owner, name, value)
    for owner in (os, os.path, time, Path)
    for name, value in vars(owner).items()
    if callable(value) and not name.startswith("_")
] + [(builtins, "open", open), (io, "open", open), (os, "environ", os.environ)]
_environment = dict(os.environ)


def remember_environment() -> None:
    """Call this once the conftest files have run, because their changes are meant to stay."""
    _environment.clear()
    _environment.update(os.environ)


@contextmanager
def suspended() -> Iterator[None]:
    """Pause pyfakefs, and undo mocks of `open`, `os`, `pathlib` and `time`, and a cleared environment."""
    patcher = getattr(getattr(sys.modules.get("pyfakefs.fake_filesystem_unittest"), "Patcher", None), "PATCHER", None)
    with ExitStack() as undo:
        if patcher is not None and getattr(patcher, "is_patching", True):
            patcher.pause()
            undo.callback(patcher.resume)
        for owner, name, real in _REAL:
            if (fake := vars(owner).get(name, real)) is not real:
                setattr(owner, name, real)
                undo.callback(setattr, owner, name, fake)
        if JOB_VARIABLE not in os.environ:
            for name in _environment.keys() - os.environ.keys():
                os.environ[name] = _environment[name]
                undo.callback(os.environ.pop, name, None)
        yield
