"""A progress bar for long reads."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...model.units import format_bytes

#: A read that ends sooner shows nothing.
DELAY_S = 0.5
_INTERVAL_S = 0.1
_WIDTH = 30


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    """Yield a function that takes the bytes done and their total; None where stderr is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    due, shown = time.monotonic() + DELAY_S, ""

    def show(done: int, total: int) -> None:
        nonlocal due, shown
        if time.monotonic() >= due:
            share = done / max(total, 1)
            bar = ("#" * round(share * _WIDTH)).ljust(_WIDTH, ".")
            due, shown = time.monotonic() + _INTERVAL_S, f"Reading [{bar}] {share:4.0%} of {format_bytes(total)}"
            print(f"\r{shown}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if shown:
            print(f"\r{' ' * len(shown)}\r", end="", file=sys.stderr, flush=True)
