"""Parses a JSON trace, and says what is wrong with one that does not parse."""

from __future__ import annotations

import json
from typing import Any

from .source import Source


def starts_json(source: Source) -> bool:
    return source.head_text.lstrip().startswith(("{", "["))


def read_json(source: Source) -> Any:
    text = source.read().decode(source.encoding, errors="replace")
    try:
        # Profilers copy names into strings without escaping their control characters.
        return json.loads(text, strict=False)
    except RecursionError:
        raise source.error("its JSON is nested some thousand levels deep, past the limit. Is this a trace?") from None
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or not any(closer in text[error.pos :] for closer in "}]"):
            raise source.cut_short(f"its JSON is still open at the end, on line {error.lineno:,}") from None
        raise source.error(
            f"line {error.lineno:,}, column {error.colno:,}: not valid JSON ({error.msg}). "
            "Copy the file again, or pass another format of the same run."
        ) from None
