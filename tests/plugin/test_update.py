import subprocess
import sys


def test_only_tests_that_passed_throughout_are_written(project):
    project.tests("""
        pytestmark = pytest.mark.gpu_profile
        @pytest.fixture
        def leak():
            yield
            raise RuntimeError("leak")
        def test_good(): kernel("k")
        def test_wrong(gpu_profile):
            gpu_profile(kernel, "k")
            assert False
        def test_teardown(leak): kernel("k")
        def test_skipped(): pytest.skip("not here")
        @pytest.mark.xfail
        def test_xfail(): kernel("k")
    """)
    project.pytest("--rocprof-update").expect(1, "1 added", "test_xfail: xfail", "test_skipped: skipped")
    assert list(project.baseline) == ["test_good"]


def test_an_update_touches_only_what_changed(project):
    project.tests()
    project.record()
    before = project.baseline_file.read_bytes()
    project.record(US_norm=101).expect(0, "2 unchanged")
    assert project.baseline_file.read_bytes() == before

    old = project.baseline
    project.record("-k", "norm", US_norm=150, US_gemm=2000)
    assert project.baseline["test_gemm"] == old["test_gemm"]
    assert project.baseline["test_norm"].processes[0].total.ns[0] == 150_000


def test_adding_and_pruning_are_explicit(project):
    source = project.tests()
    project.record()
    source.write_text(source.read_text().replace("def test_norm", "def norm"))
    project.record("--rocprof-update-mode=add").expect(0, "(prune to remove): test_k.py::test_norm")
    assert {key: len(entry.processes) for key, entry in project.baseline.items()} == {"test_gemm": 4, "test_norm": 2}
    project.pytest("--rocprof-update", "--rocprof-prune", "-k", "gemm").expect(4, "whole suite")
    project.record("--rocprof-prune").expect(0, "1 pruned")
    assert list(project.baseline) == ["test_gemm"]


def test_nothing_is_written_after_an_interrupt_nor_for_tests_that_never_ran(project):
    project.tests("""
        def test_first(gpu_profile): kernel("k")
        def test_stop(): raise eval(os.environ["STOP"])
        def test_last(gpu_profile): kernel("k")
    """)
    project.pytest("--rocprof-update", STOP="KeyboardInterrupt").expect(2, "nothing was judged or written")
    assert not (project.folder / "gpu-baselines").exists()
    project.pytest("--rocprof-update", "-x", STOP="ValueError").expect(1)
    assert list(project.baseline) == ["test_first"]


def test_two_updates_at_once_lose_no_entry(project):
    project.tests()
    command = [sys.executable, "-m", "pytest", "--rocprof-update", "-p", "no:cacheprovider", "-k"]
    sessions = [
        subprocess.Popen([*command, name], cwd=project.folder, env=project.environment(), stdout=subprocess.DEVNULL)
        for name in ("gemm", "norm")
    ]
    assert [session.wait() for session in sessions] == [0, 0]
    assert list(project.baseline) == ["test_gemm", "test_norm"]


def test_a_baseline_holds_nothing_about_the_machine_or_its_user(project):
    project.tests()
    project.record(SECRET_TOKEN="hunter2")
    text = project.baseline_file.read_text()
    assert "hunter2" not in text
    assert '"/' not in text
    assert str(project.folder.parent) not in text
