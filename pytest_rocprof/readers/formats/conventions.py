"""What several formats say in their own ways, said in one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from ...model.device import Device, card_id
from ...model.trace import Spans, Trace
from ..io.table import BLOCK, GRID, Table, to_dispatches, to_spans

_DIRECTION = re.compile(r"(host|device|peer)_?to_?(host|device|peer)|\b([hdp])(?:to|2)([hdp])\b", re.IGNORECASE)
_SIDES = {"h": "host", "d": "device", "p": "device"}
#: The runtime's names for what it lists among kernels, but is none.
_MEMORY_OPERATION = re.compile(r"Copy(Host|Device|Buffer|Image)\w*|Fill(Buffer|Image)|(Read|Write)Buffer\w*")
_NO_WORK = frozenset({"Unknown command type", "Marker", "InternalMarker", "Barrier", "<barrier packet>"})
#: These launch calls take the grid in work-items. All others take it in blocks.
_WORK_ITEM_LAUNCHES = ("hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel")


def copy_name(text: str) -> str:
    """`host to device` and its like, or `fill`."""
    if match := _DIRECTION.search(text):
        return " to ".join(_SIDES[side[0].lower()] for side in match.groups() if side)
    return "fill" if re.search("fill|memset", text, re.IGNORECASE) else text.removeprefix("MEMORY_COPY_")


def is_memory_operation(name: str) -> bool:
    return _MEMORY_OPERATION.fullmatch(name) is not None


def is_kernel(name: str) -> bool:
    return name not in _NO_WORK and not is_memory_operation(name)


def counts_blocks(launch_call: str) -> bool:
    return not launch_call.startswith(_WORK_ITEM_LAUNCHES)


def grids_to_work_items(kernels: Table, in_blocks: NDArray[np.bool_]) -> None:
    for grid, block in zip(GRID, BLOCK, strict=True):
        kernels.numbers[grid] = kernels.numbers[grid].astype(np.int64) * np.where(in_blocks, kernels.numbers[block], 1)


def agent_number(text: str) -> int:
    """`4`, `Agent 4` and `GPU 4` are all 4."""
    match = re.search(r"\d{1,18}", text)
    return int(match[0]) if match else -1


def amd_device(product: object, architecture: object, compute_units: int, gpu_id: object) -> Device:
    """`gpu_id` is the driver's number for the card."""
    card = card_id(f"kfd-{gpu_id}") if gpu_id else ""
    return Device(str(product or ""), str(architecture or ""), int(compute_units), card)


def assign_device(traces: Iterable[Trace], devices: Iterable[Device]) -> None:
    """For formats that number GPUs one way in their list and another in their records: right only if all are alike."""
    if len(kinds := set(devices)) == 1:
        for trace in traces:
            used = trace.dispatches.device
            trace.devices = dict.fromkeys([] if used is None else np.unique(used).tolist(), *kinds)


def to_copies(table: Table | None) -> Spans:
    """A copy belongs to its GPU: the destination, unless that is the host."""
    if table is not None and "source_device" in table.numbers and "device" in table.numbers:
        to_host = table.labels["name"].map(lambda name: copy_name(name) == "device to host", np.bool_)
        table.numbers["device"] = np.where(to_host, table.numbers["source_device"], table.numbers["device"])
    return to_spans(table, copy_name)


def _allocation_name(text: str) -> str:
    return "free" if "free" in text.lower() else "allocate"


def to_trace(tables: Mapping[str, Table], pid: int | None = None) -> Trace:
    """One process, from whichever are there of `kernels`, `copies`, `allocations`, `calls` and `ranges`."""
    dispatches = to_dispatches(tables.get("kernels", Table()))
    return Trace(
        dispatches=dispatches,
        copies=to_copies(tables.get("copies")),
        allocations=to_spans(tables.get("allocations"), _allocation_name),
        calls=to_spans(tables.get("calls")),
        ranges=to_spans(tables.get("ranges")),
        pid=pid,
        serialised=bool(dispatches.counters),
    )


def to_traces(tables: Mapping[str, Table]) -> list[Trace]:
    """One trace for each `pid`. Rows with none go to the first process."""
    split = {kind: table.by_process() for kind, table in tables.items()}
    pids: list[int | None] = list(dict.fromkeys(pid for parts in split.values() for pid in parts if pid is not None))
    pids = pids or [None]
    for parts in split.values():
        if None in parts:
            parts[pids[0]] = parts.pop(None)
    return [to_trace({kind: parts[pid] for kind, parts in split.items() if pid in parts}, pid) for pid in pids]
