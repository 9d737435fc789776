"""NVIDIA GPUs, from NVML. NVML attaches to a card only when asked about it, so hidden cards are never touched."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..model.device import Device, card_id
from .gpu import read_text, strangers, sysfs_root

_DRIVER_FOLDER = Path("/proc/driver/nvidia/gpus")


@dataclass(frozen=True)
class NvidiaGpu:
    device: Device
    uuid: str
    folder: Path
    #: What selects it in CUDA_VISIBLE_DEVICES.
    entry: str
    #: NVML's handles. They differ for a MIG device, which has its own memory and processes but shares the sensors.
    handle: Any
    card_handle: Any

    def readings(self) -> dict[str, float]:
        nvml, card = _nvml(), self.card_handle
        milliwatts = _ask("nvmlDeviceGetPowerUsage", card)
        found = {
            "clock_mhz": _ask("nvmlDeviceGetClockInfo", card, nvml.NVML_CLOCK_SM),
            "memory_clock_mhz": _ask("nvmlDeviceGetClockInfo", card, nvml.NVML_CLOCK_MEM),
            "watts": milliwatts and round(milliwatts / 1000, 1),
            "celsius": _ask("nvmlDeviceGetTemperature", card, nvml.NVML_TEMPERATURE_GPU),
            "utilisation_percent": getattr(_ask("nvmlDeviceGetUtilizationRates", card), "gpu", None),
            "memory_used_bytes": getattr(_ask("nvmlDeviceGetMemoryInfo", self.handle), "used", None),
        }
        return {name: value for name, value in found.items() if value is not None}

    def other_processes(self) -> list[int]:
        return strangers(process.pid for process in _ask("nvmlDeviceGetComputeRunningProcesses", self.handle) or ())

    def alone(self, environment: Mapping[str, str]) -> dict[str, str]:
        # We number GPUs as NVML does, in bus order. Numbers that the user set must keep their meaning.
        order = {} if "CUDA_VISIBLE_DEVICES" in environment else {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        return {**environment, **order, "CUDA_VISIBLE_DEVICES": self.entry}


def nvidia_gpus(environment: Mapping[str, str]) -> list[NvidiaGpu]:
    """What CUDA would see: an empty CUDA_VISIBLE_DEVICES hides all, and the list ends at the first bad entry."""
    listed = environment.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return [gpu for index in range(_ask("nvmlDeviceGetCount") or 0) if (gpu := _gpu(str(index), environment))]
    gpus: list[NvidiaGpu] = []
    for entry in listed.split(","):
        gpu = _gpu(entry.strip(), environment)
        if gpu is None:
            break
        gpus.append(gpu)
    return gpus


def driver_version() -> str:
    return _ask("nvmlSystemGetDriverVersion") or ""


def pci_id_at(bus_address: str) -> str:
    """The PCI id of the card at an address such as 0000:1B:00.0; empty if NVML does not know it."""
    handle = _ask("nvmlDeviceGetHandleByPciBusId", bus_address)
    return _pci_id(_ask("nvmlDeviceGetPciInfo", handle)) if handle else ""


def uuid_card(uuid: str) -> str:
    """The card id for a UUID, which NVML, CUDA and PyTorch each spell differently."""
    return card_id(re.sub(r"^(gpu|mig)|-", "", uuid.lower()))


@cache
def _nvml() -> Any:
    """The bindings, initialised; None where there is no working driver."""
    try:
        ctypes.CDLL("libnvidia-ml.so.1")  # Saves the bindings' 30 ms import on other vendors' machines.
        import pynvml
    except (OSError, ImportError):
        return None
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return pynvml


def _ask(function: str, *arguments: object) -> Any:
    """NVML's answer, or None: any query can be unsupported by the card or the driver."""
    if not (nvml := _nvml()):
        return None
    try:
        return getattr(nvml, function)(*arguments)
    except nvml.NVMLError:
        return None


def _gpu(entry: str, environment: Mapping[str, str]) -> NvidiaGpu | None:
    handle = None
    if entry.isdecimal():
        handle = _ask("nvmlDeviceGetHandleByIndex", int(entry))
    elif entry.startswith(("GPU-", "MIG-")):
        handle = _ask("nvmlDeviceGetHandleByUUID", _whole_uuid(entry))
    if not handle:
        return None
    handle = _first_mig_device(handle) or handle
    card = _ask("nvmlDeviceGetDeviceHandleFromMigDeviceHandle", handle) or handle
    capability, pci = _ask("nvmlDeviceGetCudaComputeCapability", card), _ask("nvmlDeviceGetPciInfo", card)
    uuid = _ask("nvmlDeviceGetUUID", handle) or ""
    architecture = "sm_{}{}".format(*capability) if capability else ""
    device = Device(_ask("nvmlDeviceGetName", handle) or "", architecture, card=uuid_card(uuid), pci_id=_pci_id(pci))
    folder = sysfs_root(environment) / "bus/pci/devices" / (pci.busIdLegacy.lower() if pci else "none")
    return NvidiaGpu(device, uuid, folder, entry, handle, card)


def _first_mig_device(card: Any) -> Any:
    """What CUDA runs on when it is given a whole card that is split by MIG. None for any other handle."""
    slots = range(_ask("nvmlDeviceGetMaxMigDeviceCount", card) or 0)
    return next(filter(None, (_ask("nvmlDeviceGetMigDeviceHandleByIndex", card, slot) for slot in slots)), None)


def _pci_id(pci: Any) -> str:
    return f"{pci.pciDeviceId & 0xFFFF:04x}:{pci.pciDeviceId >> 16:04x}" if pci else ""


def _whole_uuid(start: str) -> str:
    """CUDA accepts the start of a UUID, but NVML does not."""
    listing = "\n".join(read_text(path) for path in _DRIVER_FOLDER.glob("*/information"))
    found = re.findall(re.escape(start) + r"[-0-9a-f]*", listing)
    return str(found[0]) if len(found) == 1 else start
