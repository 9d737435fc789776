"""Stand-ins for NVIDIA's libraries, compiled from the real headers so that layouts and constants are the real ones."""

import functools
import os
import re
import sys
from pathlib import Path

import pytest

from tests.standin import compile_library

HERE = Path(__file__).parent
LIBRARIES = {"cuda.c": "libcuda.so.1", "cupti.c": "libcupti.so.13", "nvml.c": "libnvidia-ml.so.1"}
_HEADERS = ("cupti.h", "cuda.h", "crt/host_defines.h", "nvml.h")


def install(tmp_path_factory, monkeypatch):
    """Child processes find three H100s from now on."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(_build(tmp_path_factory.getbasetemp() / "nvidia")))
    monkeypatch.setenv("PYTEST_ROCPROF_SYSFS", os.devnull)
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        monkeypatch.delenv(name, raising=False)


@functools.cache
def _build(folder):
    folders = (include for entry in sys.path for include in Path(entry).glob("nvidia/cu*/include"))
    include = next((found for found in folders if all((found / name).exists() for name in _HEADERS)), None)
    if include is None:
        pytest.skip("NVIDIA's headers are not installed; the test extra has them")
    header, flags = (include / "cupti_activity.h").read_text(), [f"-I{include}", "-Wno-deprecated-declarations"]
    for record in ("Kernel", "Memcpy", "MemcpyPtoP", "Memset"):
        newest = max(map(int, re.findall(rf"CUpti_Activity{record}(\d+);", header)))
        flags.append(f"-DNewest{record}=CUpti_Activity{record}{newest}")
    folder.mkdir(exist_ok=True)
    for source, name in LIBRARIES.items():
        compile_library(HERE / source, folder / name, *flags)
    return folder
