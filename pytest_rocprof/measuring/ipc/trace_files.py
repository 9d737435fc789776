"""Hands a trace from a measuring process to the gate: columns as arrays, the rest as JSON, and no pickles."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ...model.device import Device
from ...model.kernel import Kernel, Resources
from ...model.trace import Dispatches, Spans, Trace

_SPANS = ("copies", "allocations", "calls", "ranges")


def save_trace(trace: Trace | None, path: Path) -> str:
    """Returns the file's name, or nothing where there was no trace."""
    if trace is None:
        return ""
    arrays: dict[str, Any] = {
        f"{table}/{name}": column
        for table in ("dispatches", *_SPANS)
        for name, column in vars(getattr(trace, table)).items()
        if isinstance(column, np.ndarray)
    }
    arrays |= {f"counters/{name}": column for name, column in trace.dispatches.counters.items()}
    rest = {
        "kernels": trace.dispatches.kernels,
        "resources": trace.dispatches.resources,
        "names": {table: getattr(trace, table).names for table in _SPANS},
        "devices": [(key, asdict(device)) for key, device in trace.devices.items()],
        "plain": {name: getattr(trace, name) for name in ("pid", "versions", "serialised", "dropped", "warnings")},
    }
    with path.open("wb") as file:
        np.savez(file, rest=np.frombuffer(json.dumps(rest, default=int).encode(), np.uint8), **arrays)
    return path.name


def load_trace(path: Path) -> Trace:
    with np.load(path) as file:
        arrays = dict(file)
    rest = json.loads(arrays["rest"].tobytes())

    def columns(table: str) -> dict[str, Any]:
        return {key.partition("/")[2]: column for key, column in arrays.items() if key.startswith(f"{table}/")}

    dispatches = Dispatches(
        kernels=[Kernel(name, tuple(grid), tuple(block)) for name, grid, block in rest["kernels"]],
        resources=[Resources(*used) for used in rest["resources"]],
        counters=columns("counters"),
        **columns("dispatches"),
    )
    spans: dict[str, Any] = {table: Spans(rest["names"][table], **columns(table)) for table in _SPANS}
    devices = {key: Device(**device) for key, device in rest["devices"]}
    return Trace(dispatches, devices=devices, **spans, **rest["plain"])
