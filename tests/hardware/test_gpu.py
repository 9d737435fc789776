import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

import pytest_rocprof
from pytest_rocprof.cli import main

pytestmark = pytest.mark.hardware

EXAMPLES = Path(__file__).parents[2] / "examples"
SUITE = """
import pytest, torch

@pytest.fixture
def x():
    return torch.rand(2**22, device="cuda")

def test_plain(gpu_profile, x):
    gpu_profile(x.sin_)

@pytest.mark.gpu_profile(cold_cache=True)
def test_cold(gpu_profile, x):
    gpu_profile(x.sin_)

def test_streams(gpu_profile, x):
    streams, parts = [torch.cuda.Stream() for _ in range(2)], x.chunk(2)
    def both():
        for stream, part in zip(streams, parts):
            with torch.cuda.stream(stream):
                part.sin_()
    gpu_profile(both)

def test_graph(gpu_profile, x):
    x.sin_()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x.sin_().cos_().sin_()
    gpu_profile(graph.replay)

def test_compiled(gpu_profile, x):
    gpu_profile(torch.compile(lambda x: x.sin().cos() + 1), x)

def test_copy(gpu_profile, x):
    host = x.cpu().pin_memory()
    gpu_profile(lambda: x.copy_(host).sin_())
"""
PROFILES_ITSELF = """
def test_profiles_itself(gpu_profile, x):
    def profiled():
        with torch.profiler.profile():
            x.sin_()
    gpu_profile(profiled)
"""


def measure(pytester, backend, *arguments, status=0):
    saved = pytester.path / "run.json"
    options = (f"--rocprof-backend={backend}", "--rocprof-processes=2", f"--rocprof-save={saved}")
    result = pytester.runpytest_subprocess("--rocprof", *options, *arguments)
    assert result.ret == status
    if status:
        return result
    return {name.partition("::")[2]: entry for name, entry in pytest_rocprof.load(saved).tests.items()}


def launches_per_round(entry):
    return {sum(samples.count for samples in p.kernels.values()) / p.rounds for p in entry.processes}


def test_doctor_records_a_kernel(native, capsys):
    status, text = main(["doctor", f"--backend={native}"]), capsys.readouterr().out
    print(text)
    assert status == 0


def test_every_launch_is_in_its_round_and_nothing_else_is(pytester, backend, gpus):
    pytester.makepyfile(SUITE)
    tests = measure(pytester, backend)
    expected = {"test_plain": {1}, "test_cold": {1}, "test_streams": {2}, "test_graph": {3}, "test_compiled": {1}}
    assert {name: launches_per_round(tests[name]) for name in expected} == expected
    process = tests["test_plain"].processes[0]
    assert all("sin" in kernel.name and not kernel.name.startswith("_Z") for kernel in process.kernels)
    assert process.card in [gpu.device.card for gpu in gpus]
    assert process.readings["clock_mhz"] > 0
    assert process.readings["peak_memory_bytes"] >= 4 * 2**22
    copied = tests["test_copy"].processes[0]
    # On an APU, and for some sizes, ROCm copies with a kernel.
    assert "host to device" in copied.copies or any("copyBuffer" in kernel.name for kernel in copied.kernels)


def test_a_test_that_runs_torch_profiler_is_told_so(pytester, backend):
    pytester.makepyfile(SUITE + PROFILES_ITSELF)
    result = measure(pytester, backend, "-k", "profiles_itself", status=4)
    result.stdout.fnmatch_lines(["*the test runs torch.profiler itself*"])


def test_counters(pytester, amd, gpu_torch):
    pytester.makepyfile(SUITE)
    [entry] = measure(
        pytester, "rocprofv3", "-k", "plain", "--rocprof-counters=occupancy,cache,memory,compute"
    ).values()
    if any("stable power state" in warning for warning in entry.warnings):
        pytest.skip(entry.warnings[0])
    [counters] = entry.counters.values()
    assert (counters["SQ_WAVES"].mean > 0, 0 <= counters["L2CacheHit"].mean <= 100, entry.warnings) == (True, True, ())


@pytest.mark.parametrize("example", ["pytorch", "triton"])
def test_framework_examples(pytester, backend, example):
    if example == "triton" and find_spec("triton") is None:
        pytest.skip("no Triton")
    tests = measure(pytester, backend, EXAMPLES / example)
    assert tests
    assert all(len(entry.processes) == 2 for entry in tests.values())
    if example == "triton":
        assert launches_per_round(tests["test_rms_norm"]) == {1}


def test_hip_example(pytester, amd):
    if not (shutil.which("hipcc") or shutil.which("hipcc", path="/opt/rocm/bin")):
        pytest.skip("no hipcc")
    tests = measure(pytester, "rocprofv3", EXAMPLES / "hip")
    assert launches_per_round(tests["test_saxpy"]) == {100}
