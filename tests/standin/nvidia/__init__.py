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


def wheel_folder():
    """Where NVIDIA's wheels keep the real headers and the real CUPTI."""
    for folder in (folder for entry in sys.path for folder in Path(entry).glob("nvidia/cu*")):
        if all((folder / "include" / name).exists() for name in _HEADERS):
            return folder
    return pytest.skip("NVIDIA's headers are not installed; the test extra has them")


@functools.cache
def _build(folder):
    include = wheel_folder() / "include"
    header, flags = (include / "cupti_activity.h").read_text(), [f"-I{include}", "-Wno-deprecated-declarations"]
    for record in ("Kernel", "Memcpy", "MemcpyPtoP", "Memset"):
        newest = max(map(int, re.findall(rf"CUpti_Activity{record}(\d+);", header)))
        flags.append(f"-DNewest{record}=CUpti_Activity{record}{newest}")
    folder.mkdir(exist_ok=True)
    ids = "".join((include / f"cupti_{api}_cbid.h").read_text() for api in ("runtime", "driver"))
    calls = re.findall(r"CUPTI_(\w+)_TRACE_CBID_(_*cu\w+) *=", ids)
    (folder / "names.h").write_text("".join(f"NAME({api}, {call})\n" for api, call in calls))
    flags += [f"-I{folder}", "-pthread"]
    for source, name in LIBRARIES.items():
        compile_library(HERE / source, folder / name, *flags)
    return folder
