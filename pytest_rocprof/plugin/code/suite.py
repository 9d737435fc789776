"""Tells, before collection, whether a session has only `gpu_code` tests.

Measuring must start before collection, so this cannot ask pytest. A wrong yes costs time or an error, never a pass:
a timed test that turns up without a measurement does not pass.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import pytest

from ..options import CODE_MARKER, MARKER


def deselects_timed_tests(config: pytest.Config) -> bool:
    """Whether -m is `gpu_code` or `not gpu_profile`, alone or narrowed with `and`."""
    expression = " ".join(config.option.markexpr.split())
    if "(" in expression or " or " in expression:
        return False
    return not {CODE_MARKER, f"not {MARKER}"}.isdisjoint(expression.split(" and "))


def names_only_gpu_code(config: pytest.Config) -> bool:
    """Whether the session's Python files mention `gpu_code`, and never `gpu_profile`."""
    if config.option.pyargs or MARKER in config.getini("usefixtures"):
        return False
    found = False
    for file in _sources(config):
        with suppress(OSError):
            text = file.read_bytes()
            if MARKER.encode() in text:
                return False
            found = found or CODE_MARKER.encode() in text
    return found


def _sources(config: pytest.Config) -> Iterator[Path]:
    skipped = config.getini("norecursedirs")
    for argument in config.args:
        path = Path(os.path.abspath(config.invocation_params.dir / argument.partition("::")[0]))
        yield from (folder / "conftest.py" for folder in path.parents)
        yield path
        for folder, folders, names in os.walk(path):
            if "pyvenv.cfg" in names or "conda-meta" in folders:
                folders.clear()
                continue
            folders[:] = [name for name in folders if not any(fnmatch(name, glob) for glob in skipped)]
            yield from (Path(folder, name) for name in names if name.endswith(".py"))
