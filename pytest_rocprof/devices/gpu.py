"""The interface of a GPU of any vendor, and helpers for reading drivers' files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Protocol

from ..model.device import Device

#: Where sysfs is mounted, for a container that has the host's somewhere else.
SYSFS_VARIABLE = "PYTEST_ROCPROF_SYSFS"


class Gpu(Protocol):
    @property
    def device(self) -> Device:
        """`card` matches the one in this GPU's traces. Other fields, such as the product name, may be empty."""

    @property
    def uuid(self) -> str:
        """In the form that the visibility variables take, or empty. It is a serial number: never print or store it."""

    @property
    def folder(self) -> Path:
        """The card's folder in sysfs, which may not exist."""

    def readings(self) -> dict[str, float]:
        """Clocks, power, temperature, utilisation and memory now, named as in `Process.readings`."""

    def other_processes(self) -> list[int]:
        """The ids of the processes that use it, except this process and its descendants.

        The driver reports the host's process ids, so in a container our own processes look like anyone else's.
        Call this only while no measuring process is running.
        """

    def alone(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The environment that found this GPU, changed to hide every other."""


def sysfs_root(environment: Mapping[str, str]) -> Path:
    return Path(environment.get(SYSFS_VARIABLE) or "/sys")


def read_text(path: Path) -> str:
    """The text of a driver's file, or an empty string: any of them may be missing, forbidden or busy."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def read_int(path: Path) -> int | None:
    try:
        return int(read_text(path))
    except ValueError:
        return None


def strangers(pids: Iterable[int]) -> list[int]:
    """Those that are neither this process nor its descendants."""
    return sorted({pid for pid in pids if not _descends_from_us(pid)})


def _descends_from_us(pid: int) -> bool:
    while pid > 0 and pid != os.getpid():
        # The parent is the second field after the command's name, which may itself hold spaces and brackets.
        fields = read_text(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split()
        pid = int(fields[1]) if fields else 0
    return pid > 0
