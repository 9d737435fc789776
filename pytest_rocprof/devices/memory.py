"""A test's peak GPU memory, from the framework's allocator. For use inside a measuring process."""

from __future__ import annotations

import sys
from typing import Any


def reset_peak_memory() -> None:
    if cuda := started_torch_cuda():
        for index in devices_in_use(cuda):
            cuda.reset_peak_memory_stats(index)


def peak_memory_bytes() -> int | None:
    """The most that tensors held on any one GPU since the reset; None unless the test uses PyTorch on a GPU."""
    cuda = started_torch_cuda()
    if cuda is None:
        return None
    return max((int(cuda.max_memory_allocated(index)) for index in devices_in_use(cuda)), default=None)


def started_torch_cuda() -> Any:
    """`torch.cuda`, which serves ROCm too, if the test has imported and started it; else None."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda if cuda is not None and cuda.is_initialized() else None


def devices_in_use(cuda: Any) -> list[int]:
    return [index for index in range(cuda.device_count()) if cuda.max_memory_reserved(index)]
