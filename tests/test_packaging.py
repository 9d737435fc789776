"""Each way to install runs the gate away from the checkout."""

import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def build(project, kind):
    project.run(sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", project.temp, cwd=ROOT).expect(0)
    (built,) = project.temp.glob("pytest_rocprof-*")
    return built


def repository(project):
    shutil.unpack_archive(
        build(project, "sdist"), project.temp / "source", **({"filter": "data"} if sys.version_info >= (3, 12) else {})
    )
    (source,) = (project.temp / "source").iterdir()
    (source / "PKG-INFO").unlink()
    project.commit(cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_an_install_runs_the_gate(project, kind):
    site = project.temp / "site"
    source = repository(project) if kind == "git" else build(project, kind)
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", f"--target={site}"]
    project.run(sys.executable, "-m", "pip", "install", *offline, source).expect(0)
    for name in ("py.typed", "schemas/run.schema.json", "schemas/comparison.schema.json"):
        assert (site / "pytest_rocprof" / name).exists()

    installed = {"PYTHONPATH": os.pathsep.join([str(site), os.environ["PYTHONPATH"]])}
    project.tests("""
        def test_it(gpu_profile):
            gpu_profile(kernel, "gemm")
            ran(pytest_rocprof.__file__)
    """)
    project.record(**installed)
    assert set(project.ran) == {str(site / "pytest_rocprof/__init__.py")}
    project.pytest("--rocprof-baseline", "--rocprof-report=report.html", US_gemm=200, **installed).expect(1)
    assert "gemm" in (project.folder / "report.html").read_text()
    project.run(site / "bin/rocprof-gate", "compare", "gpu-baselines", "gpu-baselines", **installed).expect(0)
