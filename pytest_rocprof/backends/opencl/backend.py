"""OpenCL kernels and copies that go through pyopencl, timed by the device's own events."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Mapping
from importlib.util import find_spec

from .. import remedies
from ..in_process import InProcessBackend
from ..protocol import Capture, Request

# Listing devices starts their drivers, so it is done in a process of its own.
_HAS_GPU = """
import pyopencl as cl
print(any(device.type & cl.device_type.GPU for platform in cl.get_platforms() for device in platform.get_devices()))
"""
_PROBE_SECONDS = 60


class OpenclBackend(InProcessBackend):
    name = "opencl"
    remedies = remedies.OPENCL

    def unavailable(self, environment: Mapping[str, str], *, need_gpu: bool) -> str | None:
        if find_spec("pyopencl") is None:
            return "pyopencl is not installed. Install it with `pip install pyopencl`."
        return "OpenCL lists no GPU." if need_gpu and not _has_gpu(environment) else None

    def capture(self, request: Request) -> Capture:
        from .capture import OpenclCapture

        return OpenclCapture(request)


def _has_gpu(environment: Mapping[str, str]) -> bool:
    command = [sys.executable, "-c", _HAS_GPU]
    try:
        probe = subprocess.run(command, env=environment, capture_output=True, timeout=_PROBE_SECONDS)
    except subprocess.TimeoutExpired:
        return False
    return probe.stdout.split()[-1:] == [b"True"]
