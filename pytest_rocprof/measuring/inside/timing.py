"""One round."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ...backends.protocol import Capture
from ...model.trace import Window


@contextmanager
def timed(capture: Capture, windows: list[Window], *, cold: bool) -> Iterator[None]:
    """Add a window that holds what the body launched and nothing else, as the device is idle at both ends."""
    if cold:
        capture.evict_caches()
    capture.synchronize()
    start_ns = capture.now_ns()
    yield
    capture.synchronize()
    windows.append(Window(start_ns, capture.now_ns()))
