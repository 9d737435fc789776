"""torch.profiler: kernels on ROCm and CUDA, or top-level operators where PyTorch has no GPU."""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from ...devices.amd import amd_gpus
from ...devices.gpu import read_text
from ...devices.nvidia import nvidia_gpus
from .. import remedies
from ..in_process import InProcessBackend
from ..protocol import Capture, Request


class TorchBackend(InProcessBackend):
    name = "torch"
    remedies = remedies.CUPTI

    def unavailable(self, environment: Mapping[str, str], *, need_gpu: bool) -> str | None:
        spec = find_spec("torch")
        if spec is None or spec.origin is None:
            return "PyTorch is not installed."
        if not need_gpu:
            return None
        # Importing torch to ask would take seconds, and spoil the environment that rocprofv3's children inherit.
        version = read_text(Path(spec.origin).with_name("version.py"))
        built_for = re.findall(r"(?m)^(hip|cuda)\b[^=\n]*= *['\"]", version)
        if not built_for:
            return "this PyTorch is built for the CPU only."
        if "hip" in built_for:
            return None if amd_gpus(environment) else "this PyTorch is built for ROCm, but no AMD GPU is visible."
        return None if nvidia_gpus(environment) else "this PyTorch is built for CUDA, but no NVIDIA GPU is visible."

    def capture(self, request: Request) -> Capture:
        from .capture import TorchCapture

        return TorchCapture(request)
