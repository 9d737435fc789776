"""Runs `python -m MODULE` in a fork of an interpreter that has already done the imports.

Importing pytest, NumPy, SciPy and this package is more than half the cost of an end-to-end test. Only the command
that a test starts is forked; the measuring processes that it starts in turn are ordinary new interpreters.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import pkgutil
import re
import runpy
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

_LIBRARIES = ("pytest", "scipy.special", "jsonschema", "tabulate")
_OUR_MODULES = re.compile(
    r"pytest_rocprof\.(model|store|readers|analysis|reports(?!\.pdf)|measuring\.(launch|collect)|plugin\.session|cli)"
)


def run(module, arguments, cwd, environment, timeout_s):
    """Like `subprocess.run` with captured text."""
    server = server_for(environment)
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
        request = [module, arguments, str(cwd), environment, out.name, err.name, timeout_s]
        try:
            print(json.dumps(request), file=server.stdin, flush=True)
            status = int(server.stdout.readline())
        except BaseException:
            _server.cache_clear()  # Its late answer must not be taken for the next command's.
            raise
        return subprocess.CompletedProcess([module, *arguments], status, out.read(), err.read())


def server_for(environment):
    """There is one server for each set of the variables that Python reads as it starts."""
    return _server(tuple(sorted(startup_variables(environment).items())))


def startup_variables(environment):
    return {name: value for name, value in environment.items() if name.startswith(("PYTHON", "LD_", "LC_", "LANG"))}


@functools.cache
def _server(variables):
    environment = {name: value for name, value in os.environ.items() if name not in startup_variables(os.environ)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server = subprocess.Popen([sys.executable, __file__], env=environment | dict(variables), **pipes)
    atexit.register(server.communicate)
    return server


def _preload():
    for name in _LIBRARIES:
        importlib.import_module(name)
    (package,) = importlib.import_module("pytest_rocprof").__path__
    for module in pkgutil.walk_packages([package], "pytest_rocprof."):
        if _OUR_MODULES.match(module.name):
            with contextlib.suppress(ImportError):
                importlib.import_module(module.name)
    gc.freeze()


def _wait(pid, timeout_s):
    signal.signal(signal.SIGALRM, lambda *_: os.kill(pid, signal.SIGKILL))
    signal.alarm(timeout_s)
    _, status = os.waitpid(pid, 0)
    signal.alarm(0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    return os.waitstatus_to_exitcode(status)


def _become(module, arguments, cwd, environment, out, err):
    for number, (path, flags) in enumerate([(os.devnull, os.O_RDONLY), (out, os.O_WRONLY), (err, os.O_WRONLY)]):
        descriptor = os.open(path, flags | os.O_APPEND)
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    sys.path.insert(0, os.getcwd())
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def _serve():
    sys.path.remove(str(Path(__file__).resolve().parent))
    _preload()
    for line in sys.stdin:
        *command, timeout_s = json.loads(line)
        if not (pid := os.fork()):
            return _become(*command)
        print(_wait(pid, timeout_s), flush=True)
    return None


if __name__ == "__main__":
    _serve()
