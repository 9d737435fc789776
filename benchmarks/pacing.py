"""How long a suite of steady 500 us tests takes, beside an earlier commit, a plain run and pytest-benchmark.

Each test spins for 500 us and is measured with the host backend, so this needs no GPU.

python benchmarks/pacing.py [--tests N] [--against REF] [--full]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scale import FIRST_RELEASE, ROOT, checkout
from tabulate import tabulate

SUITE = """\
import time, pytest
def work():
    end_ns = time.perf_counter_ns() + 500_000
    while time.perf_counter_ns() < end_ns:
        pass
@pytest.mark.parametrize("n", range({tests}))
def test_it({fixture}, n):
    {fixture}(work)
"""
MEASURING = {
    "One measuring process": ["--rocprof", "--rocprof-processes=1"],
    "Record a baseline": ["--rocprof-update"],
    "Gate, unchanged": ["--rocprof-baseline"],
}


def seconds(folder: Path, code: Path, *arguments: str) -> float:
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(code)}
    start = time.perf_counter()
    command = [sys.executable, "-m", "pytest", *arguments]
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def project(folder: Path, fixture: str, tests: int) -> Path:
    folder.mkdir()
    (folder / "test_suite.py").write_text(SUITE.format(tests=tests, fixture=fixture))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=100)
    parser.add_argument("--against", default=FIRST_RELEASE, metavar="REF")
    parser.add_argument("--full", action="store_true", help="also record and gate, which takes about 10 minutes")
    args = parser.parse_args()
    plugin = ["-p", "pytest_rocprof.plugin"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours = project(folder / "ours", "gpu_profile", args.tests), ROOT
        theirs = project(folder / "theirs", "gpu_profile", args.tests), checkout(args.against, folder / "code")
        rows: list[list[object]] = [
            ["Plain run", seconds(*ours, *plugin)],
            ["pytest-benchmark", seconds(project(folder / "peer", "benchmark", args.tests), ROOT, "-p", "benchmark")],
        ]
        for label, options in list(MEASURING.items())[: None if args.full else 1]:
            now, before = (seconds(*side, *plugin, "--rocprof-backend=host", *options) for side in (ours, theirs))
            rows.append([label, now, before, now / before])
    print(tabulate(rows, [f"{args.tests} tests", "Seconds", f"At {args.against}", "Ratio"], "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
