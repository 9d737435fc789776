"""torch.profiler: kernels on ROCm and CUDA, or top-level operators where PyTorch has no GPU."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from ...devices.amd import why_no_gpu
from ...devices.gpu import read_text
from ...devices.nvidia import nvidia_gpus
from .. import remedies
from ..in_process import InProcessBackend
from ..protocol import Capture, Launch, Request

#: Tells a measuring process that it must not fall back to the CPU.
_NEEDS_GPU_VARIABLE = "PYTEST_ROCPROF_NEEDS_GPU"


class TorchBackend(InProcessBackend):
    name = "torch"
    remedies = remedies.CUPTI
    #: Set when `auto` chose it, as `auto` never measures the CPU.
    needs_gpu = False

    def unavailable(self, environment: Mapping[str, str], *, need_gpu: bool) -> str | None:
        spec = find_spec("torch")
        if spec is None or spec.origin is None:
            return "PyTorch is not installed."
        if not need_gpu:
            return None
        # Importing torch to ask would take seconds, and would change the environment that measuring processes inherit.
        version = read_text(Path(spec.origin).with_name("version.py"))
        built_for = re.findall(r"(?m)^(hip|cuda)\b[^=\n]*= *['\"]", version)
        if not built_for:
            return "this PyTorch is built for the CPU only."
        if "hip" in built_for:
            reason = why_no_gpu(environment)
            return reason and f"this PyTorch is built for ROCm, but {reason}"
        return None if nvidia_gpus(environment) else "this PyTorch is built for CUDA, but no NVIDIA GPU is visible."

    def launch(self, command: Sequence[str], environment: Mapping[str, str], request: Request) -> Launch:
        cleaned = {name: value for name, value in environment.items() if name != remedies.REGISTER_VARIABLE}
        return Launch(list(command), cleaned | {_NEEDS_GPU_VARIABLE: "1" if self.needs_gpu else ""})

    def capture(self, request: Request) -> Capture:
        from .capture import TorchCapture

        return TorchCapture(request, needs_gpu=bool(os.environ.get(_NEEDS_GPU_VARIABLE)))
