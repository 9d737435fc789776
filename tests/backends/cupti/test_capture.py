import ctypes.util
import subprocess
import sys

import pytest

from pytest_rocprof.backends.cupti.backend import find_cupti
from pytest_rocprof.devices.nvidia import uuid_card
from pytest_rocprof.model.device import Device
from pytest_rocprof.model.kernel import Kernel, Resources
from tests.backends.measure import ChildFailed, record_in_child
from tests.standin import nvidia

GPU = """
import ctypes
cuda, cupti = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libcupti.so.13")
def variable(library, name, kind=ctypes.c_int):
    return kind.in_dll(library, "standin_" + name)
def launch(name=b"_Z4gemmIfEvPT_", ns=5000, device=1, stream=7):
    cuda.standin_use(device)
    cupti.standin_launch(name, ns, device, stream)
"""


@pytest.fixture
def record(tmp_path, tmp_path_factory, monkeypatch):
    nvidia.install(tmp_path_factory, monkeypatch)
    return lambda source, **options: record_in_child("cupti", tmp_path, GPU + source, **options)


def test_kernels_copies_and_calls_are_decoded(record):
    recorded = record("def body(): launch(); launch(stream=9); cupti.standin_copies(800, 1)", api_calls=True)
    [trace], process = recorded.traces, recorded.process
    kernel = Kernel("void gemm<float>(float*)", grid=(1024, 8, 2), block=(128, 2, 1))
    assert (recorded.launches, recorded.durations) == ({kernel.name: 10}, {5000})
    assert process.resources == {kernel: Resources(vgpr=40, lds_bytes=1536, scratch_bytes=16)}
    assert set(trace.dispatches.queue) == {7, 9}
    assert process.copy_bytes == {
        "host to device": 1000,
        "device to host": 2000,
        "device to device": 3000,
        "fill": 4000,
    }
    assert set(trace.copies.end_ns - trace.copies.start_ns) == {800}
    assert {*trace.copies.correlation, *trace.dispatches.correlation} <= set(trace.calls.correlation)
    calls = ["cuCtxSynchronize", "cudaGetDevice", "cudaLaunchKernel", "cudaMemcpyAsync"]
    assert (sorted(trace.calls.names), set(trace.calls.thread)) == (calls, {77})
    assert trace.devices == {1: Device("NVIDIA H100", "sm_90", 132, pci_id="10de:2330")}
    assert process.card == uuid_card("GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1")
    assert (trace.dropped, trace.versions["nvidia driver"]) == (0, "580.65")


def test_lost_records_are_counted(record):
    recorded = record("def body(): launch(); launch(ns=-1); cupti.standin_drop(100)", rounds=2)
    assert recorded.traces[0].dropped == 3 * (100 + 1)


def test_a_thread_that_holds_the_gil_does_not_deadlock_with_the_callbacks(record):
    source = """
import signal
signal.alarm(60)
cupti = ctypes.PyDLL("libcupti.so.13")  # Its calls keep the GIL, as many of PyTorch's do.
def body():
    cuda.standin_use(1), cupti.standin_graph_launch(50_000)
"""
    recorded = record(source, rounds=1)
    assert len(recorded.traces[0].dispatches) == 2 * 50_000


@pytest.mark.parametrize(("skew_ns", "old_cupti"), [(-5_000_000, False), (5_000_000, True)])
def test_a_kernel_is_queued_in_its_own_round_whatever_the_gpus_clock_says(record, skew_ns, old_cupti):
    source = f"""
variable(cupti, "skew_ns").value, variable(cupti, "all_calls_or_none").value = {skew_ns}, {old_cupti}
def body():
    cuda.standin_use(1)
    cupti.standin_library_launch(), launch(), cupti.standin_graph_launch(3)
    cupti.standin_nested_launch(0, 0), cupti.standin_nested_launch(0, 1), cupti.standin_nested_launch(1, 0)
    cupti.standin_library_launch()
"""
    windows, [trace] = record(source)
    queued_ns = trace.dispatches.queued_ns
    assert [((start <= queued_ns) & (queued_ns <= end)).sum() for start, end in windows] == [9] * 5
    assert (trace.dropped, len(trace.calls)) == (0, 0)


def test_skew_hides_no_regression_from_the_gate(project, tmp_path_factory, monkeypatch):
    nvidia.install(tmp_path_factory, monkeypatch)
    test = """
variable(cupti, "skew_ns").value = int(os.environ["SKEW_NS"])
@pytest.mark.gpu_profile(rounds=20)
def test_two():
    launch(b"first", int(os.environ["FIRST_NS"])), launch(b"second", 5000)
"""
    project.tests(GPU + test)
    project.record("--rocprof-backend=cupti", SKEW_NS=0, FIRST_NS=20_000)
    done = project.gate("--rocprof-backend=cupti", SKEW_NS=-40_000, FIRST_NS=26_000).expect(1)
    [result] = done.report["tests"].values()
    assert {each["name"]: each["verdict"] for each in result["kernels"]} == {
        "first": "regressed",
        "second": "unchanged",
    }


def test_only_the_calls_that_place_work_are_traced(record):
    source = """
record(capture, lambda: [launch() for _ in range(100)], rounds=0)
launch()  # Between tests, nothing is.
assert variable(cupti, "call_records").value == 100 + 2, "the launches, and two synchronisations"
body = launch
"""
    record(source)


@pytest.mark.parametrize(
    ("calls", "lost"),
    [
        ("cupti.standin_graph_launch(0)", 5),
        ("cupti.standin_begin_capture(), launch(), cupti.standin_end_capture(), cupti.standin_failed_launch()", 0),
        ("cupti.standin_begin_capture(), launch(), cupti.standin_end_capture(), cupti.standin_graph_launch(0)", 5),
    ],
)
def test_a_launch_without_a_kernel_record_is_lost_unless_it_ran_nothing(record, calls, lost):
    assert record(f"def body(): launch(), {calls}").traces[0].dropped == lost


def test_a_record_that_cannot_be_read_is_not_the_end_of_the_buffer(record):
    source = """
import pytest
with pytest.raises(Exception, match="cuptiActivityGetNextRecord failed with CUPTI_ERROR_INVALID_KIND.*incomplete"):
    record(capture, lambda: (launch(), cupti.standin_incomplete_record(), launch()))
body = launch
"""
    assert sum(record(source).launches.values()) == 5


def test_a_cpu_only_torch_profiler_is_refused_too(record):
    source = """
import sys, types
profiler = sys.modules["torch.autograd.profiler"] = types.SimpleNamespace(_prepare_profiler=lambda *_: None)
def body():
    launch(), profiler._prepare_profiler(None, [types.SimpleNamespace(name="CPU")])
"""
    with pytest.raises(ChildFailed, match=r"the test runs torch\.profiler itself"):
        record(source)


def test_the_real_cupti_without_a_driver_names_the_cause(tmp_path, monkeypatch):
    if ctypes.util.find_library("cuda"):
        pytest.skip("this machine has an NVIDIA driver")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(nvidia.wheel_folder() / "lib"))
    with pytest.raises(ChildFailed, match=r"MeasureError: .*CUPTI_ERROR_UNKNOWN.*nvidia-smi"):
        record_in_child("cupti", tmp_path, "body = print")


def test_only_gpus_in_use_are_synchronised_and_emptied(record):
    source = """
def body():
    launch(device=0), launch(device=2)
record(capture, body, cold=True)
assert [bool(count) for count in variable(cuda, "synchronised", ctypes.c_int * 3)] == [True, False, True]
assert list(variable(cuda, "filled", ctypes.c_size_t * 3)) == [200 << 20, 0, 200 << 20]
assert variable(cuda, "allocations").value == 0
"""
    assert list(record(source).process.device_ns.values()) == [5000, 5000]


def test_a_test_that_loses_its_records_fails_alone(record):
    source = """
import pytest
with pytest.raises(Exception, match="gave this test's records to someone else"):
    record(capture, lambda: (launch(), cupti.standin_other_profiler()))
body = launch
"""
    assert sum(record(source).launches.values()) == 5


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("body = launch; variable(cupti, 'clock_rate').value = 3", "clock did not count nanoseconds"),
        ("body = launch; variable(cupti, 'taken').value = 1", "Another profiler holds CUPTI"),
        ("body = launch; variable(cuda, 'fault').value = 700", "failed with CUDA_ERROR_ILLEGAL_ADDRESS"),
    ],
)
def test_a_capture_that_cannot_be_trusted_is_an_error(record, source, message):
    with pytest.raises(ChildFailed, match=f"MeasureError: .*{message}"):
        record(source)


def test_auto_takes_cupti_on_nvidia(record):
    code = "import os, pytest_rocprof.backends as b; print(b.choose_backend('auto', os.environ).name)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "cupti\n"


def test_the_wheel_s_library_comes_before_the_toolkit_s(tmp_path, monkeypatch):
    libraries = [tmp_path / "site/nvidia/cuda_cupti/lib/libcupti.so.12", tmp_path / "extras/CUPTI/lib64/libcupti.so.13"]
    for library in libraries:
        library.parent.mkdir(parents=True)
        library.touch()
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site")])
    for library in libraries:
        assert find_cupti({"CUDA_HOME": str(tmp_path)}) == library
        library.unlink()
