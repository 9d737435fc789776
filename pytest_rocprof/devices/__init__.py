"""The machine's GPUs as the kernel driver shows them. Nothing here starts a GPU runtime."""

from __future__ import annotations

from collections.abc import Mapping

from ..errors import UsageError
from .amd import amd_gpus
from .cpu import cpu_device
from .gpu import Gpu
from .lock import lock_gpus
from .memory import peak_memory_bytes, reset_peak_memory
from .nvidia import nvidia_gpus

__all__ = ["Gpu", "cpu_device", "lock_gpus", "peak_memory_bytes", "reset_peak_memory", "restrict", "visible_gpus"]


def visible_gpus(environment: Mapping[str, str]) -> list[Gpu]:
    """The GPUs that a process with this environment would see, in its runtime's order; AMD's come first."""
    return [*amd_gpus(environment), *nvidia_gpus(environment)]


def restrict(environment: Mapping[str, str], selector: str | int) -> dict[str, str]:
    """The environment in which a child sees only one of the visible GPUs, given by its position or its UUID."""
    gpus = visible_gpus(environment)
    wanted = str(selector).strip().lower()
    for position, gpu in enumerate(gpus):
        if wanted and wanted in (str(position), gpu.uuid.lower()):
            return gpu.alone(environment)
    choices = "; ".join(f"{position} is {gpu.device}" for position, gpu in enumerate(gpus))
    raise UsageError(
        f"there is no visible GPU {str(selector)!r}. "
        + (f"Visible GPUs count from 0: {choices}." if gpus else "No GPU is visible: run `rocprof-gate doctor`.")
    )
