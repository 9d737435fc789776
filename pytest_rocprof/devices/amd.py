"""AMD GPUs, from the amdgpu driver's sysfs files."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..model.device import Device, card_id
from .gpu import read_int, read_text, strangers, sysfs_root

VISIBILITY_VARIABLES = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
_KFD = "class/kfd/kfd"
#: These share memory with the CPU, and most of what they allocate is counted as GTT rather than as VRAM.
_APU = re.compile(r"gfx(90[29c]|1013|103[356]|1103|115\w)")
#: A reading, its hwmon files in order of preference, and the files' units in one of the reading's.
_SENSORS = (
    ("clock_mhz", ("freq1_input",), 1e6),
    ("memory_clock_mhz", ("freq2_input",), 1e6),
    ("watts", ("power1_average", "power1_input"), 1e6),
    ("celsius", ("temp2_input", "temp1_input"), 1e3),  # The junction, else the edge.
)


@dataclass(frozen=True)
class AmdGpu:
    device: Device
    uuid: str
    folder: Path
    #: Its place among the GPUs that this process may open, which is what ROCR_VISIBLE_DEVICES counts.
    index: int
    #: The driver's id, which rocprofv3 records. It follows the slot, so it is no identity for a card.
    gpu_id: int
    render_minor: int
    kfd: Path

    def readings(self) -> dict[str, float]:
        found: dict[str, float] = {}
        for name, files, scale in _SENSORS:
            values = (read_int(path) for file in files for path in self.folder.glob(f"hwmon/hwmon*/{file}"))
            if value := next(filter(None, values), None):
                found[name] = round(value / scale, 1)
        if (busy := read_int(self.folder / "gpu_busy_percent")) is not None:
            found["utilisation_percent"] = busy
        pools = ("vram", "gtt") if _APU.fullmatch(self.device.architecture) else ("vram",)
        used = [size for pool in pools if (size := read_int(self.folder / f"mem_info_{pool}_used")) is not None]
        if used:
            found["memory_used_bytes"] = sum(used)
        return found

    def other_processes(self) -> list[int]:
        folders = (folder for folder in self.kfd.glob("proc/*") if folder.name.isdigit())
        return strangers(int(folder.name) for folder in folders if self._used_by(folder))

    def alone(self, environment: Mapping[str, str]) -> dict[str, str]:
        # The others index what ROCr leaves, which is now this GPU alone.
        renumbered = {name: "0" for name in VISIBILITY_VARIABLES if environment.get(name)}
        return {**environment, **renumbered, "ROCR_VISIBLE_DEVICES": str(self.index)}

    def performance_level(self) -> str:
        return read_text(self.folder / "power_dpm_force_performance_level")

    def _used_by(self, process: Path) -> bool:
        """Starting HIP opens every GPU, so only memory or a queue shows real use."""
        if read_int(process / f"vram_{self.gpu_id}"):
            return True
        try:
            return any(read_int(path) == self.gpu_id for path in process.glob("queues/*/gpuid"))
        except OSError:  # It has just exited.
            return False


def amd_gpus(environment: Mapping[str, str]) -> list[AmdGpu]:
    """What HIP would see. An empty ROCR_VISIBLE_DEVICES hides all, but an empty HIP_VISIBLE_DEVICES is ignored."""
    gpus = installed_gpus(environment)
    if "ROCR_VISIBLE_DEVICES" in environment:
        gpus = _select(gpus, environment["ROCR_VISIBLE_DEVICES"])
    if listed := environment.get("HIP_VISIBLE_DEVICES") or environment.get("CUDA_VISIBLE_DEVICES"):
        gpus = _select(gpus, listed)
    return gpus


def installed_gpus(environment: Mapping[str, str]) -> list[AmdGpu]:
    """Hidden ones too. This reads the driver's topology only, and nothing that could wake a card."""
    root = sysfs_root(environment)
    nodes = [node for node in (root / _KFD).glob("topology/nodes/*") if node.name.isdigit()]
    gpus: list[AmdGpu] = []
    for node in sorted(nodes, key=lambda node: int(node.name)):
        # A node that a cgroup hides cannot be read, and a CPU has no SIMDs.
        values = {key: int(value) for key, value in re.findall(r"(?m)^(\w+) (\d+)$", read_text(node / "properties"))}
        if values.get("simd_count"):
            gpus.append(_gpu(root, node, values, len(gpus)))
    return gpus


def driver_version(environment: Mapping[str, str]) -> str:
    """Empty for the driver that comes with the kernel, which has no version of its own."""
    return read_text(sysfs_root(environment) / "module/amdgpu/version")


def slot_card(gpu_id: int) -> str:
    """The `card` that the readers give an agent, for lack of a serial number in the files."""
    return card_id(f"kfd-{gpu_id}")


def _gpu(root: Path, node: Path, values: Mapping[str, int], index: int) -> AmdGpu:
    target, gpu_id = values.get("gfx_target_version", 0), read_int(node / "gpu_id") or 0
    render_minor = values.get("drm_render_minor", 0)
    uuid = f"GPU-{values['unique_id']:016x}" if values.get("unique_id") else ""
    device = Device(
        architecture=f"gfx{target // 10000}{target // 100 % 100}{target % 100:x}" if target else "",
        compute_units=values["simd_count"] // (values.get("simd_per_cu") or 1),
        card=card_id(uuid) if uuid else slot_card(gpu_id),
    )
    folder = root / f"class/drm/renderD{render_minor}/device"
    return AmdGpu(device, uuid, folder, index, gpu_id, render_minor, root / _KFD)


def _select(gpus: Sequence[AmdGpu], listed: str) -> list[AmdGpu]:
    """Indices, or UUIDs that may be cut short, in the order given. The list ends at the first bad entry."""
    chosen: list[AmdGpu] = []
    for entry in (entry.strip().upper() for entry in listed.split(",")):
        if entry.startswith("GPU-") and len(entry) > len("GPU-"):
            found = [gpu for gpu in gpus if gpu.uuid.upper().startswith(entry)]
        else:
            found = list(gpus[int(entry) : int(entry) + 1]) if entry.isdecimal() else []
        if len(found) != 1:
            break
        if found[0] not in chosen:
            chosen += found
    return chosen
