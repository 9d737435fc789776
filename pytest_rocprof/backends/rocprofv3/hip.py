"""The HIP runtime that the test loaded, whichever framework brought it."""

from __future__ import annotations

import ctypes

from ...devices.amd import GPU_ACCESS
from ...errors import MeasureError
from ..libraries import loaded_libraries

_OUT_OF_MEMORY, _NO_DEVICE, _INVALID_DEVICE = 2, 100, 101
_ADVICE = {
    _OUT_OF_MEMORY: "Cold-cache mode needs 512 MiB of free GPU memory.",
    **dict.fromkeys((_NO_DEVICE, _INVALID_DEVICE), f"HIP finds no GPU. {GPU_ACCESS}"),
}
_FAULT = "A kernel may have faulted: run the test with AMD_SERIALIZE_KERNEL=3 to find it."
#: Twice the largest last-level cache, MI300X's.
_EVICTION_BYTES = 512 * 2**20


class Hip:
    def __init__(self) -> None:
        self._runtimes: list[ctypes.CDLL] = []
        self._ballast: dict[int, ctypes.c_void_p] = {}

    def loaded(self) -> bool:
        self._runtimes = self._runtimes or loaded_libraries("libamdhip64")
        return bool(self._runtimes)

    def synchronize(self) -> None:
        """Wait for every visible GPU. A test that has not loaded HIP has nothing to wait for."""
        for runtime in self._runtimes if self.loaded() else ():
            count = ctypes.c_int()
            if runtime.hipGetDeviceCount(ctypes.byref(count)) == _NO_DEVICE:
                continue
            current = _current_device(runtime)
            # hipDeviceSynchronize covers only the thread's current device, so visit each, and end on the current one.
            for index in sorted(range(count.value), key=lambda index: index == current):
                _call(runtime, "hipSetDevice", index)
                _call(runtime, "hipDeviceSynchronize")

    def evict_caches(self) -> None:
        """Overwrite the current GPU's caches. The memory comes straight from HIP, so PyTorch's peak leaves it out."""
        runtime, size = self._runtimes[0], ctypes.c_size_t(_EVICTION_BYTES)
        ballast = self._ballast.setdefault(_current_device(runtime), ctypes.c_void_p())
        if not ballast:
            _call(runtime, "hipMalloc", ctypes.byref(ballast), size)
        _call(runtime, "hipMemset", ballast, 0, size)

    def release(self) -> None:
        while self._ballast:
            self._runtimes[0].hipFree(self._ballast.popitem()[1])


def _current_device(runtime: ctypes.CDLL) -> int:
    index = ctypes.c_int()
    _call(runtime, "hipGetDevice", ctypes.byref(index))
    return index.value


def _call(runtime: ctypes.CDLL, function: str, *arguments: object) -> None:
    if status := getattr(runtime, function)(*arguments):
        runtime.hipGetErrorString.restype = ctypes.c_char_p
        reason = runtime.hipGetErrorString(status).decode(errors="replace")
        raise MeasureError(f"{function} failed: {reason}. {_ADVICE.get(status, _FAULT)}")
