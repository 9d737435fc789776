"""Records a baseline, passes on unchanged code, then makes a kernel slower and shows the gate naming it.

It works on a copy in a temporary folder, and exits 0 only if all three steps end as they should.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# The file to edit, and an edit that keeps the results right but does needless work.
SLOWDOWNS = {
    "opencl": (
        "kernels.cl",
        "sum += in[clamp(i + offset, 0, n - 1)];",
        "sum += fmod(in[clamp(i + offset, 0, n - 1)], 2.0f);",
    ),
    "host": ("kernels.py", "(sums[i + width] - sums[i])", "sum(value for value in padded[i : i + width])"),
}
# Without a GPU these kernels run on a CPU that other programs share. On a GPU, the default of 3% is right.
THRESHOLD = "100%"
PROBE = """
import pyopencl as cl
context = cl.create_some_context(interactive=False)
cl.Program(context, "__kernel void probe(__global int *out) { *out = 1; }").build()
print(context.devices[0].name)
"""


def choose_backend() -> str:
    probe = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True, check=False)
    if probe.returncode == 0:
        print(f"Running real OpenCL kernels on {probe.stdout.strip()}.")
        return "opencl"
    print("No OpenCL device compiles here, so this demo uses the host backend, which times Python code and no kernel.")
    print("For real kernels with no GPU, install Debian's or Ubuntu's pocl-opencl-icd.")
    return "host"


def step(title: str, folder: Path, *options: str) -> int:
    print(f"\n### {title}\n$ {shlex.join(['pytest', *options])}", flush=True)
    # PoCL is steadier on one thread. The user's own pytest settings are not for this suite.
    environment = {
        **os.environ,
        "POCL_MAX_PTHREAD_COUNT": "1",
        "POCL_CPU_MAX_CU_COUNT": "1",
        "PYTEST_ADDOPTS": "-p no:asyncio -p no:run-parallel",
    }
    environment.pop("GITHUB_ACTIONS", None)
    command = [sys.executable, "-m", "pytest", "-q", *options]
    return subprocess.run(command, cwd=folder, env=environment, check=False).returncode


def blamed(report: Path) -> list[str]:
    tests = json.loads(report.read_text())["tests"]
    slower = [
        (test, k["name"]) for test, result in tests.items() for k in result["kernels"] if k["verdict"] == "regressed"
    ]
    return [test.rpartition("::")[2] if name == "host time" else name for test, name in slower]


def main() -> str | None:
    backend = choose_backend()
    with tempfile.TemporaryDirectory(prefix="rocprof-demo-") as name:
        folder = Path(shutil.copytree(Path(__file__).parent / backend, Path(name, "suite")))
        (folder / "pytest.ini").write_text(f"[pytest]\nrocprof_backend = {backend}\nrocprof_threshold = {THRESHOLD}\n")
        if step("1. Record a baseline", folder, "--rocprof-update") != 0:
            return "The demo could not record a baseline."
        if step("2. Gate the unchanged code", folder, "--rocprof-baseline") != 0:
            return "The demo went wrong: the unchanged code did not pass."
        file, fast, slow = SLOWDOWNS[backend]
        (folder / file).write_text((folder / file).read_text().replace(fast, slow))
        title = f"3. Make blur slower in {file}, and gate again\n- {fast}\n+ {slow}"
        status = step(title, folder, "--rocprof-baseline", "--rocprof-report=report.json")
        if status != 1 or "blur" not in blamed(folder / "report.json"):
            return "The demo went wrong: the gate did not blame blur."
    print("\nAs intended: the gate passed the unchanged code, then failed the slower one and named blur.")
    return None


if __name__ == "__main__":
    sys.exit(main())
