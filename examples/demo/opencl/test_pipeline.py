"""Two OpenCL kernels under the gate. Nothing here but the fixture knows about pytest-rocprof."""

from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest

N = 2**17


@pytest.fixture(scope="module")
def queue():
    return cl.CommandQueue(cl.create_some_context(interactive=False))


@pytest.fixture(scope="module")
def kernels(queue):
    program = cl.Program(queue.context, Path(__file__).with_name("kernels.cl").read_text()).build()
    return {kernel.function_name: kernel for kernel in program.all_kernels()}


def test_pipeline(gpu_profile, queue, kernels):
    values = np.random.default_rng(0).random(N, dtype=np.float32)
    signal = cl.array.to_device(queue, values)
    blurred, result = cl.array.empty_like(signal), cl.array.empty_like(signal)

    def pipeline():
        kernels["blur"](queue, (N,), None, signal.data, blurred.data, np.int32(N))
        kernels["activate"](queue, (N,), None, blurred.data, result.data)

    gpu_profile(pipeline)

    mean = np.convolve(np.pad(values, 4, mode="edge"), np.ones(9) / 9, mode="valid")
    np.testing.assert_allclose(result.get(), mean / (1 + np.exp(-mean)), rtol=1e-4)
