"""A scratch repository with a GPU suite, and a stand-in for the CI system's API on loopback."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.standin import install

SUITE = """
import pytest, standin_gpu

@pytest.mark.gpu_profile(rounds=12, warmup=1)
@pytest.mark.parametrize("name, ns", [("gemm", {gemm}), ("norm", {norm})], ids=["gemm", "norm"])
def test_kernel(name, ns):
    standin_gpu.launch(name + "_kernel", ns)
"""


class Repository:
    """A clone, whose `origin` is a folder beside it."""

    def __init__(self, folder):
        self.path = folder / "a project"
        subprocess.run(["git", "init", "-q", "--bare", "-b", "main", folder / "origin"], check=True)
        self.path.mkdir()
        self.git("init", "-q", "-b", "main")
        self.git("remote", "add", "origin", str(folder / "origin"))
        (self.path / "pytest.ini").write_text("[pytest]\nrocprof_processes = 2\naddopts = -p rocprof\n")
        (self.path / ".gitignore").write_text("rocprof-*/\n__pycache__/\n.pytest_cache/\n")
        self.commit()
        self.git("push", "-q", "-u", "origin", "main")

    def git(self, *arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *arguments]
        return subprocess.run(command, cwd=self.path, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, gemm=100_000, norm=50_000):
        (self.path / "test_gpu.py").write_text(SUITE.format(gemm=gemm, norm=norm))
        self.git("add", ".")
        self.git("commit", "-q", "-m", "Change the kernels")

    def shell(self, script, environment, folder="."):
        """As both runners do: bash, stopping at the first failure."""
        return subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
            cwd=self.path / folder,
            env={**os.environ, **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def verdicts(self):
        tests = json.loads((self.path / "rocprof-results/report.json").read_text())["tests"]
        return {test_id.partition("[")[2][:-1]: test["verdict"] for test_id, test in tests.items()}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, release="6.4")
    # The tests may themselves run in CI, whose variables and credentials must not reach the scripts.
    for name in [name for name in os.environ if name.startswith(("GITHUB_", "CI_", "GIT_", "ACTIONS_", "RUNNER_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return Repository(tmp_path)


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, url.path, self.headers))
        route = self.server.routes.get((self.command, url.path))
        answer = route and route(dict(parse_qsl(url.query)), sent and json.loads(sent))
        self.send_response(403 if answer is None else 200)
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    do_GET = do_POST = do_PATCH = respond

    def log_message(self, *arguments):
        """Silent."""


@pytest.fixture
def api():
    """`routes` maps (method, path) to a function of the query and the body. Anything else is forbidden."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.routes, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
