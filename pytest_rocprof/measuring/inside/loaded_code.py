"""Lists the files that this process's code came from."""

from __future__ import annotations

import os
import sys
from pathlib import Path


def modules() -> dict[str, str]:
    # Lazy modules import on any attribute access, so look only at what they already hold.
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    return {
        name: os.path.realpath(file) for name, file in files.items() if isinstance(file, str) and os.path.isabs(file)
    }


def libraries() -> list[str]:
    """Shared objects, however they were loaded: ctypes and torch.ops leave no module behind."""
    maps = Path("/proc/self/maps")
    rows = [line.split(maxsplit=5) for line in os.fsdecode(maps.read_bytes()).splitlines()] if maps.exists() else []
    return sorted({row[5] for row in rows if len(row) == 6 and "x" in row[1] and ".so" in os.path.basename(row[5])})
