import compileall
import os
import subprocess
from pathlib import Path

import pytest

from pytest_rocprof.store.updating import CI_VARIABLES

pytest.register_assert_rewrite("tests.project", "tests.ci")

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
_SLOW_FIXTURES = {"project", "browser", "corpus", "noise"}

# Otherwise each of the hundreds of processes that import NumPy starts a thread for every core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out tests that start a process or read ../shared")


def pytest_sessionstart(session):
    """Compile once what every child process imports, even where Python is told not to cache bytecode."""
    if not hasattr(session.config, "workerinput"):
        for folder in ("pytest_rocprof", "tests/standin"):
            compileall.compile_dir(ROOT / folder, quiet=2)


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        slow = {item for item in items if _SLOW_FIXTURES & set(item.fixturenames) or item.get_closest_marker("slow")}
        config.hook.pytest_deselected(items=list(slow))
        items[:] = [item for item in items if item not in slow]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """With --quick, any other test is skipped at the moment it starts a program, unless that is only git."""
    start = subprocess.Popen.__init__

    def start_or_skip(self, args, *more, **options):
        if args[0] != "git":
            pytest.skip("--quick: starts a process")
        start(self, args, *more, **options)

    with pytest.MonkeyPatch.context() as patch:
        if item.config.getoption("quick"):
            patch.setattr(subprocess.Popen, "__init__", start_or_skip)
        return (yield)


def _shared(name):
    if not (SHARED / name).is_dir():
        pytest.skip(f"no third-party data in ../shared/{name}")
    return SHARED / name


@pytest.fixture
def corpus():
    """Real AMD traces, kept outside the project."""
    return _shared("corpus")


@pytest.fixture
def noise():
    """Recorded GPU runs, kept outside the project."""
    return _shared("noise")


@pytest.fixture
def project(tmp_path, monkeypatch):
    from .project import Project
    from .standin import install

    return Project(tmp_path, install(tmp_path, monkeypatch, gpus=2))


@pytest.fixture(scope="session")
def _recorded_baselines():
    return {}


@pytest.fixture
def recorded(project, _recorded_baselines):
    """`project` after `project.tests()` and `project.record()`. The baseline is measured once and then copied."""
    project.tests()
    if not _recorded_baselines:
        project.record()
        _recorded_baselines[project.baseline_file.name] = project.baseline_file.read_text()
    for name, text in _recorded_baselines.items():
        project.write(f"gpu-baselines/{name}", text)
    return project


@pytest.fixture(autouse=True)
def _outside_ci(monkeypatch):
    """The product behaves differently in CI, and must never write to the summary of the job that tests it."""
    for name in (*CI_VARIABLES, "GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "GITLAB_CI"):
        monkeypatch.delenv(name, raising=False)
