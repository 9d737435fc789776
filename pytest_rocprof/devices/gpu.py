"""What every vendor's GPU offers."""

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
        """Its `card` is the one in this GPU's traces. The rest may be less complete than a trace's."""

    @property
    def uuid(self) -> str:
        """As the visibility variables take it, or empty. It identifies the card, so it is never printed or stored."""

    @property
    def folder(self) -> Path:
        """The card's folder in sysfs, which may not exist."""

    def readings(self) -> dict[str, float]:
        """Clocks, power, temperature, utilisation and memory now, named as in `Process.readings`."""

    def other_processes(self) -> list[int]:
        """Who else computes on it, leaving out this process and its descendants.

        The driver gives the host's process ids. In a container our own cannot be told from others, so ask while no
        measuring process runs.
        """

    def alone(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The environment that found this GPU, changed to hide every other."""


def sysfs_root(environment: Mapping[str, str]) -> Path:
    return Path(environment.get(SYSFS_VARIABLE) or "/sys")


def read_text(path: Path) -> str:
    """A driver's file, or nothing: any of them may be absent, forbidden or busy."""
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
    return sorted({pid for pid in pids if not _descends_from_us(pid)})


def _descends_from_us(pid: int) -> bool:
    while pid > 0 and pid != os.getpid():
        # The parent is the second field after the command's name, which may itself hold spaces and brackets.
        fields = read_text(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split()
        pid = int(fields[1]) if fields else 0
    return pid > 0
