"""Turns the bytes of a user's file into text, and keeps text from running as a formula in a spreadsheet."""

from __future__ import annotations

import re
from json import detect_encoding

#: The name of the codec for a file that starts with the given bytes: UTF-8, UTF-16 or UTF-32, with or without a BOM.
encoding_of = detect_encoding


_FORMULA = re.compile(r"'*\s*[=+@-]")
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5}|U0010[0-9a-f]{4}|[ntr])")


def to_text(data: bytes | bytearray, errors: str = "replace") -> str:
    """Decode a file, or its start. A byte that is not valid becomes U+FFFD, unless `errors` is `strict`."""
    return data.decode(encoding_of(data), errors)


def to_cell(text: str) -> str:
    """Spell text for a CSV file: a formula gets a leading apostrophe, and a control character becomes an escape."""
    text = _ESCAPE.sub(r"\\x5c\1", text)
    if not text.isprintable():
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return "'" + text if _FORMULA.match(text) else text


def from_cell(cell: str) -> str:
    """The inverse of `to_cell`."""
    text = cell.removeprefix("'") if _FORMULA.match(cell) else cell
    return _ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), text)
