"""Reads a PyTorch trace that is not valid JSON.

PyTorch's exporter pastes text into the file without escaping it. Its releases have written quotes and backslashes in
names, values that are missing or unquoted, `inf`, decimal commas and stray commas. All of that lies in an event's name,
in its `args`, or outside the events. So each event is parsed on its own, and one that fails loses only the `args` that
we do not use.
"""

from __future__ import annotations

import json
import re
from typing import Any

from ...model.units import plural
from ..io.json_document import parse_json
from ..io.source import Source

_FIRST_EVENT = re.compile(r'(?:"traceEvents"\s*:|\A)\s*\[[\s,]*')
_BETWEEN_EVENTS = re.compile(r'(?<=\})[\s,]*(?=\{\s*"(?:ph|name)"\s*:)')
_AFTER_LAST_EVENT = re.compile(r"(?<=\})[\s,]*\](?=\s*(?:[,}]|\Z))")
_NAME = re.compile(r'(?<="name":)\s*"(.*?)"(?=,\s*"(?:pid|ph|cat|tid|ts)":)', re.DOTALL)
_USED_ARGUMENT = re.compile(
    r'"(device|stream|correlation|bytes|size|grid|block|registers per thread|shared memory)":'
    r"\s*(\d+|\[[\d, ]+\])\s*[,}]"
)


def repair(source: Source, text: str) -> dict[str, Any] | None:
    """The document, or None if the file was cut short or has damage of a kind that PyTorch does not cause."""
    start = _FIRST_EVENT.search(text)
    end = start and _AFTER_LAST_EVENT.search(text, max(start.end(), text.rfind('"ph":')))
    if not (start and end and text.rstrip().endswith("]" if text.lstrip().startswith("[") else "}")):
        return None
    events, repaired = [], 0
    try:
        for piece in _BETWEEN_EVENTS.split(text[start.end() : end.start()]):
            try:
                events.append(parse_json(piece))
            except ValueError:
                events.append(_event(piece))
                repaired += 1
        document = {"traceEvents": events, **_header(text[: start.start()] + text[end.end() :])}
    except ValueError:
        return None
    where = f"{plural(repaired, 'event')} had to be repaired" if repaired else "the fault lies outside its events"
    source.warn(f"PyTorch wrote this file as invalid JSON. It was read whole: {where}.")
    return document


def _event(piece: str) -> dict[str, Any]:
    head, has_args, args = piece.partition('"args":')
    if re.search(r'"(ph|cat|ts|dur|args)":', args):
        raise ValueError("two events have run together")
    head = (head if has_args else head.removesuffix("}")).rstrip(" ,\r\n\t") + "}"
    try:
        event: dict[str, Any] = parse_json(head)
    except ValueError:
        if head.count('"ph":') != 1 or head.count('"name":') != 1:
            raise
        event = parse_json(_NAME.sub(lambda name: json.dumps(name[1]), head, count=1))
    return {**event, "args": {key: parse_json(value) for key, value in _USED_ARGUMENT.findall(args)}}


def _header(text: str) -> dict[str, Any]:
    """The two values that we use from outside the events."""
    found = {}
    for key in ("baseTimeNanoseconds", "deviceProperties"):
        if match := re.search(rf'"{key}":\s*(\d+|\[[^\]]*\])', text):
            found[key] = parse_json(re.sub(r",(?=\s*[\]}])", "", match[1]))
    return found
