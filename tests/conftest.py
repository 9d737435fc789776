from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.project")

SHARED = Path(__file__).resolve().parents[2] / "shared"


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


@pytest.fixture(autouse=True)
def _outside_ci(monkeypatch):
    """The product behaves differently in CI, and must never write to the summary of the job that tests it."""
    for name in ("CI", "GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "GITLAB_CI"):
        monkeypatch.delenv(name, raising=False)
