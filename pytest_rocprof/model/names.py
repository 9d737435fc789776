"""Kernel names: matching them, and shortening them for people."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

_COLLECTIVE = re.compile(r"\b(nccl|rccl|msccl)\w*kernel", re.IGNORECASE)


def matches(name: str, pattern: str) -> bool:
    """Match a glob against the full name, or the name without its `void ` and parameter list."""
    bare = name.removeprefix("void ")
    return name == pattern or any(fnmatchcase(text, pattern) for text in (name, bare, bare.partition("(")[0]))


def is_collective(name: str) -> bool:
    """Collectives wait for other ranks, so most of their time is not their own."""
    return _COLLECTIVE.search(name) is not None


def shorten(names: Iterable[str], width: int = 60) -> dict[str, str]:
    """Map each full name to a short one. Names that differ stay different."""
    short: dict[str, str] = {}
    taken: set[str] = set()
    for name in sorted(set(names)):
        text = name if len(name) <= width else name[: width - 3] + "..."
        short[name] = text if text not in taken else f"{text} #{len(short)}"
        taken.add(short[name])
    return short
