"""The CUDA driver that the test loaded, whichever framework brought it."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from ...devices.nvidia import pci_id_at, uuid_card
from ...errors import MeasureError
from ...model.device import Device
from ..libraries import loaded_libraries

_MULTIPROCESSORS, _L2_BYTES, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 16, 38, 75, 76
_EVICTION_L2_MULTIPLE = 4
_FAULT = "A kernel may have faulted: run the test with CUDA_LAUNCH_BLOCKING=1 to find it."


class Cuda:
    def __init__(self) -> None:
        self._drivers: list[ctypes.CDLL] = []
        self._ballast: dict[int, ctypes.c_uint64] = {}

    def synchronize(self) -> None:
        for context in self._contexts():
            with self._entered(context):
                self._call("cuCtxSynchronize")

    def evict_caches(self) -> None:
        """Overwrite the L2 of each GPU in use. The memory comes from the driver, so no framework counts it."""
        for context in self._contexts():
            with self._entered(context):
                size = ctypes.c_size_t(_EVICTION_L2_MULTIPLE * self._attribute(_L2_BYTES, self._int("cuCtxGetDevice")))
                ballast = self._ballast.setdefault(context, ctypes.c_uint64())
                if not ballast:
                    self._call("cuMemAlloc_v2", ctypes.byref(ballast), size)
                self._call("cuMemsetD8_v2", ballast, 0, size)

    def release(self) -> None:
        ballast, self._ballast = self._ballast, {}
        for context in ballast.keys() & set(self._contexts()):
            with self._entered(context):
                self._drivers[0].cuMemFree_v2(ballast[context])

    def device(self, ordinal: int) -> Device:
        handle = self._int("cuDeviceGet", ordinal)
        name, address, serial = (ctypes.create_string_buffer(size) for size in (256, 32, 16))
        self._call("cuDeviceGetName", name, len(name), handle)
        self._call("cuDeviceGetPCIBusId", address, len(address), handle)
        self._call("cuDeviceGetUuid_v2", serial, handle)  # Under MIG, this version gives the slice's own UUID.
        major, minor = (self._attribute(part, handle) for part in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR))
        card, pci_id = uuid_card(serial.raw.hex()), pci_id_at(address.value.decode())
        multiprocessors = self._attribute(_MULTIPROCESSORS, handle)
        return Device(name.value.decode(), f"sm_{major}{minor}", multiprocessors, card, pci_id)

    def _contexts(self) -> list[int]:
        """The thread's context and each active primary one. Creating one would take hundreds of MB on an idle GPU."""
        self._drivers = self._drivers or loaded_libraries("libcuda")
        count, context = ctypes.c_int(), ctypes.c_void_p()
        if not self._drivers or self._drivers[0].cuDeviceGetCount(ctypes.byref(count)):
            return []  # The test has not started CUDA yet.
        self._call("cuCtxGetCurrent", ctypes.byref(context))
        found = [context.value]
        for ordinal in range(count.value):
            handle, flags, active = self._int("cuDeviceGet", ordinal), ctypes.c_uint(), ctypes.c_int()
            self._call("cuDevicePrimaryCtxGetState", handle, ctypes.byref(flags), ctypes.byref(active))
            if active:
                self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), handle)
                self._call("cuDevicePrimaryCtxRelease_v2", handle)
                found.append(context.value)
        return list(dict.fromkeys(filter(None, found)))

    @contextmanager
    def _entered(self, context: int) -> Iterator[None]:
        self._call("cuCtxPushCurrent_v2", ctypes.c_void_p(context))
        try:
            yield
        finally:
            self._drivers[0].cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))

    def _attribute(self, attribute: int, handle: int) -> int:
        return self._int("cuDeviceGetAttribute", attribute, handle)

    def _int(self, function: str, *arguments: int) -> int:
        value = ctypes.c_int()
        self._call(function, ctypes.byref(value), *arguments)
        return value.value

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._drivers[0], function)(*arguments):
            name = ctypes.c_char_p()
            self._drivers[0].cuGetErrorName(status, ctypes.byref(name))
            advice = "Cold-cache mode needs some free GPU memory." if function == "cuMemAlloc_v2" else _FAULT
            raise MeasureError(f"{function} failed with {name.value.decode() if name.value else status}. {advice}")
