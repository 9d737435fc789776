"""CUPTI's activity records. Each release appends fields, and those read here have kept their places since CUDA 11."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable
from struct import Struct

from ...model.kernel import Kernel, Resources
from ...model.names import canonical
from ..recording import FILL, ON_DEVICE, ON_HOST, TO_DEVICE, TO_HOST, Recording

MEMCPY, MEMSET, DRIVER_CALL, RUNTIME_CALL, CONCURRENT_KERNEL, PEER_MEMCPY = 1, 2, 4, 5, 10, 22

_KIND = Struct("<I")
# Registers, start, end, device, stream, the 36 bytes of _SHAPE, correlation, name.
_KERNEL = Struct("<6xH8xQQ8xI4xI36s4xI8xQ")
# Grid in blocks, block, static and dynamic shared memory, local memory per thread.
_SHAPE = Struct("<8iI")
# Direction, bytes, start, end, device, correlation.
_COPY, _PEER_COPY = Struct("<4xB3xQQQI8xI"), Struct("<4xB3xQQQI24xI")
# Callback, start, end, thread, correlation.
_CALL = Struct("<4xIQQ4xII")
_DIRECTIONS = {1: TO_DEVICE, 2: TO_HOST, 3: TO_DEVICE, 4: TO_HOST, 9: ON_HOST}
_CALLBACK_DOMAINS = {DRIVER_CALL: 1, RUNTIME_CALL: 2}


class Decoder:
    def __init__(self, callback_name: Callable[[int, int], str]) -> None:
        self.recording = Recording()
        #: Records for which CUPTI had no room to keep the times.
        self.untimed = 0
        self._callback_name = callback_name
        self._kernels: dict[tuple[int, bytes, int], int] = {}

    def add(self, buffer: memoryview, offset: int) -> None:
        [kind] = _KIND.unpack_from(buffer, offset)
        if kind == CONCURRENT_KERNEL:
            registers, start_ns, end_ns, device, stream, shape, correlation, name = _KERNEL.unpack_from(buffer, offset)
            if self._timed(start_ns, end_ns):
                self.recording.launch(
                    self._kernel(name, shape, registers), start_ns, end_ns, device, stream, correlation
                )
        elif kind in (MEMCPY, MEMSET, PEER_MEMCPY):
            layout = _PEER_COPY if kind == PEER_MEMCPY else _COPY
            direction, size_bytes, start_ns, end_ns, device, correlation = layout.unpack_from(buffer, offset)
            if self._timed(start_ns, end_ns):
                name = FILL if kind == MEMSET else _DIRECTIONS.get(direction, ON_DEVICE)
                self.recording.copies.add(name, start_ns, end_ns, device, correlation, size_bytes)
        elif kind in _CALLBACK_DOMAINS:
            callback, start_ns, end_ns, thread, correlation = _CALL.unpack_from(buffer, offset)
            name = re.sub(r"_v\d+$", "", self._callback_name(_CALLBACK_DOMAINS[kind], callback))
            self.recording.calls.add(name, start_ns, end_ns, thread, correlation)

    def _timed(self, start_ns: int, end_ns: int) -> bool:
        timed = 0 < start_ns <= end_ns
        self.untimed += not timed
        return timed

    def _kernel(self, name_address: int, shape: bytes, registers: int) -> int:
        key = (name_address, shape, registers)
        if key not in self._kernels:
            *sizes, static_bytes, dynamic_bytes, local_bytes = _SHAPE.unpack(shape)
            block = tuple(sizes[3:])
            grid = tuple(blocks * size for blocks, size in zip(sizes[:3], block, strict=True))
            name = canonical(ctypes.string_at(name_address).decode(errors="replace")) if name_address else "(unnamed)"
            resources = Resources(vgpr=registers, lds_bytes=static_bytes + dynamic_bytes, scratch_bytes=local_bytes)
            self._kernels[key] = self.recording.kernel(Kernel(name, grid, block), resources)
        return self._kernels[key]
