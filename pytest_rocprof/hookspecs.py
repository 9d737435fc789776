"""Our own pluggy hooks. The built-in backends and readers use them exactly as a third party's do."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from .backends.protocol import Backend
    from .readers.protocol import Reader

PROJECT = "pytest_rocprof"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


class Hooks:
    @hookspec
    def rocprof_backends(self) -> Sequence[Backend]:
        """Return ways to capture kernels, in the order that `auto` should try them."""
        raise NotImplementedError

    @hookspec
    def rocprof_readers(self) -> Sequence[Reader]:
        """Return readers of trace formats."""
        raise NotImplementedError


@cache
def hooks(builtin: str) -> pluggy.HookRelay:
    """The hooks of one built-in module and of every `pytest_rocprof` entry point, which answer first."""
    manager = pluggy.PluginManager(PROJECT)
    manager.add_hookspecs(Hooks)
    manager.register(import_module(builtin))
    manager.load_setuptools_entrypoints(PROJECT)
    return manager.hook
