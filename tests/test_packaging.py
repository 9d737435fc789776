"""Each way to install runs the gate away from the checkout."""

import compileall
import os
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def repository(project, sdist):
    shutil.unpack_archive(sdist, project.temp / "source", **({"filter": "data"} if sys.version_info >= (3, 12) else {}))
    (source,) = (project.temp / "source").iterdir()
    (source / "PKG-INFO").unlink()
    project.commit(cwd=source)
    return f"git+{source.as_uri()}"


def install(project, source, site):
    """Returns the contents of the package and of its entry points."""
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--no-compile", f"--target={site}"]
    project.run(sys.executable, "-m", "pip", "install", *offline, source).expect(0)
    files = [*site.glob("pytest_rocprof/**/*.*"), *site.glob("*/entry_points.txt"), *site.glob("bin/*")]
    return {str(file.relative_to(site)): file.read_bytes() for file in files}


def test_a_wheel_an_sdist_and_git_install_the_same_files_which_run_the_gate(project):
    project.run(sys.executable, "-m", "hatchling", "build", "-d", project.temp, cwd=ROOT).expect(0)
    (wheel,), (sdist,), site = project.temp.glob("*.whl"), project.temp.glob("*.tar.gz"), project.temp / "site"
    files = install(project, wheel, site)
    assert install(project, sdist, project.temp / "from sdist") == files
    assert install(project, repository(project, sdist), project.temp / "from git") == files
    schemas = {f"schemas/{schema.name}" for schema in ROOT.glob("schemas/*.json")}
    assert {f"pytest_rocprof/{name}" for name in ("py.typed", "schemas/run.schema.json", *schemas)} <= files.keys()

    compileall.compile_dir(site, quiet=1)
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
