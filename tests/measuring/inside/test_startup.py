"""The `sitecustomize` module that `rocprof-gate run` gives to a program's Python processes."""

import subprocess
import sys
import venv

from pytest_rocprof.measuring.inside.startup import with_startup


def python(code, site, executable=sys.executable):
    environment = with_startup({"PYTHONPATH": str(site), "PYTEST_ROCPROF_JOB": "job.json"})
    return subprocess.run([executable, "-c", code], env=environment, cwd=site, capture_output=True, text=True)


def test_the_users_own_sitecustomize_still_runs_and_nothing_heavy_is_imported(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MINE = True")
    done = python(
        "import sys, sitecustomize; print(sitecustomize.MINE, {'numpy', 'pytest', 'triton'} & {*sys.modules}, "
        "[entry for entry in sys.path if 'startup' in entry])",
        tmp_path,
    )
    assert (done.stdout, done.stderr) == ("True set() []\n", "")


def test_an_interpreter_without_our_dependencies_runs_until_it_calls_do_bench_and_is_then_told_why(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    (tmp_path / "triton").mkdir()
    (tmp_path / "triton/testing.py").write_text("def do_bench(fn): pass")
    code = "from triton.testing import do_bench; print('started'); do_bench(print)"
    done = python(code, tmp_path, tmp_path / "bare/bin/python")
    assert (done.returncode, done.stdout) == (1, "started\n")
    assert done.stderr.startswith("cannot measure do_bench: No module named")
    assert f"Install pytest-rocprof for {tmp_path}/bare/bin/python" in done.stderr
