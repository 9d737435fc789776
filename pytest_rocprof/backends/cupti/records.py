"""Turns CUPTI's activity records into a trace.

Each CUPTI release appends fields to its records. The ones read here have kept their offsets since CUDA 11.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Sequence
from mmap import mmap
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...model.kernel import Kernel, Resources
from ...model.names import canonical
from ...model.rounds import StartIndex
from ...model.trace import Dispatches, Ints, Spans, Trace, Window
from ..recording import FILL, ON_DEVICE, ON_HOST, TO_DEVICE, TO_HOST

#: CUpti_ActivityKind
MEMCPY, MEMSET, DRIVER_CALL, RUNTIME_CALL, CONCURRENT_KERNEL, PEER_MEMCPY = 1, 2, 4, 5, 10, 22

_LAUNCH = r"Launch(Cooperative)?Kernel|GraphLaunch"
_BEGIN_CAPTURE, _END_CAPTURE = r"StreamBegin(Capture|Recapture)", r"StreamEndCapture"
#: The API calls that are always traced. They tell when work was queued, and whether a launch left no record.
NEEDED_CALLS = re.compile(f"{_LAUNCH}|{_BEGIN_CAPTURE}|{_END_CAPTURE}|Memcpy(?!.*Node)|cu(da)?Memset|cuCtxSynchronize")

_Records = NDArray[np.void]


def _layout(**fields: tuple[str, int]) -> np.dtype[Any]:
    return np.dtype(fields)  # type: ignore[call-overload,no-any-return]


_TIMES = {"start": ("i8", 16), "end": ("i8", 24)}
_KIND = _layout(kind=("u4", 0))
_KERNEL = _layout(
    registers=("u2", 6),
    **_TIMES,
    device=("u4", 40),
    stream=("u4", 48),
    shape=("V36", 52),
    correlation=("u4", 92),
    name=("u8", 104),
)
#: The grid in blocks, the block, static and dynamic shared memory, and local memory per thread.
_SHAPE = Struct("<8iI")
_COPY = _layout(
    kind=("u4", 0),
    direction=("u1", 4),
    bytes=("i8", 8),
    **_TIMES,
    device=("u4", 32),
    correlation=("u4", 44),
    peer_correlation=("u4", 60),
)
_CALL = _layout(
    kind=("u4", 0),
    callback=("u4", 4),
    start=("i8", 8),
    end=("i8", 16),
    thread=("u4", 28),
    correlation=("u4", 32),
    status=("u4", 36),
)
_DIRECTIONS = {1: TO_DEVICE, 2: TO_HOST, 3: TO_DEVICE, 4: TO_HOST, 9: ON_HOST}


def decode(memory: mmap, offsets: Ints, call_name: Callable[[int, int], str], rounds: Sequence[Window]) -> Trace:
    """Read the records at `offsets`. `call_name` names an API call, given its record's kind and callback id."""

    def read(layout: np.dtype[Any], at: Ints) -> _Records:
        return np.ndarray((len(memory) - layout.itemsize,), layout, memory, strides=(1,))[at]

    kinds = read(_KIND, offsets)["kind"]
    kernels = read(_KERNEL, offsets[kinds == CONCURRENT_KERNEL])
    copies = read(_COPY, offsets[np.isin(kinds, (MEMCPY, MEMSET, PEER_MEMCPY))])
    copies["correlation"] = np.where(copies["kind"] == PEER_MEMCPY, copies["peer_correlation"], copies["correlation"])
    calls = read(_CALL, offsets[np.isin(kinds, (DRIVER_CALL, RUNTIME_CALL))])
    calls = calls[np.argsort(calls["correlation"], kind="stable")]

    trace = Trace(_dispatches(_timed(kernels), calls), _copies(_timed(copies)), _calls(calls, call_name))
    untimed = len(kernels) + len(copies) - len(trace.dispatches) - len(trace.copies)
    recorded = np.concatenate([kernels["correlation"], copies["correlation"]])
    trace.dropped = untimed + _lost_launches(trace.calls, calls["status"] == 0, recorded, rounds)
    return trace


def _timed(work: _Records) -> _Records:
    """CUPTI leaves the times at 0 when it had no device memory to keep them in."""
    timed: _Records = work[(work["start"] > 0) & (work["start"] <= work["end"])]
    return timed


def _columns(records: _Records, *fields: str) -> list[Ints]:
    return [records[field].astype(np.int64) for field in fields]


def _numbered(keys: list[Any]) -> tuple[list[Any], Ints]:
    """The distinct keys, and each key's position among them."""
    positions = {key: position for position, key in enumerate(dict.fromkeys(keys))}
    return list(positions), np.fromiter(map(positions.__getitem__, keys), np.int64, len(keys))


def _dispatches(kernels: _Records, calls: _Records) -> Dispatches:
    raw, raw_index = _numbered(kernels[["name", "shape", "registers"]].tolist())
    distinct, index = _numbered([_kernel(*key) for key in raw])  # One name can be at several addresses.
    start_ns, end_ns, device, stream, correlation = _columns(kernels, "start", "end", "device", "stream", "correlation")
    table, resources = [key[0] for key in distinct], [key[1] for key in distinct]
    queued_ns = _queued_ns(kernels, calls)
    return Dispatches(table, resources, index[raw_index], start_ns, end_ns, queued_ns, device, stream, correlation)


def _kernel(name_address: int, shape: bytes, registers: int) -> tuple[Kernel, Resources]:
    *sizes, static_bytes, dynamic_bytes, local_bytes = _SHAPE.unpack(shape)
    block = tuple(sizes[3:])
    grid = tuple(blocks * size for blocks, size in zip(sizes[:3], block, strict=True))
    name = canonical(ctypes.string_at(name_address).decode(errors="replace")) if name_address else "(unnamed)"
    resources = Resources(vgpr=registers, lds_bytes=static_bytes + dynamic_bytes, scratch_bytes=local_bytes)
    return Kernel(name, grid, block), resources


def _copies(copies: _Records) -> Spans:
    kinds = copies[["kind", "direction"]].tolist()
    names, name = _numbered([FILL if kind == MEMSET else _DIRECTIONS.get(way, ON_DEVICE) for kind, way in kinds])
    start_ns, end_ns, device, correlation, size_bytes = _columns(
        copies, "start", "end", "device", "correlation", "bytes"
    )
    return Spans(names, name, start_ns, end_ns, None, device, correlation, size_bytes)


def _calls(calls: _Records, call_name: Callable[[int, int], str]) -> Spans:
    ids, id_index = np.unique(calls["kind"] << 16 | calls["callback"], return_inverse=True)
    names, index = _numbered([re.sub(r"_v\d+$", "", call_name(*divmod(key, 1 << 16))) for key in ids.tolist()])
    start_ns, end_ns, thread, correlation = _columns(calls, "start", "end", "thread", "correlation")
    return Spans(names, index[id_index], start_ns, end_ns, thread, None, correlation)


def _queued_ns(work: _Records, calls: _Records) -> Ints:
    """When the host queued each record's work. Unlike the GPU's times, this is exactly on the clock of the rounds.

    Libraries such as cuBLAS can launch without an API record. Correlation ids count up, so such work takes the time
    of the next traced call. That is in the same round: at the latest, it is the synchronisation that ends the round.
    """
    queued_ns, ids = work["start"].astype(np.int64), calls["correlation"]
    position = np.searchsorted(ids, work["correlation"])
    known = (position < len(ids)) & (work["correlation"] >= ids[0]) if len(ids) else np.zeros(len(work), np.bool_)
    queued_ns[known] = calls["start"][position[known]]
    return queued_ns


def _lost_launches(calls: Spans, succeeded: NDArray[np.bool_], recorded: Ints, rounds: Sequence[Window]) -> int:
    """Launches in measured rounds for which CUPTI recorded no work, and reported no drop. Graphs are prone to this."""
    assert calls.correlation is not None

    def named(pattern: str) -> NDArray[np.bool_]:
        return np.array([bool(re.search(pattern, name)) for name in calls.names], np.bool_)[calls.name]

    # Work belongs to the last call at or before its id. A runtime call and the driver call inside it are one launch,
    # so a call is also accounted for if it overlaps one that has work.
    owners = np.searchsorted(calls.correlation, recorded, side="right") - 1
    owners = owners[owners >= 0]
    begun = np.searchsorted(np.sort(calls.start_ns[owners]), calls.end_ns, side="right")
    has_work = begun > np.searchsorted(np.sort(calls.end_ns[owners]), calls.start_ns)
    # A launch on a stream that is being captured into a graph runs nothing.
    capturing = np.cumsum(named(_BEGIN_CAPTURE) & succeeded) > np.cumsum(named(_END_CAPTURE))
    empty = named(_LAUNCH) & succeeded & ~capturing & ~has_work
    return len(StartIndex(calls.start_ns[empty]).within(rounds).row)
