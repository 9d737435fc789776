"""Which runs measure the same thing, and so may be compared or merged."""

from __future__ import annotations

from ..errors import MismatchError
from .device import Device
from .run import IMPORTED, Run


def describe(run: Run) -> str:
    return f"{run.device}, " + ("from a trace file" if run.backend == IMPORTED else f"with the {run.backend} backend")


def same_kind(first: Run, second: Run) -> bool:
    """Backend, product, architecture and compute units agree.

    A trace file has no backend, and tools name one product differently, so for those only the architecture and
    compute units count, where both runs know them.
    """
    if IMPORTED not in (first.backend, second.backend):
        return first.backend == second.backend and (first.device == second.device or _blank(first) or _blank(second))
    a, b = first.device, second.device
    pairs = [(a.architecture, b.architecture), (a.compute_units, b.compute_units)]
    return all(x == y for x, y in pairs if x and y)


def require_same_kind(first: Run, second: Run, action: str) -> None:
    if not same_kind(first, second):
        raise MismatchError(
            f"cannot {action} a run on {describe(first)}, and one on {describe(second)}. "
            "Times from different devices or backends say nothing about the code: measure both on the same kind."
        )


def _blank(run: Run) -> bool:
    """An empty shard never learns its device."""
    return run.device == Device() and not any(entry.processes for entry in run.tests.values())
