"""The cupti backend inside a measuring process."""

from __future__ import annotations

import ctypes
import mmap
import os
import time
from collections.abc import Mapping, Sequence
from ctypes import CFUNCTYPE, POINTER, byref, c_size_t, c_uint32, c_void_p
from typing import Any

import numpy as np

from ...devices.nvidia import driver_version
from ...errors import MeasureError
from ...model.trace import Trace, Window
from .. import remedies
from ..libraries import loaded_libraries
from ..profiler_guard import ProfilerGuard
from ..protocol import Request
from . import records
from .cuda import Cuda
from .library import NOT_FOUND, find_cupti

_Requested = CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
_Completed = CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)
#: About 30,000 kernels, so that few rounds are interrupted by a callback. Pages are mapped only as they are filled.
_BUFFER_BYTES = 8 * 2**20
_FLUSH_FORCED = 1
_OTHER_PROFILER = "Another CUPTI user, such as torch.profiler, ran in this process: keep it out of measured tests."


class CuptiCapture:
    def __init__(self, request: Request) -> None:
        self._kinds = [records.CONCURRENT_KERNEL, records.MEMCPY, records.PEER_MEMCPY, records.MEMSET]
        self._kinds += [records.RUNTIME_CALL, records.DRIVER_CALL] if request.api_calls else []
        self._library: Any = None
        self._cuda = Cuda()
        self._guard = ProfilerGuard("cupti", allow_cpu=True)
        self._callbacks = (_Requested(self._lend), _Completed(self._take_back))
        self._lent: dict[int, mmap.mmap] = {}
        self._filled: list[tuple[int, int]] = []
        self._started = (0, 0, 0)

    def start(self) -> None:
        # Loaded only now, so that it is the copy which the test's framework brought, if that has one.
        self._library = self._library or _load()
        self._guard.arm()
        # Every time, as there is one pair of callbacks for the whole process, and the last to register has it.
        self._call("cuptiActivityRegisterCallbacks", *self._callbacks)
        for kind in self._kinds:
            self._call("cuptiActivityEnable", kind)
        self._started = self._clocks()

    def synchronize(self) -> None:
        self._guard.arm()
        self._cuda.synchronize()

    def now_ns(self) -> int:
        now = ctypes.c_uint64()
        self._call("cuptiGetTimestamp", byref(now))
        return now.value

    def stop(self, windows: Mapping[str, Sequence[Window]]) -> Trace:
        try:
            self._cuda.synchronize()
            self._cuda.release()
        finally:
            for kind in self._kinds:
                self._library.cuptiActivityDisable(kind)
            trace, lost_buffers = self._drain()
            self._guard.disarm()
        if lost_buffers:
            raise MeasureError(f"CUPTI gave this test's records to someone else. {_OTHER_PROFILER}")
        self._check_clock()
        used = [column for column in (trace.dispatches.device, trace.copies.device) if column is not None]
        trace.devices = {ordinal: self._cuda.device(ordinal) for ordinal in np.unique(np.concatenate(used)).tolist()}
        version = c_uint32()
        self._call("cuptiGetVersion", byref(version))
        trace.versions = {"cupti": str(version.value)}
        if driver := driver_version():
            trace.versions["nvidia driver"] = driver
        return trace

    def evict_caches(self) -> None:
        self._cuda.evict_caches()

    def _lend(self, address: Any, size: Any, most_records: Any) -> None:
        buffer = mmap.mmap(-1, _BUFFER_BYTES, flags=mmap.MAP_PRIVATE)
        address[0], size[0], most_records[0] = ctypes.addressof(ctypes.c_char.from_buffer(buffer)), len(buffer), 0
        self._lent[address[0]] = buffer

    def _take_back(self, context: int, stream: int, address: int, size: int, valid_bytes: int) -> None:
        """CUPTI may call this on its own thread in the middle of a round, so decoding waits for `stop`."""
        if address in self._lent:
            self._filled.append((address, valid_bytes))

    def _drain(self) -> tuple[Trace, int]:
        """The records, and how many of our buffers never came back."""
        self._call("cuptiActivityFlushAll", _FLUSH_FORCED)
        decoder, next_record = records.Decoder(self._callback_name), self._library.cuptiActivityGetNextRecord
        filled, self._filled = self._filled, []
        for address, valid_bytes in filled:
            buffer, record = memoryview(self._lent.pop(address)), c_void_p()
            arguments = (c_void_p(address), c_size_t(valid_bytes), byref(record))
            while next_record(*arguments) == 0 and record.value:
                decoder.add(buffer, record.value - address)
        dropped = c_size_t()
        self._call("cuptiActivityGetNumDroppedRecords", None, 0, byref(dropped))
        trace = decoder.recording.trace()
        trace.dropped = dropped.value + decoder.untimed
        lost, self._lent = self._lent, {}
        _NEVER_FREED.extend(lost.values())
        return trace, len(lost)

    def _clocks(self) -> tuple[int, int, int]:
        return time.monotonic_ns(), self.now_ns(), time.monotonic_ns()

    def _check_clock(self) -> None:
        """torch.profiler switches CUPTI to the CPU's cycle counter for good, which would stretch every duration."""
        (before, first, after), (last_before, last, last_after) = self._started, self._clocks()
        if not 0.99 * (last_before - after) <= last - first <= 1.01 * (last_after - before):
            raise MeasureError(
                f"CUPTI's clock did not count nanoseconds during this test. {_OTHER_PROFILER} "
                "If there is none, the system's time was set meanwhile: run again."
            )

    def _callback_name(self, domain: int, callback: int) -> str:
        name = ctypes.c_char_p()
        self._library.cuptiGetCallbackName(domain, callback, byref(name))
        return (name.value or b"unknown call").decode()

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, function)(*arguments):
            name = ctypes.c_char_p()
            self._library.cuptiGetResultString(status, byref(name))
            failure = f"{function} failed with {name.value.decode() if name.value else status}."
            advice = remedies.find_remedy(remedies.CUPTI, failure)
            raise MeasureError(f"{failure} {advice or 'Try --rocprof-backend=torch, or run `rocprof-gate doctor`.'}")


#: Buffers that CUPTI or another of its users may still write to.
_NEVER_FREED: list[mmap.mmap] = []


def _load() -> ctypes.CDLL:
    if loaded := loaded_libraries("libcupti"):
        return loaded[0]
    path = find_cupti(os.environ)
    if path is None:
        raise MeasureError(NOT_FOUND)
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise MeasureError(f"cannot load CUPTI: {error}. Put a working one first on LD_LIBRARY_PATH.") from error
