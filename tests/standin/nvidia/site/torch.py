"""The few parts of a CUDA build of PyTorch that launch tiny kernels and graphs, on the stand-in GPU.

STANDIN_SKEW_NS shifts the GPU's clock. STANDIN_GRAPH_LOSS is how many kernels of each graph replay get no record.
"""

import contextlib
import ctypes
import os
from types import SimpleNamespace

_cuda, _cupti = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libcupti.so.13")
ctypes.c_int.in_dll(_cupti, "standin_skew_ns").value = int(os.environ.get("STANDIN_SKEW_NS", 0))
_cuda.standin_use(1)
_capturing = []


class _Graph:
    kernels = 0

    def replay(self):
        _cupti.standin_graph_launch(self.kernels - int(os.environ.get("STANDIN_GRAPH_LOSS", 0)))


@contextlib.contextmanager
def _capture(graph):
    _capturing.append(graph)
    _cupti.standin_begin_capture()
    yield
    _cupti.standin_end_capture()
    _capturing.pop()


def _negate():
    _cupti.standin_launch(b"neg", 2000, 1, 7)
    for graph in _capturing:
        graph.kernels += 1


def ones(size, device):
    return SimpleNamespace(neg_=_negate)


__version__ = "2.11.0"
version = SimpleNamespace(hip=None, cuda="13.0")
cuda = SimpleNamespace(
    is_available=lambda: True,
    get_device_name=lambda: "NVIDIA H100",
    synchronize=_cuda.cuCtxSynchronize,
    CUDAGraph=_Graph,
    graph=_capture,
)
