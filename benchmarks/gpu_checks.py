"""Five checks of the product on a real GPU, with PyTorch on ROCm or CUDA.

    python benchmarks/gpu_checks.py [--backend NAME] [CHECK ...]

It prints one line for each, and exits 1 if a target is missed. With `--backend torch` and no GPU it runs on the CPU,
which tries the script and says nothing about the targets.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest_rocprof
from pytest_rocprof.backends import choose_backend

WORKLOADS = """
import os, torch
GPU = torch.cuda.is_available()
DEVICE, ITEMS, SIDE = ("cuda", 2**26, 2048) if GPU else ("cpu", 2**18, 128)
if not GPU:
    torch.set_num_threads(1)
NAMES = ("sine", "product", "softmax")

def synchronize():
    if GPU:
        torch.cuda.synchronize()

def workload(name):
    torch.manual_seed(0)
    items = round(ITEMS * float(os.environ["SINE_WORK"]))
    x = torch.rand(*((items,) if name == "sine" else (SIDE, SIDE)), device=DEVICE)
    out = torch.empty_like(x)
    return {
        "sine": lambda: torch.sin(x, out=out),
        "product": lambda: torch.mm(x, x, out=out),
        "softmax": lambda: torch.softmax(x, 1),
    }[name]

def torch_profile(body):
    options = {"use_device": "cuda"} if GPU else {}
    with torch.autograd.profiler.profile(use_kineto=True, **options) as profile:
        body()
    events = profile.kineto_results.events()
    return [(e.name(), e.duration_ns()) for e in events if not GPU or e.device_type().name == "CUDA"]
"""
SUITE = """
import pytest
from workloads import NAMES, workload

@pytest.mark.parametrize("name", NAMES)
def test_gpu(gpu_profile, name):
    gpu_profile(workload(name))
"""
PEER_SUITE = """
import pytest
from workloads import NAMES, synchronize, workload

@pytest.mark.parametrize("name", NAMES)
def test_gpu(benchmark, name):
    launch = workload(name)
    benchmark(lambda: (launch(), synchronize()))
"""
PEER_MEDIANS = """
import collections, json, statistics
from workloads import NAMES, synchronize, torch_profile, workload
medians = {}
for name in NAMES:
    launch, durations = workload(name), collections.defaultdict(list)
    def rounds():
        for _ in range(200):
            launch(), synchronize()
    rounds()
    for kernel, ns in torch_profile(rounds):
        durations[kernel].append(ns)
    medians[name] = max(map(statistics.median, durations.values()))
print(json.dumps(medians))
"""
COST = """
import os, pathlib, sys, time, torch
from pytest_rocprof.backends import choose_backend
from pytest_rocprof.backends.protocol import Request
from workloads import DEVICE, synchronize, torch_profile
LAUNCHES, one = 20_000, torch.ones(1, device=DEVICE)
def body():
    for _ in range(LAUNCHES):
        one.add_(1)
    synchronize()
def peer():
    assert len(torch_profile(body)) >= LAUNCHES
def ours():
    capture.start()
    body()
    assert len(capture.stop({}).dispatches) == LAUNCHES
if sys.argv[1] != "peer":
    capture = choose_backend(sys.argv[1], os.environ).capture(Request(pathlib.Path.cwd()))
seconds = []
for _ in range(4):
    start = time.perf_counter()
    peer() if sys.argv[1] == "peer" else ours()
    seconds.append(time.perf_counter() - start)
print(min(seconds[1:]) / LAUNCHES * 1e6)
"""
BASELINE, PROCESSES, REPEATS = "baseline.json", 5, 20


class Outcome(NamedTuple):
    #: None where there is no target.
    met: bool | None
    figures: str


class Project:
    """A small suite in a folder of its own, with its baseline."""

    def __init__(self, folder, backend):
        self.folder, self.backend = Path(folder), backend
        files = {"workloads.py": WORKLOADS, "test_suite.py": SUITE, "test_peer.py": PEER_SUITE, "pytest.ini": ""}
        for name, text in files.items():
            (self.folder / name).write_text(text)
        self.recording_s = timed(lambda: self.gate("--rocprof-update"))
        self.baseline = pytest_rocprof.load(self.folder / BASELINE)

    def python(self, *arguments, work=1.0, statuses=(0,)):
        environment = {**os.environ, "SINE_WORK": str(work)}
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        if done.returncode not in statuses:
            raise RuntimeError(f"exit status {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    def gate(self, *options, **how):
        chosen = (f"--rocprof-baseline={BASELINE}", f"--rocprof-backend={self.backend}")
        return self.python("-m", "pytest", "-q", "test_suite.py", *chosen, *options, **how)


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def medians(project):
    """Each test's longest kernel, as the median over as many processes on each side."""
    theirs = [json.loads(project.python("-c", PEER_MEDIANS).stdout.splitlines()[-1]) for _ in range(PROCESSES)]
    changes = {}
    for name in theirs[0]:
        processes = project.baseline.tests[f"test_suite.py::test_gpu[{name}]"].processes
        ours = [max(samples.quantiles()[0] for samples in process.kernels.values()) for process in processes]
        changes[name] = statistics.median(ours) / statistics.median(run[name] for run in theirs) - 1
    figures = ", ".join(f"{name} {change:+.1%}" for name, change in changes.items())
    return Outcome(all(abs(change) <= 0.02 for change in changes.values()), f"{figures} from torch.profiler (2%)")


def unchanged(project):
    failures = sum(project.gate(statuses=(0, 1)).returncode for _ in range(REPEATS))
    return Outcome(failures == 0, f"{failures} of {REPEATS} gate runs of unchanged code failed (0)")


def slowdown(project):
    status = project.gate("--rocprof-report=report.json", work=1.05, statuses=(0, 1)).returncode
    tests = json.loads((project.folder / "report.json").read_text())["tests"]
    verdict = tests["test_suite.py::test_gpu[sine]"]["verdict"]
    blamed = [
        kernel["name"] for test in tests.values() for kernel in test["kernels"] if kernel["verdict"] == "regressed"
    ]
    caught = status == 1 and len(blamed) == 1 and "sin" in blamed[0]
    return Outcome(caught, f"5% more work in the sine kernel is {verdict}; blamed {[n[:100] for n in blamed]}")


def cost(project):
    if project.backend == "rocprofv3":
        return Outcome(None, "not measured, as rocprofv3 decodes after the process has ended")
    ours, theirs = (float(project.python("-c", COST, who).stdout.split()[-1]) for who in (project.backend, "peer"))
    figures = f"{ours:.1f} us a launch with decoding, {ours / theirs:.2f} of torch.profiler's {theirs:.1f} us"
    return Outcome(ours <= theirs / 2, f"{figures} (0.5)") if project.backend == "cupti" else Outcome(None, figures)


def duration(project):
    if find_spec("pytest_benchmark") is None:
        return Outcome(None, "not measured, as pytest-benchmark is not installed")
    ours = timed(lambda: project.gate(statuses=(0, 1)))
    theirs = timed(lambda: project.python("-m", "pytest", "-q", "test_peer.py"))
    figures = f"gating {ours:.1f} s, recording {project.recording_s:.1f} s, pytest-benchmark {theirs:.1f} s"
    return Outcome(None, f"{figures} (gating takes {ours / theirs:.1f} times as long)")


CHECKS = {check.__name__: check for check in (medians, unchanged, slowdown, cost, duration)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"any of {', '.join(CHECKS)} (default: all)")
    args = parser.parse_args()
    if unknown := set(args.checks) - set(CHECKS):
        parser.error(f"no such check: {', '.join(sorted(unknown))}")
    try:
        backend = choose_backend(args.backend, os.environ).name
    except pytest_rocprof.RocprofError as error:
        parser.exit(2, f"{error}\n")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder, backend)
        print(f"{project.baseline.device}, {backend} backend. Targets are in brackets.")
        for name in args.checks or CHECKS:
            met, figures = CHECKS[name](project)
            missed |= met is False
            print(f"{name:10} {'' if met is None else 'met' if met else 'MISSED':7}{figures}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
