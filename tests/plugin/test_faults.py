import os
import signal
import subprocess
import sys
import time

import pytest

from tests.project import is_alive


@pytest.mark.parametrize("backend", ["rocprofv3", "host"])
def test_a_crash_or_a_hang_costs_only_the_test_that_did_it(project, backend):
    project.tests("""
        import ctypes, signal, subprocess
        pytestmark = pytest.mark.gpu_profile
        def test_before(): kernel("k")
        def test_segfault(): ctypes.string_at(0)
        def test_killed(): os.kill(os.getpid(), signal.SIGKILL)
        def test_between(): kernel("k")
        @pytest.mark.gpu_profile(timeout="2s")
        def test_hang():
            for new_session in (False, True):
                ran(subprocess.Popen(["sleep", "600"], start_new_session=new_session).pid)
            time.sleep(600)
        def test_after(): kernel("k")
    """)
    done, entries = project.measure(f"--rocprof-backend={backend}", status=4)
    assert [key for key, entry in entries.items() if entry.processes] == ["test_after", "test_before", "test_between"]
    assert "SIGSEGV" in entries["test_segfault"].error
    assert "in test_segfault" in entries["test_segfault"].error
    assert "SIGKILL" in entries["test_killed"].error
    assert "time limit of 2.000 s" in entries["test_hang"].error
    done.expect(4, "3 passed")
    assert len(project.ran) == 2
    assert not any(map(is_alive, project.ran))
    assert not project.leftovers


def test_a_crash_that_all_tests_share_is_not_tried_for_ever(project):
    project.tests("""
        @pytest.mark.parametrize("n", range(30))
        def test_it(gpu_profile, n): os._exit(3)
    """)
    project.pytest("--rocprof").expect(4, "30 errors", "exited with status 3", "kept ending")
    assert len(project.standin.launches()) == 5


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_behind(project, number):
    project.tests("""
        def test_it(gpu_profile):
            ran(os.getpid())
            time.sleep(600)
    """)
    project.commit()
    session = subprocess.Popen(
        [sys.executable, "-m", "pytest", "--rocprof-against=HEAD"],
        cwd=project.folder,
        env=project.environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not project.ran and session.poll() is None:
        time.sleep(0.05)
    os.kill(session.pid, number)
    output, _ = session.communicate(timeout=60)
    assert session.returncode == 2, output
    assert not is_alive(project.ran[0])
    assert not project.leftovers
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_a_spent_time_budget_makes_unmeasured_tests_errors(project):
    project.tests("""
        def test_it(gpu_profile): kernel("k")
        def test_late(gpu_profile): kernel("k")
    """)
    done = project.reported("--rocprof-time-budget=1ms", "--rocprof-processes=1")
    done.expect(4, "--rocprof-time-budget")
    assert done.verdicts["test_late"] == "error"


def test_a_file_that_cannot_be_written_costs_none_of_the_others(project):
    project.tests()
    project.write("blocked", "")
    project.pytest("--rocprof-update", "--rocprof-report=blocked/report.md").expect(4, "cannot write the report")
    assert len(project.baseline) == 2
