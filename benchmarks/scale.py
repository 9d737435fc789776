"""How the cost of comparing and of measuring grows with the suite.

Comparing is timed beside an earlier commit of this project and beside `json.loads`, and measuring beside plain pytest.

python benchmarks/scale.py [--against REF] [--only-compare]
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tabulate import tabulate

import pytest_rocprof as rp
from pytest_rocprof.model.device import Device
from pytest_rocprof.model.kernel import Kernel, Resources
from pytest_rocprof.model.rounds import Part, StartIndex, build_process
from pytest_rocprof.model.run import Entry, Process, Run
from pytest_rocprof.model.samples import Samples
from pytest_rocprof.model.trace import Dispatches, Trace, Window

KERNELS, PROCESSES, ROUNDS = 20, 5, 300
NAME = "void library::detail::kernel_{}<float, 256, 128, library::Epilogue<half, true>>(library::Params<float, 4>)"
ROOT = Path(__file__).resolve().parents[1]
FIRST_RELEASE = "5b10e6a"
PARSE = "import sys, json; [json.loads(open(path).read()) for path in sys.argv[1:]]"


def kernel(number: int) -> Kernel:
    return Kernel(NAME.format(number), (65536, 1, 1), (256, 1, 1))


def suite(tests: int, seed: int) -> Run:
    """A hard case for the file's size: no two tests share a kernel, and these take 5 us to 5 ms with 2% of noise."""
    typical_ns = 5000 * 1000 ** np.random.default_rng(0).random((tests, KERNELS, 1))
    rng, entries = np.random.default_rng(seed), {}
    for test in range(tests):
        kernels, processes = [kernel(test * KERNELS + n) for n in range(KERNELS)], []
        for _ in range(PROCESSES):
            ns = typical_ns[test] * rng.normal(1, 0.003) * rng.lognormal(0, 0.02, (KERNELS, ROUNDS))
            timed = {each: Samples.of(row) for each, row in zip(kernels, ns, strict=True)}
            resources = dict.fromkeys(kernels, Resources(64, 0, 32, 16384, 0))
            total = Samples.of(ns.sum(axis=0))
            processes.append(Process(total, timed, resources, host=total, readings={"clock_mhz": 2100}))
        entries[f"tests/test_ops.py::test_operator[case{test}]"] = Entry(tuple(processes))
    return Run(entries, "rocprofv3", Device("AMD Instinct MI300X", "gfx942", 304))


def seconds(*command: object, cwd: Path, code: Path = ROOT) -> float:
    """The best of three whole processes, which import the package from `code`."""
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(code)}
    times = []
    for _ in range(3):
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, command)], cwd=cwd, env=environment, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def checkout(ref: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", ref, "pytest_rocprof", "schemas"])
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    for code in (folder, ROOT):
        compileall.compile_dir(code / "pytest_rocprof", quiet=2)
    return folder


def in_format_1(file: Path) -> Path:
    """A copy that every release can read. Of what format 2 added, these runs use only the means."""
    run = json.loads(file.read_text(), object_hook=lambda members: {k: v for k, v in members.items() if k != "means"})
    copy = file.with_suffix(".1.json")
    copy.write_text(json.dumps({**run, "version": 1}, separators=(",", ":")))
    return copy


def stored(tests: int, folder: Path, earlier: Path) -> list[list[object]]:
    files = [folder / "baseline.json", folder / "current.json"]
    for seed, file in enumerate(files, 1):
        rp.save(suite(tests, seed), file)
    copies = [in_format_1(file) for file in files]
    parse, rows = seconds("-c", PARSE, *files, cwd=folder), []
    for form in ("table", "json"):
        compare = ["-m", "pytest_rocprof", "compare", f"--format={form}"]
        ours, theirs = seconds(*compare, *files, cwd=folder), seconds(*compare, *copies, cwd=folder, code=earlier)
        rows.append([tests, files[0].stat().st_size / 1e6, form, ours, theirs, ours / theirs, parse])
    return rows


def measured(tests: int, folder: Path) -> list[object]:
    test = f"@pytest.mark.parametrize('n', range({tests}))\n@pytest.mark.gpu_profile(rounds=20, warmup=1)\n"
    (folder / "test_many.py").write_text(f"import pytest\n{test}def test_it(n): pass\n")
    plain = ["-m", "pytest", "-p", "rocprof", "-q"]
    ours = seconds(*plain, "--rocprof", "--rocprof-backend=host", "--rocprof-processes=1", cwd=folder)
    peer = seconds(*plain, cwd=folder)
    return [tests, ours, peer, ours / peer]


def launches(count: int, folder: Path) -> list[object]:
    """One test, from its five traces to a verdict on the stored run."""
    rng = np.random.default_rng(0)
    starts = np.arange(count) * 20_000
    table = [kernel(n) for n in range(KERNELS)], [Resources()] * KERNELS, np.arange(count) % KERNELS
    traces = [Trace(Dispatches(*table, starts, starts + rng.integers(9000, 9400, count))) for _ in range(PROCESSES)]
    windows = [Window(start, start + 20_000 * KERNELS - 1) for start in starts[::KERNELS].tolist()]
    start = time.perf_counter()
    parts = [Part(trace, StartIndex(starts).within(windows)) for trace in traces]
    run = Run({"test": Entry(tuple(build_process([part], len(windows)) for part in parts))})
    rp.save(run, folder / "long.json")
    json.dumps(rp.compare(rp.load(folder / "long.json"), run).to_dict())
    return [count, (folder / "long.json").stat().st_size / 1e3, time.perf_counter() - start]


def show(header: list[str], rows: list[list[object]]) -> None:
    print(tabulate(rows, header, tablefmt="github", floatfmt=".2f", intfmt=","), end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default=FIRST_RELEASE, metavar="REF", help="the commit to time beside this one")
    parser.add_argument("--only-compare", action="store_true", help="print the first table only")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        earlier = checkout(args.against, folder / ".earlier")
        show(
            ["Tests", "MB", "Output", "rocprof-gate compare (s)", f"At {args.against} (s)", "Ratio", "json.loads (s)"],
            [row for n in (100, 1000) for row in stored(n, folder, earlier)],
        )
        if args.only_compare:
            return
        show(
            ["Tests", "One measuring process and the session (s)", "Plain pytest (s)", "Ratio"],
            [measured(n, folder) for n in (100, 1000)],
        )
        launches(1000, folder)  # This pays for the imports, which are no part of the growth.
        show(
            ["Launches in each process", "kB", "Traces to verdict (s)"],
            [launches(n, folder) for n in (10**4, 10**5, 10**6)],
        )


if __name__ == "__main__":
    main()
