"""NVIDIA GPUs, from NVML. It attaches to a card only when asked for it, so hidden ones are never touched."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..model.device import Device, card_id
from .gpu import read_text, strangers, sysfs_root

_LIBRARY = "libnvidia-ml.so.1"
_DRIVER_FOLDER = Path("/proc/driver/nvidia/gpus")
_CLOCK_SM, _CLOCK_MEMORY, _TEMPERATURE_GPU = 1, 2, 0
#: A reading, NVML's function and its arguments, and NVML's units in one of the reading's.
_SENSORS = (
    ("clock_mhz", "nvmlDeviceGetClockInfo", (_CLOCK_SM,), 1),
    ("memory_clock_mhz", "nvmlDeviceGetClockInfo", (_CLOCK_MEMORY,), 1),
    ("watts", "nvmlDeviceGetPowerUsage", (), 1000),
    ("celsius", "nvmlDeviceGetTemperature", (_TEMPERATURE_GPU,), 1),
    ("utilisation_percent", "nvmlDeviceGetUtilizationRates", (), 1),
)
_MOST_PROCESSES = 1024


class _ProcessInfo(ctypes.Structure):
    _fields_ = (("pid", ctypes.c_uint), ("used_bytes", ctypes.c_uint64), ("instances", ctypes.c_uint * 2))


@dataclass(frozen=True)
class NvidiaGpu:
    device: Device
    uuid: str
    folder: Path
    #: What selects it in CUDA_VISIBLE_DEVICES.
    entry: str
    handle: ctypes.c_void_p

    def readings(self) -> dict[str, float]:
        found: dict[str, float] = {}
        for name, function, arguments, scale in _SENSORS:
            value = (ctypes.c_uint * 2)()  # Utilisation is a pair, of which the first is the GPU's.
            if _call(function, self.handle, *arguments, value):
                found[name] = round(value[0] / scale, 1)
        total_free_used = (ctypes.c_uint64 * 3)()
        if _call("nvmlDeviceGetMemoryInfo", self.handle, total_free_used):
            found["memory_used_bytes"] = total_free_used[2]
        return found

    def other_processes(self) -> list[int]:
        count, processes = ctypes.c_uint(_MOST_PROCESSES), (_ProcessInfo * _MOST_PROCESSES)()
        if not _call("nvmlDeviceGetComputeRunningProcesses_v3", self.handle, ctypes.byref(count), processes):
            return []
        return strangers(process.pid for process in processes[: count.value])

    def alone(self, environment: Mapping[str, str]) -> dict[str, str]:
        # Our own numbers are NVML's, in bus order. The user's keep the meaning that they had.
        order = {} if "CUDA_VISIBLE_DEVICES" in environment else {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        return {**environment, **order, "CUDA_VISIBLE_DEVICES": self.entry}


def nvidia_gpus(environment: Mapping[str, str]) -> list[NvidiaGpu]:
    """What CUDA would see: an empty CUDA_VISIBLE_DEVICES hides all, and the list ends at the first bad entry."""
    listed = environment.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        count = ctypes.c_uint()
        _call("nvmlDeviceGetCount_v2", ctypes.byref(count))
        return [gpu for index in range(count.value) if (gpu := _gpu(str(index), environment))]
    gpus: list[NvidiaGpu] = []
    for entry in listed.split(","):
        gpu = _gpu(entry.strip(), environment)
        if gpu is None:
            break
        gpus.append(gpu)
    return gpus


def driver_version() -> str:
    return _text("nvmlSystemGetDriverVersion")


def uuid_card(uuid: str) -> str:
    """NVML, CUDA and PyTorch spell one UUID in three ways."""
    return card_id(re.sub(r"^(gpu|mig)|-", "", uuid.lower()))


@cache
def _nvml() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL(_LIBRARY)
    except OSError:
        return None
    return library if library.nvmlInit_v2() == 0 else None


def _call(function: str, *arguments: object) -> bool:
    """Whether it worked. A card or a driver may lack any of them."""
    call = getattr(_nvml(), function, None)
    return call is not None and call(*arguments) == 0


def _text(function: str, *arguments: object) -> str:
    text = ctypes.create_string_buffer(96)
    return text.value.decode(errors="replace") if _call(function, *arguments, text, len(text)) else ""


def _gpu(entry: str, environment: Mapping[str, str]) -> NvidiaGpu | None:
    handle = ctypes.c_void_p()
    if entry.isdecimal():
        _call("nvmlDeviceGetHandleByIndex_v2", int(entry), ctypes.byref(handle))
    elif entry.startswith(("GPU-", "MIG-")):
        _call("nvmlDeviceGetHandleByUUID", _whole_uuid(entry).encode(), ctypes.byref(handle))
    if not handle:
        return None
    major, minor = ctypes.c_int(), ctypes.c_int()
    known = _call("nvmlDeviceGetCudaComputeCapability", handle, ctypes.byref(major), ctypes.byref(minor))
    uuid = _text("nvmlDeviceGetUUID", handle)
    architecture = f"sm_{major.value}{minor.value}" if known else ""
    device = Device(_text("nvmlDeviceGetName", handle), architecture, card=uuid_card(uuid))
    pci = ctypes.create_string_buffer(128)  # nvmlPciInfo_t starts with the address as text.
    address = pci.value.decode().lower() if _call("nvmlDeviceGetPciInfo_v3", handle, pci) else ""
    return NvidiaGpu(device, uuid, sysfs_root(environment) / "bus/pci/devices" / (address or "none"), entry, handle)


def _whole_uuid(start: str) -> str:
    """CUDA takes the start of a UUID, but NVML does not."""
    listing = "\n".join(read_text(path) for path in _DRIVER_FOLDER.glob("*/information"))
    found = re.findall(re.escape(start) + r"[-0-9a-f]*", listing)
    return str(found[0]) if len(found) == 1 else start
