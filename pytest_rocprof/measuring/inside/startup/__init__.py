"""Reaches into the Python processes of a program under `rocprof-gate run`, which need not import this package.

This folder goes on the program's PYTHONPATH, so `sitecustomize.py` must stay its only other module.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from ...ipc import JOB_VARIABLE
from ..triton.intercept import Call, divert

if TYPE_CHECKING:
    from ..recorder import Recorder

#: Names a folder in which each Python process lists its modules as it exits.
CODE_VARIABLE = "PYTEST_ROCPROF_CODE"


def with_startup(environment: Mapping[str, str]) -> dict[str, str]:
    path = os.pathsep.join(filter(None, [os.path.dirname(__file__), environment.get("PYTHONPATH")]))
    return {**environment, "PYTHONPATH": path}


def start(active_recorder: Callable[[], Recorder | None]) -> None:
    """Runs as each Python process of the program starts, so it imports nothing heavy."""

    def measure(call: Call) -> object:
        try:
            from ..triton.handlers import measured
            from ..triton.names import IN_A_SCRIPT

            recorder = active_recorder()
        except ImportError as error:
            raise SystemExit(
                f"cannot measure do_bench: {error}. Install pytest-rocprof for {sys.executable}."
            ) from None
        return measured(recorder, call, IN_A_SCRIPT)

    if JOB_VARIABLE in os.environ:
        divert(measure)
    if folder := os.environ.get(CODE_VARIABLE):
        import atexit

        atexit.register(_list_modules, folder)


def _list_modules(folder: str) -> None:
    import json

    from ..loaded_code import modules

    with open(os.path.join(folder, f"modules.{os.getpid()}"), "w") as file:
        json.dump(modules(), file)
