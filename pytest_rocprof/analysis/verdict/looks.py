"""When the sequential gate looks at its measurements."""

from __future__ import annotations

#: A suspect is always confirmed in at least this many processes, so that one odd process is outvoted.
CONFIRMING_PROCESSES = 3


def looks(processes: int) -> tuple[int, ...]:
    """The process counts after which tests are judged. Whatever is not `unchanged` goes on to the next."""
    if processes == 2:
        return (1, 2)
    return tuple(sorted({1, CONFIRMING_PROCESSES, max(processes, 1)}))
