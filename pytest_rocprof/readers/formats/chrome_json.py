"""Chrome traces. One that neither rocprof nor this package wrote is read as PyTorch's."""

from __future__ import annotations

from ...model.trace import Trace
from ..io.json_document import read_json, starts_json
from ..io.source import Source
from . import kineto, kineto_repair, own_timeline
from .rocprof import json_file as legacy_json

# PyTorch lists devices and process groups before the events, at any length.
_SIGNS = ('"traceEvents"', '"deviceProperties"', '"ph"', f'"{own_timeline.KEY}"')


class ChromeJson:
    name = "Chrome trace (PyTorch, rocprof)"

    def accepts(self, source: Source) -> bool:
        return starts_json(source) and any(sign in source.head_text for sign in _SIGNS)

    def read(self, source: Source) -> list[Trace]:
        pytorch = not (own_timeline.wrote(source) or '"BeginNs"' in source.head_text)
        document = read_json(source, kineto_repair.repair if pytorch else None)
        if isinstance(document, list):
            document = {"traceEvents": document}
        if "traceEvents" not in document and not source.named:
            return []
        if own_timeline.KEY in document:
            return own_timeline.read(document)
        events = [event for event in document["traceEvents"] if event.get("ph") == "X"]
        if any(legacy_json.wrote(event) for event in events):
            return legacy_json.read(events, document.get("otherData", {}))
        return kineto.read(events, document)
