"""Tests that fake their surroundings are still measured."""

import pytest

from tests.project import kernel_names

FAKING = """
    import pathlib, freezegun, time_machine
    from time import sleep
    from unittest import mock
    pytestmark = pytest.mark.gpu_profile(rounds=6, warmup=1)
    def work():
        kernel("k")
        sleep(0.0002)
    @pytest.fixture
    def frozen():
        with freezegun.freeze_time("1971-01-01"): yield
    def test_freezegun_fixture(frozen): work()
    def test_freezegun_call(gpu_profile):
        with freezegun.freeze_time("2001-01-01", auto_tick_seconds=100): gpu_profile(work)
    @time_machine.travel(0, tick=False)
    def test_time_machine(gpu_profile): gpu_profile(work)
    def test_mocked_clocks(monkeypatch):
        for name in ("time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns"):
            monkeypatch.setattr(time, name, lambda: 0)
        monkeypatch.setattr(time, "clock_gettime_ns", lambda clock: 0)
        work()
    def test_pyfakefs(fs):
        work()
        assert not os.path.exists(__file__)
    def test_mocked_files(monkeypatch, gpu_profile):
        monkeypatch.setattr("builtins.open", mock.mock_open())
        monkeypatch.setattr(pathlib.Path, "open", mock.mock_open())
        monkeypatch.setattr(os, "write", lambda descriptor, data: len(data))
        gpu_profile(work)
        assert isinstance(open, mock.Mock)
    def test_cleared_environment(gpu_profile):
        with mock.patch.dict(os.environ, clear=True):
            gpu_profile(work)
            assert not os.environ
    def test_removed_directory(gpu_profile, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        tmp_path.rmdir()
        gpu_profile(work)
    class TestFakedForLonger:
        def test_it(self, fs_class): work()
        def test_again(self, fs_class): work()
"""


@pytest.mark.parametrize("backend", ["rocprofv3", "host"])
def test_fake_clocks_files_and_environments_do_not_reach_the_measurement(project, backend):
    project.forked = False
    project.plugins = ["fakefs"]
    project.tests(FAKING)
    _, entries = project.measure(f"--rocprof-backend={backend}")
    assert len(entries) == 10
    for entry in entries.values():
        (process,) = entry.processes
        assert process.rounds == 6
        assert 200_000 < (process.host or process.total).quantiles(0.5) < 10**9
        assert backend == "host" or "clock_mhz" in process.readings


def test_pytest_run_parallel_uses_its_threads_only_in_the_ordinary_run(project):
    project.plugins = ["run-parallel"]
    project.tests("""
        def test_call(gpu_profile):
            ran(MEASURING)
            gpu_profile.case("small").measure(kernel, "k")
        @pytest.mark.force_parallel_threads(2)
        @pytest.mark.gpu_profile
        def test_body(): kernel("k")
    """)
    _, entries = project.measure("--parallel-threads=3", "--iterations=2")
    assert project.ran == ["True"] + ["False"] * 6
    assert [kernel_names(entry) for entry in entries.values()] == [["k"], ["k"]]
    assert set(entries["test_body"].processes[0].total.ns) == {100_000}
