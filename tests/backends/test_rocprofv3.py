import os
import subprocess
import sys

import pytest

from pytest_rocprof.backends import choose_backend
from pytest_rocprof.backends.protocol import Request
from pytest_rocprof.backends.rocprofv3.backend import Rocprofv3Backend
from pytest_rocprof.backends.rocprofv3.tool import locate
from pytest_rocprof.devices import visible_gpus
from pytest_rocprof.errors import InputError, MeasureError
from pytest_rocprof.model.device import Device
from pytest_rocprof.model.kernel import Kernel
from pytest_rocprof.model.rounds import counter_means
from tests.backends.measure import ChildFailed, record_in_child
from tests.standin import RELEASES, install

GEMM = """
import standin_gpu
def body():
    with standin_gpu.roctx("step"):
        standin_gpu.copy()
        standin_gpu.launch("void gemm<float, 4>(float*)", 120_000, grid=(64, 32, 1), lds=512, counters={"SQ_WAVES": 8})
"""
KERNEL = Kernel("void gemm<float, 4>(float*)", (64, 32, 1), (256, 1, 1))


@pytest.mark.parametrize("release", RELEASES)
def test_every_release_gives_the_same_rounds(tmp_path, monkeypatch, release):
    standin = install(tmp_path, monkeypatch, release=release)
    recorded = record_in_child("rocprofv3", tmp_path, GEMM, api_calls=True, ranges=True)
    [trace], process = recorded.traces, recorded.process
    assert (recorded.launches, recorded.durations) == ({KERNEL.name: 5}, {120_000})
    assert process.resources[KERNEL].lds_bytes == 512
    assert process.copies["host to device"].count == 5
    assert list(trace.devices.values()) == [Device("AMD Instinct MI300X", "gfx942", 304)]
    assert (trace.ranges.names, "hipLaunchKernel" in trace.calls.names) == (["step"], True)
    [arguments] = standin.launches()
    assert ("rocpd" in arguments) == ("--disable-signal-handlers" in arguments) == release.startswith("7")
    assert process.versions.get("rocm") == (f"{release}.0" if release.startswith("7") else None)


@pytest.mark.parametrize("release", RELEASES)
def test_a_counter_pass_gives_counters_and_no_durations(tmp_path, monkeypatch, release):
    install(tmp_path, monkeypatch, release=release)
    recorded = record_in_child("rocprofv3", tmp_path, GEMM, counters=("SQ_WAVES", "GPU_UTIL"))
    assert counter_means(recorded.parts) == {KERNEL: {"SQ_WAVES": (8, 5), "GPU_UTIL": (50, 5)}}
    assert recorded.process is None


def test_collectives_are_kept_out_of_a_counter_pass(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, release="6.3")
    source = GEMM + "    standin_gpu.launch('ncclDevKernel_Generic(ncclDevComm*)')"
    assert list(counter_means(record_in_child("rocprofv3", tmp_path, source, counters=("SQ_WAVES",)).parts)) == [KERNEL]


@pytest.mark.parametrize("release", ["6.4", "7.0"])
def test_the_card_is_the_one_that_ran_the_kernels(tmp_path, monkeypatch, release):
    install(tmp_path, monkeypatch, release=release, gpus=3)
    cards = [gpu.device.card for gpu in visible_gpus(os.environ)]
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "2,0")
    assert record_in_child("rocprofv3", tmp_path, GEMM).process.card == cards[2]


def test_a_program_that_the_test_starts_is_recorded(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, release="6.2")
    source = """
    import subprocess, sys, standin_gpu
    def body():
        subprocess.run([sys.executable, "-S", "-m", "standin_gpu", "saxpy", "7000", "3"], check=True)
    """
    assert record_in_child("rocprofv3", tmp_path, source, rounds=2).launches == {"saxpy": 6}


def test_a_round_waits_for_every_gpu_and_keeps_the_current_one(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, gpus=3, hip=True)
    source = """
    import ctypes, standin_gpu
    standin_gpu.hip.hipSetDevice(1)
    def body():
        current = ctypes.c_int()
        standin_gpu.hip.hipGetDevice(ctypes.byref(current))
        assert current.value == 1
        for _ in range(3):
            standin_gpu.launch("queued", 5_000_000, device=2)
    """
    recorded = record_in_child("rocprofv3", tmp_path, source, rounds=2)
    assert recorded.launches == {"queued": 6}
    assert min(window.end_ns - window.start_ns for window in recorded.windows) >= 15_000_000


def test_a_faulted_kernel_is_an_error(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, hip=True)
    with pytest.raises(ChildFailed, match="hipDeviceSynchronize failed: an illegal memory access"):
        record_in_child("rocprofv3", tmp_path, GEMM + "    standin_gpu.hip.standin_fault(700)")


def test_cold_cache_runs_outside_the_rounds(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, hip=True)
    recorded = record_in_child("rocprofv3", tmp_path, GEMM, cold=True)
    assert recorded.launches == {KERNEL.name: 5}
    assert len(recorded.traces[0].dispatches) == 2 * 6


def test_cold_cache_without_hip_is_an_error(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)
    with pytest.raises(ChildFailed, match="cannot empty the GPU's caches"):
        record_in_child("rocprofv3", tmp_path, GEMM, cold=True)


@pytest.mark.parametrize(("release", "fault"), [("6.2", None), ("7.0", None), ("7.0", "no_output")])
def test_no_kernels_give_no_trace(tmp_path, monkeypatch, release, fault):
    install(tmp_path, monkeypatch, release=release, fault=fault)
    assert record_in_child("rocprofv3", tmp_path, GEMM if fault else "import standin_gpu\nbody = int").traces == []


@pytest.mark.parametrize("release", ["6.4", "7.0"])
def test_output_that_was_cut_short_is_refused(tmp_path, monkeypatch, release):
    install(tmp_path, monkeypatch, release=release, fault="cut_short")
    with pytest.raises(InputError):
        record_in_child("rocprofv3", tmp_path, GEMM)


@pytest.mark.parametrize(
    ("settings", "counters", "remedy"),
    [
        ({"fault": "abort_at_start"}, (), "Two copies of LLVM"),
        ({"fault": "abort_at_exit"}, (), "a second profiler"),
        ({}, ("FETCH_SIZE", "WRITE_SIZE"), "do not fit in one pass"),
        ({"release": "6.3"}, ("GL2C_HIT",), "lacks one of the counters"),
    ],
)
def test_known_failures_are_explained(tmp_path, monkeypatch, settings, counters, remedy):
    install(tmp_path, monkeypatch, **settings)
    with pytest.raises(ChildFailed) as failure:
        record_in_child("rocprofv3", tmp_path, GEMM, counters=counters)
    assert remedy in Rocprofv3Backend().explain(str(failure.value))
    assert Rocprofv3Backend().explain("E rocprofv3: Opened result file: 1_results.db") is None


def test_inherited_profiler_settings_are_dropped(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)
    inherited = {"ROCPROFILER_REGISTER_LIBRARY": "x", "ROCPROF_COUNTERS": "x", "ROCPROF_LOG_LEVEL": "info"}
    _, environment = Rocprofv3Backend().launch(["true"], {**os.environ, **inherited}, Request(tmp_path))
    assert inherited.keys() & environment.keys() == {"ROCPROF_LOG_LEVEL"}


def test_a_wheel_s_own_copy_is_given_its_root(tmp_path, monkeypatch):
    wheel = install(tmp_path, monkeypatch).executable.parent
    (tmp_path / "_rocm_sdk_core").mkdir()
    moved = wheel.rename(tmp_path / "_rocm_sdk_core/bin")
    environment = {**os.environ, "PYTEST_ROCPROF_ROCPROFV3": str(moved / "rocprofv3")}
    command, _ = Rocprofv3Backend().launch(["true"], environment, Request(tmp_path))
    assert command[command.index("--rocm-root") + 1] == str(moved.parent)
    assert subprocess.run(command).returncode == 0


def test_a_tool_that_is_only_on_other_nodes_gets_flags_that_every_release_takes(tmp_path, monkeypatch):
    standin = install(tmp_path, monkeypatch)
    environment = {"PYTEST_ROCPROF_ROCPROFV3": str(tmp_path / "elsewhere")}
    command, _ = Rocprofv3Backend().launch(["true"], environment, Request(tmp_path, ("SQ_WAVES",)))
    for release in RELEASES:
        standin.configure(release=release)
        assert subprocess.run([standin.executable, *command[1:]]).returncode == 0


def script(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_search_order(tmp_path):
    tools = [script(tmp_path / place / "bin/rocprofv3") for place in ("chosen", "venv", "rocm", "path")]
    environment = {"ROCM_PATH": str(tmp_path / "rocm"), "PATH": str(tmp_path / "path/bin")}
    python = str(tmp_path / "venv/bin/python")
    assert locate({**environment, "PYTEST_ROCPROF_ROCPROFV3": str(tools[0])}, python) == str(tools[0])
    for tool in tools[1:]:
        assert locate(environment, python) == str(tool)
        tool.unlink()


def test_reasons_for_being_unavailable(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)
    for changes, reason in [
        ({"PYTEST_ROCPROF_ROCPROFV3": str(tmp_path / "absent")}, "absent is not an executable file"),
        ({"PYTEST_ROCPROF_ROCPROFV3": str(script(tmp_path / "old", "echo RPL usage"))}, "not a working rocprofv3"),
        ({"ROCP_TOOL_LIBRARIES": "/opt/rocm/lib/librocprofiler-sdk-tool.so"}, "already running under rocprofv3"),
    ]:
        with pytest.raises(MeasureError, match=reason):
            choose_backend("rocprofv3", {**os.environ, **changes})


@pytest.mark.parametrize(
    ("release", "flags"),
    [
        ("6.2", "--pmc SQ_WAVES"),
        ("6.2", "--kernel-exclude-regex x"),
        ("6.4", "--output-format rocpd"),
        ("6.4", "--version"),
        ("6.4", "--disable-signal-handlers"),
        ("7.0", "--counter SQ_WAVES"),
        ("7.0", "--output-format csv,json"),
    ],
)
def test_the_standin_refuses_what_the_release_refuses(tmp_path, monkeypatch, release, flags):
    command = [install(tmp_path, monkeypatch, release=release).executable, *flags.split(), "--", sys.executable, "-V"]
    assert subprocess.run(command, capture_output=True).returncode == 2
