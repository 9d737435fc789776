"""Finds libcupti."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path

#: Where wheels put it, from CUDA 13 on and before; then where toolkits do.
_IN_WHEELS = ("nvidia/cu[0-9]*/lib", "nvidia/cuda_cupti/lib", "torch/lib")
_IN_TOOLKITS = ("extras/CUPTI/lib64", "lib64", "lib", "lib/*-linux-gnu")

NOT_FOUND = (
    "libcupti is not in this environment, on LD_LIBRARY_PATH or in CUDA_HOME. "
    "Install nvidia-cuda-cupti (CUDA 13) or nvidia-cuda-cupti-cu12."
)


def find_cupti(environment: Mapping[str, str]) -> Path | None:
    """The copy that the framework's wheels would load comes first, as a process can use only one."""
    toolkits = [environment.get(name) for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")]
    places = [
        *((folder, ".") for folder in environment.get("LD_LIBRARY_PATH", "").split(":")),
        *((folder, inside) for folder in sys.path for inside in _IN_WHEELS),
        *((folder, inside) for folder in (*toolkits, "/usr/local/cuda", "/usr") for inside in _IN_TOOLKITS),
    ]
    found = (max(Path(top).glob(f"{inside}/libcupti*.so.*"), default=None) for top, inside in places if top)
    return next(filter(None, found), None)
