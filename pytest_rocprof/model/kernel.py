"""What identifies a kernel, and what it was compiled to use."""

from __future__ import annotations

from typing import NamedTuple

Shape = tuple[int, ...]


class Kernel(NamedTuple):
    """A kernel is its name and launch shape. The grid counts work-items, not blocks; `()` is unknown."""

    name: str
    grid: Shape = ()
    block: Shape = ()


class Resources(NamedTuple):
    """Per-launch resources, None where the profiler does not record them."""

    vgpr: int | None = None
    agpr: int | None = None
    sgpr: int | None = None
    lds_bytes: int | None = None
    scratch_bytes: int | None = None
