"""Keeps text from tests and traces harmless on a terminal or in a CI log."""

from __future__ import annotations


def printable(text: str, *, lines: bool = False) -> str:
    """Spell out control characters, such as escape sequences; `lines` keeps line breaks."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or (lines and c == "\n") else ascii(c)[1:-1] for c in text)
