"""The Chrome traces that `convert` and `--rocprof-trace` write. Unlike PyTorch's, one can hold several processes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ...model.device import Device
from ...model.kernel import Resources
from ...model.trace import Trace
from ..io.source import Source
from ..io.table import BLOCK, COUNTER, GRID, Records
from .conventions import to_trace

#: The document's list of processes.
KEY = "rocprofProcesses"

_Event = Mapping[str, Any]
_SPAN = ("name", "start", "end", "correlation")
_HOSTED = {"user_annotation": "ranges", "hip_runtime": "calls", "allocation": "allocations"}


def wrote(source: Source) -> bool:
    return f'"{KEY}"' in source.head_text[:200]


def read(document: _Event) -> list[Trace]:
    events = document["traceEvents"]
    owners = {e["pid"]: e["args"]["process"] for e in events if e["ph"] == "M" and e["name"] == "process_name"}
    slices = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            slices[owners[event["pid"]]].append(event)
    return [_process(about, slices[position]) for position, about in enumerate(document[KEY])]


def _process(about: _Event, slices: Sequence[_Event]) -> Trace:
    counters = list(dict.fromkeys(name for event in slices for name in event.get("args", {}).get("counters", ())))
    launch = (
        "queued",
        "device",
        "queue",
        "stream",
        *GRID,
        *BLOCK,
        *Resources._fields,
        *(COUNTER + name for name in counters),
    )
    fields = {"kernels": (*_SPAN, *launch), "copies": (*_SPAN, "device", "size")}
    records = Records(fields | dict.fromkeys(_HOSTED.values(), (*_SPAN, "thread", "size")))
    for event in slices:
        args, start = event.get("args", {}), int(about["originNs"]) + round(event["ts"] * 1000)
        span = event["name"], start, start + round(event["dur"] * 1000), args.get("correlation", 0)
        if event["cat"] == "kernel":
            values = (args.get("counters", {}).get(name, math.nan) for name in counters)
            records.add("kernels", *span, start - args.get("waited_ns", 0), *_launch(args), *values)
        elif event["cat"] == "gpu_memcpy":
            records.add("copies", *span, args.get("device", 0), args.get("bytes", 0))
        elif event["cat"] in _HOSTED:
            records.add(_HOSTED[event["cat"]], *span, args.get("thread", 0), args.get("bytes", 0))
    trace = to_trace(records.tables(), None if about["pid"] is None else int(about["pid"]))
    if not any("waited_ns" in event.get("args", ()) for event in slices):
        trace.dispatches.queued_ns = None
    trace.serialised, trace.dropped = bool(about["counterPass"]), int(about["lost"])
    if not any("stream" in event.get("args", ()) for event in slices):
        trace.dispatches.queue = None
    trace.error = str(about.get("error", ""))
    trace.devices = {int(number): _device(gpu) for number, gpu in about["devices"].items()}
    return trace


def _device(gpu: _Event) -> Device:
    names = str(gpu["product"]), str(gpu["architecture"])
    return Device(*names, int(gpu["compute_units"]), str(gpu["card"]), str(gpu.get("pci_id", "")))


def _launch(args: _Event) -> list[int]:
    grid, block = (args.get(key) or [0] * 3 for key in ("work-items", "workgroup"))
    resources = (args.get(name, -1) for name in Resources._fields)
    return [args.get("device", 0), args.get("stream", 0), args.get("hip_stream", 0), *grid, *block, *resources]
