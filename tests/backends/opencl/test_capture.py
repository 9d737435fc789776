import subprocess
import sys
from functools import cache
from types import SimpleNamespace

import pytest

from pytest_rocprof.model.device import Device
from pytest_rocprof.model.kernel import Kernel
from tests.backends.measure import record_in_child

SETUP = """
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
plain, PROFILING = cl.CommandQueue(context), cl.command_queue_properties.PROFILING_ENABLE
profiling = cl.CommandQueue(context, properties=PROFILING)
increment = cl.Program(context, "kernel void increment(global int *a) { a[get_global_id(0)] += 1; }").build().increment
host = np.zeros(4096, np.int32)
first, second = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=host) for _ in range(2))
"""


@cache
def _can_compile():
    return subprocess.run([sys.executable, "-c", SETUP], capture_output=True).returncode == 0


def require_device():
    if not _can_compile():
        pytest.skip("no OpenCL device that can compile")


@pytest.fixture(autouse=True)
def _device():
    require_device()


def test_durations_are_the_device_s_own(tmp_path):
    source = f"""
events = []
def body():
    events.append(increment(profiling, (64,), (64,), first, g_times_l=True))
    cl.enqueue_nd_range_kernel(profiling, increment, (0,), None, allow_empty_ndrange=True)
    events[-1].wait()
    pathlib.Path({str(tmp_path / "ns")!r}).write_text(" ".join(str(e.profile.end - e.profile.start) for e in events))
"""
    recorded = record_in_child("opencl", tmp_path, SETUP + source)
    assert list(recorded.process.kernels) == [Kernel("increment", (4096, 1, 1), (64, 1, 1))]
    assert recorded.durations == set(map(int, (tmp_path / "ns").read_text().split()[1:]))


def test_a_plain_queue_is_timed_and_keeps_its_order(tmp_path):
    source = """
def body():
    cl.enqueue_fill_buffer(plain, second, np.int32(0), 0, 1024)
    cl.enqueue_copy(plain, first, np.full(4096, 5, np.int32), is_blocking=False)
    for _ in range(20):
        increment(plain, host.shape, None, first)
    cl.enqueue_copy(plain, second, first)
    mapped, _ = cl.enqueue_map_buffer(plain, second, cl.map_flags.READ, 0, host.shape, host.dtype)
    assert (mapped == 25).all() and not plain.properties
    mapped.base.release(plain)
    cl.enqueue_copy(plain, host[:100], second)
"""
    recorded = record_in_child("opencl", tmp_path, SETUP + source, api_calls=True)
    assert recorded.launches == {"increment": 100}
    copied = {"fill": 1024, "host to device": 16384, "device to device": 16384, "device to host": 400}
    assert recorded.process.copy_bytes == copied
    assert "enqueue_nd_range_kernel" in recorded.traces[0].calls.names
    [trace] = recorded.traces
    called_ns = dict(zip(trace.calls.correlation, trace.calls.start_ns, strict=True))
    assert trace.dispatches.queued_ns.tolist() == [called_ns[number] for number in trace.dispatches.correlation]


def test_short_lived_queues_arrays_and_cold_cache(tmp_path):
    source = """
import warnings, pyopencl.array
warnings.simplefilter("error", cl.CommandQueueUsedAfterExit)
def body():
    with cl.CommandQueue(context) as queue:
        values = pyopencl.array.to_device(queue, host)
        values + values
"""
    recorded = record_in_child("opencl", tmp_path, SETUP + source, rounds=2, cold=True)
    assert list(recorded.launches.values()) == [2]
    assert len(recorded.traces[0].dispatches) == 3


def test_an_amd_gpu_is_described_by_its_architecture_and_pci_id():
    cl = pytest.importorskip("pyopencl")
    from pytest_rocprof.backends.opencl.capture import describe

    facts = {"name": "gfx942:sramecc+:xnack-", "board_name_amd": "AMD Instinct MI300X ", "max_compute_units": 304}
    gpu = SimpleNamespace(
        type=cl.device_type.GPU, extensions="cl_amd_device_attribute_query", vendor_id=0x1002, **facts
    )
    assert describe(gpu) == Device("AMD Instinct MI300X", "gfx942", 304)
    gpu.pcie_id_amd = 0x74A1
    assert describe(gpu).pci_id == "1002:74a1"
