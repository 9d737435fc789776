"""The CPU, for backends that measure on it."""

from __future__ import annotations

import platform
import re
from pathlib import Path

from ..model.device import Device
from .gpu import read_text


def cpu_device() -> Device:
    """The core count is left out: it depends on a container's limits, and each change would need a new baseline."""
    model = re.search(r"^model name\s*:(.+)$", read_text(Path("/proc/cpuinfo")), re.MULTILINE)
    return Device(" ".join(model[1].split()) if model else "CPU", platform.machine())
