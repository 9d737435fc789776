"""The tests that the checks of the whole gate measure."""

import pytest
from workloads import NAMES, synchronize, tiny, workload


@pytest.mark.parametrize("name", NAMES)
def test_gated(gpu_profile, name):
    gpu_profile(workload(name))


@pytest.mark.parametrize("name", NAMES)
def test_peer(benchmark, name):
    launch = workload(name)
    benchmark(lambda: (launch(), synchronize()))


def test_light(gpu_profile):
    gpu_profile(tiny())


def test_gemm_after_light(gpu_profile):
    gpu_profile(workload("gemm"))


def test_gemm_after_heavy(gpu_profile):
    gpu_profile(workload("gemm"))
