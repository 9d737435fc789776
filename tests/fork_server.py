"""Runs a test's commands, and the measuring processes that they start, as forks of a warm interpreter.

Importing pytest, NumPy, SciPy and this package is most of the cost of a short-lived process. A server imports them
once and forks for each command. The command forks a copy of itself before it does anything else, and that copy forks
each measuring process and xdist worker. The command adopts them, so it waits for, signals and kills them as usual.

A fork differs from a new interpreter in that the imports are done, the hash seed and memory addresses are the
server's, /proc shows the server's command line and environment, and modules are not torn down at exit. A test that
depends on any of these sets `project.forked = False`.
"""

import atexit
import contextlib
import ctypes
import functools
import gc
import importlib.metadata
import inspect
import io
import json
import os
import pkgutil
import re
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import types
from pathlib import Path

_LIBRARIES = ("pytest", "numpy", "scipy.special", "jsonschema", "tabulate", "msgspec", "jinja2", "sqlite3")
_OUR_MODULES = re.compile(
    r"pytest_rocprof\.(model|store|readers|analysis|reports(?!\.pdf)|measuring(?!.*sitecustomize)|plugin|cli"
    r"|backends\.(rocprofv3|\w+\.backend))"
)
#: If a folder on PYTHONPATH holds one of these, it changes how Python starts or what the server has imported.
_IMPORTED = {"sitecustomize", "pytest_rocprof", *(name.partition(".")[0] for name in _LIBRARIES)}
_LAUNCHER = Path(__file__).resolve().with_name("standin") / "launcher.py"
_STANDIN_SCRIPT = re.compile(rf'#!/bin/sh\ncase .*\nexec \S+ -SE "{re.escape(str(_LAUNCHER))}" "(.*)" "\$0" "\$@"\n')
_XDIST_WORKER = ["-u", "-c", "import sys;exec(eval(sys.stdin.readline()))"]
_PR_SET_CHILD_SUBREAPER = 36
_MESSAGE_BYTES = 2**17


def run(server, command, cwd, environment, timeout_s):
    """Like `subprocess.run` with captured text. `command` holds the arguments to `python`."""
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
        request = [command, str(cwd), environment, out.name, err.name, timeout_s]
        try:
            print(json.dumps(request), file=server.stdin, flush=True)
            status = int(server.stdout.readline())
        except BaseException:
            _server.cache_clear()  # Its late answer must not be taken for the next command's.
            raise
        return subprocess.CompletedProcess(command, status, out.read(), err.read())


def server_for(environment):
    """There is one server for each set of the variables that Python reads as it starts."""
    return _server(tuple(sorted(_startup_variables(environment).items())))


def starts_alike(first, second):
    """Whether a server that was started in one environment can stand in for a new interpreter in the other."""
    first, second = _startup_variables(first), _startup_variables(second)
    folders = {*_python_path(first)} ^ {*_python_path(second)}
    names = {module.name for module in pkgutil.iter_modules(folders)}
    same_but_for_path = first | {"PYTHONPATH": ""} == second | {"PYTHONPATH": ""}
    return same_but_for_path and names.isdisjoint(_IMPORTED | sys.stdlib_module_names)


def _startup_variables(environment):
    given = {name: value for name, value in environment.items() if name.startswith(("PYTHON", "LD_", "LC_", "LANG"))}
    return {"PYTHONHASHSEED": "0"} | given  # The gate gives measuring processes this seed.


def _python_path(environment):
    return environment["PYTHONPATH"].split(os.pathsep) if environment.get("PYTHONPATH") else []


@functools.cache
def _server(variables):
    environment = {name: value for name, value in os.environ.items() if name not in _startup_variables(os.environ)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server = subprocess.Popen([sys.executable, __file__], env=environment | dict(variables), **pipes)
    atexit.register(server.communicate)
    return server


class _Server:
    def __init__(self):
        sys.path.remove(str(Path(__file__).resolve().parent))
        self._environment = dict(os.environ)
        self._installed = [entry for entry in sys.path if entry not in _python_path(os.environ)]
        self._launcher = runpy.run_path(str(_LAUNCHER))["main"]
        self._libc = ctypes.CDLL(None)
        _preload()
        self._bootstrap = sys.modules["pytest_rocprof.plugin.child.runner"].BOOTSTRAP

    def serve(self):
        for line in sys.stdin:
            command, cwd, environment, out, err, timeout_s = json.loads(line)
            if not (pid := os.fork()):
                files = [os.open(os.devnull, os.O_RDONLY), *(os.open(f, os.O_WRONLY | os.O_APPEND) for f in (out, err))]
                self._become([sys.executable, *command], cwd, environment, files)
            print(_wait(pid, timeout_s), flush=True)

    def _become(self, command, cwd, environment, files):
        """Run the command in this fork, and exit as Python would."""
        status = 1
        try:
            for number, file in enumerate(files):
                os.dup2(file, number)
                os.close(file)
            os.chdir(cwd)
            _set_environment(environment)
            if folder := _standin_folder(command[0]):
                sys.exit(self._launcher(folder, *command, execute=self._python))
            self._python(command, environment)
        except SystemExit as request:
            if isinstance(request.code, int | None):
                status = request.code or 0
            else:
                print(request.code, file=sys.stderr)
        except BaseException as error:
            sys.excepthook(*sys.exc_info())
            status = -signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
        finally:
            self._exit(status)

    def _python(self, command, environment):
        flag, program, *arguments = command[2:] if command[1] == "-u" else command[1:]
        _set_environment(environment)
        path = dict.fromkeys([*map(os.path.abspath, _python_path(environment)), *self._installed])
        sys.path[:] = [os.getcwd() if flag == "-m" else "", *path]
        sys.argv[:], sys.orig_argv[:] = [flag, *arguments], command
        sys.modules["__main__"] = main = types.ModuleType("__main__")
        if flag == "-m":
            self._fork_children()
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            exec(program, vars(main))
        sys.exit()

    def _exit(self, status):
        """Tearing the modules down would copy nearly every page that is shared with the server, so it is left out."""
        try:
            threading._shutdown()
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
            if status == -signal.SIGINT:
                signal.signal(signal.SIGINT, signal.SIG_DFL)
                signal.raise_signal(signal.SIGINT)
        finally:
            os._exit(status)

    def _can_fork(self, command, environment):
        if _standin_folder(command[0]) and "--" in command:
            command = command[command.index("--") + 1 :]
        programs = (["-c", self._bootstrap], ["-m", "pytest"], _XDIST_WORKER)
        known = any(command[: 1 + len(words)] == [sys.executable, *words] for words in programs)
        return known and starts_alike(self._environment, environment)

    def _fork_children(self):
        """Make `subprocess` in this process ask a clean copy of it for the children that can be forks."""
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        if not (copy := os.fork()):
            ours.close()
            self._fork_on_request(theirs)
        theirs.close()
        atexit.register(os.waitpid, copy, 0)
        atexit.register(ours.shutdown, socket.SHUT_RDWR)
        start, lock = subprocess.Popen._execute_child, threading.Lock()

        def start_or_fork(process, *arguments):
            given = inspect.signature(start).bind(process, *arguments).arguments
            command, environment = given["args"], dict(given["env"] or os.environ)
            if not (isinstance(command, list) and self._can_fork(command, environment)):
                return start(process, *arguments)
            pipes = [given[name] for name in ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")]
            files = [number if file == -1 else file for number, file in enumerate([pipes[0], pipes[3], pipes[5]])]
            request = [command, os.path.abspath(given["cwd"] or "."), environment, given["start_new_session"]]
            with lock:
                socket.send_fds(ours, [json.dumps(request).encode()], files)
                process.pid, process._child_created = int(ours.recv(_MESSAGE_BYTES)), True
            return process._close_pipe_fds(*pipes)

        subprocess.Popen._execute_child = start_or_fork

    def _fork_on_request(self, channel):
        """Fork twice for each request. The middle process exits at once, which hands its child to the requester."""
        try:
            while (received := socket.recv_fds(channel, _MESSAGE_BYTES, 3))[0]:
                (command, cwd, environment, new_session), files = json.loads(received[0]), received[1]
                reading, writing = os.pipe()
                if not (middle := os.fork()):
                    if os.fork():
                        os._exit(0)
                    if new_session:
                        os.setsid()
                    os.write(writing, b"%d" % os.getpid())
                    for file in (reading, writing, channel.detach()):
                        os.close(file)
                    self._become(command, cwd, environment, files)
                for file in (writing, *files):
                    os.close(file)
                os.waitpid(middle, 0)
                channel.send(os.read(reading, _MESSAGE_BYTES))
                os.close(reading)
        finally:
            os._exit(0)


def _preload():
    gc.disable()
    for name in _LIBRARIES:
        importlib.import_module(name)
    (package,) = importlib.import_module("pytest_rocprof").__path__
    for module in pkgutil.walk_packages([package], "pytest_rocprof."):
        if _OUR_MODULES.match(module.name):
            with contextlib.suppress(ImportError):
                importlib.import_module(module.name)
    _remember_entry_points()
    _remember_maps()
    _prepare_pytest()
    gc.freeze()
    gc.enable()


def _remember_entry_points():
    """Each process looks through every installed package's entry points several times."""
    read = importlib.metadata.Distribution.entry_points.fget
    known = {package._path: read(package) for package in importlib.metadata.distributions()}
    importlib.metadata.PathDistribution.entry_points = property(
        lambda package: known[package._path] if package._path in known else read(package)
    )


def _remember_maps():
    """Until HIP is loaded, each round looks for it in /proc/self/maps, which the server's libraries make long."""
    libraries = importlib.import_module("pytest_rocprof.backends.libraries")
    open_maps, open_status = libraries._open_maps, functools.partial(io.FileIO, "/proc/self/status")

    @functools.cache
    def read_maps(size_of_libraries):
        with open_maps() as file:
            return file.read()

    def open_remembered():
        with open_status() as file:
            return io.BytesIO(read_maps(re.search(rb"VmLib:.*", file.read())[0]))

    libraries._open_maps = open_remembered


def _prepare_pytest():
    for name in sys.modules["_pytest.config"].default_plugins:
        importlib.import_module(f"_pytest.{name}")
    # This inspects every name in every plugin, only to warn of a fixture whose decorators are in the wrong order.
    sys.modules["_pytest.fixtures"].FixtureManager._check_for_wrapped_fixture = lambda *_: None


def _standin_folder(executable):
    """The folder of the stand-in rocprofv3, if that is what the executable is."""
    with contextlib.suppress(OSError, UnicodeDecodeError):
        if Path(executable).name == "rocprofv3" and (match := _STANDIN_SCRIPT.fullmatch(Path(executable).read_text())):
            return match[1]
    return None


def _set_environment(environment):
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None


def _wait(pid, timeout_s):
    signal.signal(signal.SIGALRM, lambda *_: os.kill(pid, signal.SIGKILL))
    signal.alarm(timeout_s)
    _, status = os.waitpid(pid, 0)
    signal.alarm(0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    _Server().serve()
