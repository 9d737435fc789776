"""The work that the checks measure. Without a GPU it shrinks to run on the CPU."""

import os

import torch

GPU = torch.cuda.is_available()
DEVICE, ITEMS, SIDE = ("cuda", 2**26, 4096) if GPU else ("cpu", 2**18, 256)
NAMES = ("sine", "gemm", "softmax")
if not GPU:
    torch.set_num_threads(1)


def synchronize():
    if GPU:
        torch.cuda.synchronize()


def workload(name):
    """A function that launches one kernel, long enough to hide the cost of launching the next."""
    items = round(ITEMS * float(os.environ.get("SINE_WORK", 1)))
    shape = {"sine": (items,), "gemm": (SIDE, SIDE), "softmax": (ITEMS // SIDE, SIDE)}[name]
    # In half precision a GEMM draws the most power, and so depends most on what ran before it.
    x = torch.rand(shape, device=DEVICE, dtype=torch.float16 if GPU and name == "gemm" else torch.float32)
    out = torch.empty_like(x)
    return {
        "sine": lambda: torch.sin(x, out=out),
        "gemm": lambda: torch.mm(x, x, out=out),
        "softmax": lambda: torch.softmax(x, 1),
    }[name]


def tiny(launches=1):
    """A function that launches this many of the shortest kernel there is."""
    return repeated(torch.ones(1, device=DEVICE).neg_, launches)


def repeated(function, times):
    """It drops each result, so that the outputs do not fill the GPU's memory."""

    def repeat():
        for _ in range(times):
            function()

    return repeat
