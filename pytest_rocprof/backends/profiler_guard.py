"""Stops a measured test from starting torch.profiler, which would take the capture's records or crash its exit."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

from ..errors import MeasureError


class ProfilerGuard:
    """It refuses the profiler before that starts, so the later tests in the process can still be measured."""

    def __init__(self, backend: str, *, allow_cpu: bool) -> None:
        self._message = (
            f"the test runs torch.profiler itself, which cannot record beside the {backend} backend. "
            "Move that profiling to a test without the gpu_profile marker."
        )
        self._allow_cpu = allow_cpu
        self._tripped = False
        self._undo: Callable[[], None] | None = None

    def arm(self) -> None:
        """Call it again whenever the test may have imported torch since."""
        module = sys.modules.get("torch.autograd.profiler")
        prepare = getattr(module, "_prepare_profiler", None)
        if self._undo or prepare is None:
            return

        def refuse(config: object, activities: Iterable[Any], *args: object, **kwargs: object) -> object:
            if self._allow_cpu and all(activity.name == "CPU" for activity in activities):
                return prepare(config, activities, *args, **kwargs)
            self._tripped = True
            raise MeasureError(self._message)

        names = vars(module)
        names["_prepare_profiler"] = refuse
        self._undo = lambda: names.update(_prepare_profiler=prepare)

    def disarm(self) -> None:
        """Raises if the test tried to start the profiler, in case the test caught the first error."""
        if self._undo:
            self._undo()
        tripped, self._tripped, self._undo = self._tripped, False, None
        if tripped:
            raise MeasureError(self._message)
