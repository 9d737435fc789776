"""An empty repository with a remote, and a stand-in for the CI system's API on loopback."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests import fork_server
from tests.standin import install

from .repository import Repository


@pytest.fixture
def repository(tmp_path, monkeypatch):
    standin = install(tmp_path, monkeypatch)
    # The tests may themselves run in CI, whose variables and credentials must not reach the scripts.
    for name in [name for name in os.environ if name.startswith(("GITHUB_", "CI_", "GIT_", "ACTIONS_", "RUNNER_"))]:
        monkeypatch.delenv(name)
    (tmp_path / "gitconfig").write_text("[user]\nuseConfigOnly = true\n")  # A runner has no git identity.
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("site")), prepend=os.pathsep)
    monkeypatch.setenv("FORK_SERVER", str(fork_server.server_for(os.environ).pid))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return Repository(tmp_path, standin)


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, url.path, self.headers))
        route = self.server.routes.get((self.command, url.path), lambda query, body: 404)
        faults = self.server.faults
        answer = faults.pop(0) if faults else route(dict(parse_qsl(url.query)), sent and json.loads(sent))
        self.send_response(answer if isinstance(answer, int) else 200)
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    do_GET = do_POST = do_PATCH = respond

    def log_message(self, *arguments):
        """Silent."""


@pytest.fixture
def api():
    """`routes` maps (method, path) to a function of the query and the body, which may return an HTTP status.

    The next requests get the statuses in `faults`.
    """
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.routes, server.requests, server.faults = {}, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
