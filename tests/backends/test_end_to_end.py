"""Each backend through `pytest --rocprof`."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import pytest_rocprof
from tests.backends.test_cupti import GPU as NVIDIA_SETUP
from tests.backends.test_opencl import SETUP as OPENCL_SETUP
from tests.standin import RELEASES, install, nvidia

EXAMPLES = Path(__file__).parents[2] / "examples"
GEMM = """
import pytest, standin_gpu

@pytest.mark.gpu_profile(rounds=10, warmup=1)
def test_gemm():
    standin_gpu.launch("gemm", 100_000, counters={"TCC_HIT_sum": 30, "TCC_MISS_sum": 10})
"""


@pytest.fixture
def measure(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(source, *options):
        pytester.makepyfile(test_it=source)
        always = ("-p", "pytest_rocprof.plugin", "--rocprof", "--rocprof-processes=1", "--rocprof-save=run.json")
        return pytester.runpytest_subprocess(*always, *options)

    return run


def saved(result):
    assert result.ret == 0
    return pytest_rocprof.load("run.json")


def launches(entry):
    return {kernel.name: samples.count for kernel, samples in entry.processes[0].kernels.items()}


@pytest.mark.parametrize("release", RELEASES)
def test_rocprofv3(measure, tmp_path, monkeypatch, release):
    install(tmp_path, monkeypatch, release=release)
    run = saved(measure(GEMM, "--rocprof-counters=cache,GPUBusy"))
    [entry] = run.tests.values()
    assert (run.backend, run.device.architecture, launches(entry)) == ("rocprofv3", "gfx942", {"gemm": 10})
    assert set(entry.processes[0].total.ns) == {100_000}
    assert entry.processes[0].readings["clock_mhz"] == 2100
    [counters] = entry.counters.values()
    assert (counters["L2CacheHit"].mean, counters["GPUBusy"].mean) == (75, 50)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no_output", "saw no kernel"),
        ("abort_at_start", "Two copies of LLVM"),
        ("abort_at_exit", "a second profiler"),
        ("hang_at_exit", "--rocprof-timeout"),
        ("cut_short", "cut short"),
        ("wrong_clock", "clock"),
    ],
)
def test_no_failure_of_rocprofv3_is_green(measure, tmp_path, monkeypatch, fault, cause):
    install(tmp_path, monkeypatch, fault=fault)
    result = measure(GEMM, *(["--rocprof-timeout=3s"] if "hang" in fault else []))
    output = " ".join([*result.outlines, *result.errlines])
    assert (result.ret, cause in " ".join(output.split()), "INTERNALERROR" in output) == (4, True, False)


def test_zeros_from_the_power_state_are_reported_and_not_stored(measure, tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, architecture="gfx1151")
    result = measure(GEMM, "--rocprof-counters=memory")
    assert [entry.counters for entry in saved(result).tests.values()] == [{}]
    result.stdout.fnmatch_lines(["*read zero for every kernel*"])


def test_cupti(measure, tmp_path_factory, monkeypatch):
    nvidia.install(tmp_path_factory, monkeypatch)
    source = "import pytest\n@pytest.mark.gpu_profile(rounds=10, cold_cache=True)\ndef test_gemm(): launch()"
    run = saved(measure(NVIDIA_SETUP + source))
    [entry] = run.tests.values()
    assert (run.backend, launches(entry)) == ("cupti", {"void gemm<float>(float*)": 10})
    assert entry.processes[0].readings["watts"] == 412.5


def test_opencl(measure):
    if subprocess.run([sys.executable, "-c", OPENCL_SETUP], capture_output=True).returncode:
        pytest.skip("no OpenCL device that can compile")
    source = "import pytest\n@pytest.mark.gpu_profile(rounds=10)\ndef test_it(): increment(plain, (64,), None, first)"
    [entry] = saved(measure(OPENCL_SETUP + source, "--rocprof-backend=opencl")).tests.values()
    assert launches(entry) == {"increment": 10}


def test_torch_with_the_example_and_a_test_that_profiles_itself(measure):
    if find_spec("torch") is None:  # pytester forgets what a test imported, and torch cannot be imported twice.
        pytest.skip("no PyTorch")
    source = """
@pytest.mark.gpu_profile
def test_profiles_itself():
    with torch.autograd.profiler.profile():
        torch.ones(1)
"""
    example = (
        (EXAMPLES / "pytorch/test_model.py").read_text().replace("\n\n@pytest.fixture", source + "@pytest.fixture")
    )
    result = measure(example, "--rocprof-backend=torch", "--rocprof-max-time=20ms", "--rocprof-report=report.json")
    verdicts = {name: test["verdict"] for name, test in json.loads(Path("report.json").read_text())["tests"].items()}
    measured = ("test_matmul", "test_attention", "test_training_step::forward", "test_training_step::backward")
    assert verdicts == {"test_it.py::test_profiles_itself": "error"} | {f"test_it.py::{n}": "new" for n in measured}
    assert result.ret == 4
    result.stdout.fnmatch_lines(["*the test runs torch.profiler itself*"])
