"""These tests run real kernels. Without a GPU they skip; with one, a backend that should work and does not fails."""

import os

import pytest

from pytest_rocprof.backends import choose_backend
from pytest_rocprof.devices.amd import amd_gpus
from pytest_rocprof.devices.nvidia import nvidia_gpus


@pytest.fixture(scope="session")
def amd():
    return amd_gpus(os.environ) or pytest.skip("no AMD GPU")


@pytest.fixture(scope="session")
def gpus():
    return amd_gpus(os.environ) or nvidia_gpus(os.environ) or pytest.skip("no GPU")


@pytest.fixture(scope="session")
def gpu_torch(gpus):
    if reason := choose_backend("torch", os.environ, check=False).unavailable(os.environ, need_gpu=True):
        pytest.skip(reason)


@pytest.fixture(scope="session")
def native(gpus):
    """The vendor's own backend."""
    return "rocprofv3" if amd_gpus(os.environ) else "cupti"


@pytest.fixture(scope="session", params=["native", "torch"])
def backend(request, native, gpu_torch):
    return native if request.param == "native" else "torch"
