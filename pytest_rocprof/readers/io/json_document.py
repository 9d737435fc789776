"""Parses a JSON file, and says where one is not valid."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from ...text import to_text
from .source import Source

#: What Python raises where a record lacks a field, or has one of another type.
WRONG_LAYOUT = (LookupError, TypeError, ValueError, AttributeError, OverflowError)


def starts_json(source: Source) -> bool:
    return source.head_text.lstrip().startswith(("{", "["))


def parse_json(text: str) -> Any:
    """Profilers copy names into strings without escaping their control characters, so those are allowed."""
    return json.loads(text, strict=False)


def read_json(source: Source, repair: Callable[[Source, str], Any] | None = None) -> Any:
    """`repair` is given the text only if that does not parse. It returns the document, or None if it cannot."""
    text = to_text(source.read())
    try:
        try:
            return parse_json(text)
        except json.JSONDecodeError as error:
            if repair and (document := repair(source, text)) is not None:
                return document
            raise _explain(source, text, error) from None
    except RecursionError:
        raise source.error("its JSON is nested some thousand levels deep, past the limit. Is this a trace?") from None
    except ValueError:
        raise source.error("its JSON holds a number of thousands of digits, past the limit. Is this a trace?") from None


def _explain(source: Source, text: str, error: json.JSONDecodeError) -> Exception:
    closed = text.rstrip().endswith(("}", "]")) and any(text.find(closer, error.pos) >= 0 for closer in "}]")
    if error.msg.startswith("Unterminated") or not (closed or error.msg.startswith("Extra")):
        last_line = text.count("\n") + 1
        return source.cut_short(f"its JSON is still open at the end, on line {last_line:,}")
    around = text[max(error.pos - 30, 0) : error.pos + 30]
    return source.error(
        f"line {error.lineno:,}, column {error.colno:,}, is not valid JSON: {around!r}. "
        "Correct that place in an editor, or record again."
    )
