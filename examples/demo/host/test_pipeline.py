"""The demo for a machine with no OpenCL device. The host backend sees no kernels, so the region carries the name."""

import pytest
from kernels import blur


def test_pipeline(gpu_profile):
    blurred = gpu_profile.measure(blur, list(range(5000)), name="blur")

    assert blurred[4:-4] == pytest.approx(range(4, 4996))
