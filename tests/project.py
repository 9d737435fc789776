"""A user's project in a scratch folder, whose kernels run on the stand-in GPU for exactly as long as they say."""

import json
import os
import subprocess
import sys
import textwrap
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest_rocprof as rp

from . import fork_server

_TIMEOUT_S = 300

#: `kernel("gemm")` lasts 100 us, or as many as the variable US_gemm says. `ran("x")` leaves a line in ran.txt.
HEADER = """\
import os, sys, time
import pytest, pytest_rocprof, standin_gpu
MEASURING = "PYTEST_ROCPROF_JOB" in os.environ
def kernel(name, us=100, **details):
    standin_gpu.launch(name, float(os.environ.get("US_" + name, us)) * 1000, **details)
def ran(what):
    with open(os.environ["RAN"], "a") as file:
        print(what, file=file)
"""

TWO_TESTS = """
@pytest.mark.gpu_profile
def test_gemm():
    kernel("gemm", 1000)
    kernel("bias", 200)

@pytest.mark.gpu_profile
def test_norm():
    kernel("norm")

def test_plain():
    ran("plain")
"""


@dataclass
class Done:
    status: int
    out: str
    err: str
    report: dict | None = None

    @property
    def text(self):
        return self.out + self.err

    @property
    def verdicts(self):
        """By the id without its file."""
        return {key.partition("::")[2] or key: test["verdict"] for key, test in self.report["tests"].items()}

    def expect(self, status, *texts):
        assert self.status == status, self.text
        assert "Traceback (most recent call last)" not in self.err, self.text
        assert "INTERNALERROR" not in self.text, self.text
        for text in texts:
            assert text in self.text, self.text
        return self


class Project:
    def __init__(self, folder, standin):
        self.folder, self.standin = folder / "project", standin
        self.temp, self._ran, self._report = folder / "temp", folder / "ran.txt", folder / "report.json"
        self.temp.mkdir()
        #: The plugins to load besides ours. Loading all that are installed would double every process's start.
        self.plugins = []
        #: Set this to False where every process must be a new interpreter. fork_server.py says how a fork differs.
        self.forked = True
        self._usual_environment = self.environment()
        self.ini()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def tests(self, text=TWO_TESTS, name="test_k.py"):
        return self.write(name, HEADER + textwrap.dedent(text))

    def script(self, text):
        """bench.py, with the same header less pytest, whose import would be most of its time."""
        return self.write("bench.py", HEADER.replace("import pytest, ", "import ") + textwrap.dedent(text))

    def ini(self, *lines, processes=2):
        settings = ["[pytest]", f"rocprof_processes = {processes}", "rocprof_max_time = 5ms", *lines]
        self.write("pytest.ini", "\n".join(settings) + "\n")

    def environment(self, **more):
        plugins = " ".join(f"-p {name}" for name in ("rocprof", "no:unraisableexception", *self.plugins))
        return {
            **os.environ,
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_ADDOPTS": f"{plugins} {more.pop('PYTEST_ADDOPTS', '')}",
            "PYTHONDONTWRITEBYTECODE": "1",  # A file that is rewritten within a second would keep its old bytecode.
            "RAN": str(self._ran),
            "TMPDIR": str(self.temp),
            "COLUMNS": "200",
            **{name: str(value) for name, value in more.items()},
        }

    def run(self, *command, cwd=".", **environment):
        self._ran.unlink(missing_ok=True)
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder / cwd,
            env=self.environment(**environment),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_TIMEOUT_S,
            check=False,
        )
        return Done(done.returncode, done.stdout, done.stderr)

    def module(self, name, *arguments, cwd=".", **more):
        """`python -m NAME`, forked from a warm interpreter unless that could change the outcome."""
        environment = self.environment(**more)
        usual_start = fork_server.starts_alike(self._usual_environment, environment)
        if not (self.forked and usual_start and threading.current_thread() is threading.main_thread()):
            return self.run(sys.executable, "-m", name, *arguments, cwd=cwd, **more)
        self._ran.unlink(missing_ok=True)
        server = fork_server.server_for(self._usual_environment)
        done = fork_server.run(server, ["-m", name, *map(str, arguments)], self.folder / cwd, environment, _TIMEOUT_S)
        return Done(done.returncode, done.stdout, done.stderr)

    def pytest(self, *arguments, **more):
        if not any(str(argument).startswith("--rocprof") for argument in arguments):
            return self.run(sys.executable, "-m", "pytest", *arguments, **more)  # The inert plugin imports nothing.
        return self.module("pytest", *arguments, **more)

    def reported(self, *arguments, **more):
        self._report.unlink(missing_ok=True)
        done = self.pytest(f"--rocprof-report={self._report}", *arguments, **more)
        done.report = json.loads(self._report.read_text()) if self._report.exists() else None
        return done

    def gate(self, *arguments, **more):
        return self.reported("--rocprof-baseline", *arguments, **more)

    def record(self, *arguments, **more):
        return self.pytest("--rocprof-update", *arguments, **more).expect(0)

    def measure(self, *arguments, status=0, **more):
        """One process, and its entries by the id without its file."""
        saved = self.folder.parent / "saved.json"
        done = self.pytest(f"--rocprof-save={saved}", "--rocprof-processes=1", *arguments, **more).expect(status)
        return done, {key.partition("::")[2]: entry for key, entry in rp.load(saved).tests.items()}

    def cli(self, *arguments, **more):
        return self.module("pytest_rocprof", *arguments, **more)

    def git(self, *arguments, cwd="."):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
        return self.run("git", *identity, *arguments, cwd=cwd).expect(0).out

    def commit(self, cwd="."):
        self.git("init", "-q", cwd=cwd)
        self.git("add", "-A", cwd=cwd)
        self.git("commit", "-qm", "A commit", cwd=cwd)

    @property
    def ran(self):
        return self._ran.read_text().splitlines() if self._ran.exists() else []

    @property
    def baseline_file(self):
        (file,) = (self.folder / "gpu-baselines").iterdir()
        return file

    @property
    def baseline(self):
        return {key.partition("::")[2]: entry for key, entry in rp.load(self.baseline_file).tests.items()}

    @property
    def leftovers(self):
        return [path.name for path in self.temp.iterdir() if "rocprof" in path.name]


def kernel_names(entry):
    return sorted(kernel.name for kernel in entry.processes[0].kernels)


def is_alive(pid):
    """A zombie, which a container with no init never reaps, is not."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
