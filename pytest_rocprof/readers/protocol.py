"""What a reader of one trace format provides."""

from __future__ import annotations

from typing import Protocol

from ..model.trace import Trace
from .io.source import Source

__all__ = ["Reader", "Source"]


class Reader(Protocol):
    """One trace format. Return instances from the `rocprof_readers` hook."""

    #: The format, as messages name it.
    name: str

    def accepts(self, source: Source) -> bool:
        """Whether the file is of this format. It is asked of every file in a folder, so it looks at the start only."""

    def read(self, source: Source) -> list[Trace]:
        """One trace for each process in the file, with or without kernels. A damaged file raises `source.error()`."""
