"""Keeps text from tests and traces harmless on a terminal or in a CI log."""

from __future__ import annotations

import re

# GitHub obeys `::name::` after any indent, and `##[name]` anywhere in a line; Azure does so with `##vso[name]`.
_LEADING_COMMAND = re.compile(r"^( *)::", re.MULTILINE)
_INLINE_COMMAND = re.compile(r"(##(?:vso)?)\[", re.IGNORECASE)


def printable(text: str, *, lines: bool = False) -> str:
    """Spell out control characters, such as escape sequences; `lines` keeps line breaks."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or (lines and c == "\n") else ascii(c)[1:-1] for c in text)


def log_safe(text: str) -> str:
    """Whole lines for a terminal, none of which a CI runner would take for a command."""
    text = "\n".join(map(printable, text.split("\n")))
    return _INLINE_COMMAND.sub(r"\1\\[", _LEADING_COMMAND.sub(r"\1\\::", text))


def clip(text: str, width: int) -> str:
    """Cut the middle out of a long text: both ends of a test id say something."""
    if len(text) <= width:
        return text
    tail = (width - 3) // 2
    return f"{text[: width - 3 - tail]}...{text[-tail:]}"
