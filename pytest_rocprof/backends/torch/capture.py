"""The torch backend inside a measuring process."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...devices import amd, cpu_device, nvidia
from ...devices.memory import devices_in_use, started_torch_cuda
from ...errors import MeasureError
from ...model.device import Device
from ...model.trace import Trace, Window
from ..cupti.cuda import Cuda
from ..host import HostCapture
from ..profiler_guard import ProfilerGuard
from ..protocol import Request
from ..rocprofv3.hip import Hip
from .events import MARK, align, count_lost, operators


class TorchCapture:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._guard = ProfilerGuard("torch", allow_cpu=False)
        self._torch: Any = None
        self._profile: Any = None
        self._on_gpu = False
        self._hip, self._cuda, self._host = Hip(), Cuda(), HostCapture()

    def start(self) -> None:
        # Imported only now, as a conftest may have to set the environment first.
        import torch

        self._torch, self._on_gpu = torch, torch.cuda.is_available()
        if torch.autograd._profiler_enabled():
            raise MeasureError(
                "torch.profiler is already running, and the torch backend needs it for itself. "
                "Move that profiling to a test without the gpu_profile marker."
            )
        on_gpu = {"use_device": "cuda", "use_kineto": True}
        self._profile = torch.autograd.profiler.profile(**(on_gpu if self._on_gpu else {"use_kineto": True}))
        self._profile.__enter__()
        self._guard.arm()

    def synchronize(self) -> None:
        if cuda := started_torch_cuda():
            for index in {cuda.current_device(), *devices_in_use(cuda)}:
                cuda.synchronize(index)

    def now_ns(self) -> int:
        """Each reading leaves a mark in the profile, by which its events are put on our clock."""
        now_ns = time.perf_counter_ns()
        if self._profile is not None:
            with self._torch.autograd.profiler.record_function(f"{MARK}{now_ns}"):
                pass
        return now_ns

    def stop(self, windows: Mapping[str, Sequence[Window]]) -> Trace:
        profile, self._profile = self._profile, None
        try:
            profile.__exit__(None, None, None)
            self._hip.release()
            self._cuda.release()
        finally:
            self._guard.disarm()
        rounds = [window for region in windows.values() for window in region]
        if self._on_gpu:
            trace = self._kernels(profile.kineto_results)
        else:
            trace = operators(profile.kineto_results.events())
            trace.devices = {0: cpu_device()}
        align(trace, rounds)
        trace.dropped += count_lost(trace, rounds)
        if not self._request.api_calls:
            trace.calls = Trace().calls
        version = self._torch.version
        known = {"torch": version.__version__, "hip": version.hip, "cuda": version.cuda}
        trace.versions = {name: str(value) for name, value in known.items() if value}
        return trace

    def evict_caches(self) -> None:
        if not self._on_gpu:
            self._host.evict_caches()
        elif not self._torch.version.hip:
            self._cuda.evict_caches()
        elif self._hip.loaded():
            self._hip.evict_caches()
        else:
            raise MeasureError(
                "cannot empty the GPU's caches: this PyTorch has no libamdhip64. Turn cold-cache mode off."
            )

    def _kernels(self, results: Any) -> Trace:
        """Through the trace file, as only that has launch shapes on every release."""
        from ...readers import read_traces

        path = self._request.folder / f"torch-{os.getpid()}.json"
        try:
            results.save(str(path))
            [trace] = read_traces(path)
        finally:
            path.unlink(missing_ok=True)
        used = trace.dispatches.device
        trace.devices = {index: self._device(index) for index in set(() if used is None else used.tolist())}
        return trace

    def _device(self, index: int) -> Device:
        given = self._torch.cuda.get_device_properties(index)
        if not self._torch.version.hip:
            card = nvidia.uuid_card(str(given.uuid)) if hasattr(given, "uuid") else ""
            return Device(given.name, f"sm_{given.major}{given.minor}", given.multi_processor_count, card)
        device = Device(given.name, given.gcnArchName.partition(":")[0], given.multi_processor_count)
        gpus = amd.amd_gpus(os.environ)
        return replace(device, card=gpus[index].device.card) if index < len(gpus) else device
