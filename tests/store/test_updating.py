from dataclasses import replace
from functools import partial

import pytest

import pytest_rocprof as rp
from pytest_rocprof.analysis.comparison.runs import unchanged_tests
from pytest_rocprof.analysis.comparison.values import Settings
from pytest_rocprof.errors import InputError, UsageError
from pytest_rocprof.model.device import Device
from pytest_rocprof.model.kernel import Kernel
from pytest_rocprof.model.run import Counter, Entry, Pacing, Run
from pytest_rocprof.store import Baselines
from pytest_rocprof.store.updating import record, records_first_baseline
from tests.store.runs import entry, run


@pytest.fixture
def update(tmp_path):
    def update(measured, **options):
        record(Baselines(tmp_path), measured, partial(unchanged_tests, settings=Settings()), **options)
        return rp.load(tmp_path).tests

    update(run(a=entry(100_000, 5), b=entry(100_000, 5)))
    return update


def test_slow_drift_adds_up_against_the_entry_that_was_kept(update):
    assert update(run(a=entry(101_000, 5)))["a"] == entry(100_000, 5)
    assert update(run(a=entry(104_000, 5)))["a"] == entry(104_000, 5)
    assert update(run(a=entry(104_100, 5)), mode="replace")["a"] == entry(104_100, 5)


def test_an_entry_is_rewritten_if_it_no_longer_covers_the_test(update):
    for now in (entry(100_000, 5, kernel="renamed"), entry(100_000, 8, kernel="renamed")):
        assert update(run(a=now))["a"] == now


def test_new_counters_join_an_unchanged_entry(update):
    counters = {Kernel("gemm", (64,), (8,)): {"X": Counter(1.0, 3)}}
    assert update(run(a=entry(100_500, 5, counters=counters)))["a"] == entry(100_000, 5, counters=counters)


@pytest.mark.parametrize(
    "doubt",
    [
        {"ungated": {"folder/file.py::b": "skipped"}},
        {"ungated": {"folder/file.py": "skipped"}},
        {"ungated": {"folder": "skipped"}},
        {"tests": {"a": entry(100_000, 5), "folder/file.py::b": Entry(error="crashed")}},
        {"uncollected": ("folder/file.py",)},
    ],
    ids=["test", "module", "folder", "crashed", "uncollected"],
)
def test_pruning_spares_what_may_still_exist(update, doubt):
    update(run(**{"folder/file.py::b::region": entry(), "folder2/file.py::c": entry()}))
    assert list(update(replace(run(a=entry(100_000, 5)), **doubt), prune=True)) == ["a", "folder/file.py::b::region"]


@pytest.mark.parametrize("part", [{"complete": False}, {"shards": frozenset([1]), "shard_count": 2}])
def test_a_part_of_the_suite_cannot_prune(update, part):
    with pytest.raises(UsageError, match="whole suite"):
        update(replace(run(a=entry()), **part), prune=True)


def test_values_that_lose_their_id_are_kept_only_while_they_may_have_another(update):
    update(run(**{"t[x0]": entry(inputs="1")}))
    assert "t[x0]~1" in update(replace(run(**{"t[x0]": entry(inputs="2")}), complete=False))
    assert "t[x0]~2" not in update(run(**{"t[x0]": entry(inputs="3")}))


def test_an_unchanged_entry_of_format_1_gains_the_figures_that_it_lacks(update):
    old = entry(100_000, 5)
    with_busy = replace(old, processes=tuple(replace(process, busy=process.total) for process in old.processes))
    for now in (with_busy, replace(with_busy, pacing=Pacing(5, 50))):
        assert update(run(a=now))["a"] == now
    assert update(run(a=old))["a"] == now


def test_adding_the_same_processes_twice_counts_them_once(update):
    for _ in range(2):
        assert len(update(run(a=entry(100_100, 3)), mode="add")["a"].processes) == 8


@pytest.mark.parametrize("mode", ["changed", "replace"])
@pytest.mark.parametrize("ns", [100_000, 200_000])
def test_too_few_processes_never_reach_the_baseline(update, mode, ns):
    few = entry(ns, 1, partial=True)
    tests = update(run(a=few, b=entry(300_000, 5), c=few), mode=mode, prune=True)
    assert tests == {"a": entry(100_000, 5), "b": entry(300_000, 5)}
    with pytest.raises(InputError, match="too few processes of c"):
        update(run(c=few), only=["c"])


def test_only_the_named_entries_change(update):
    slower = run(a=entry(200_000, 5), ab=entry(), b=entry(200_000, 5))
    assert update(slower, only=["a"]) == {"a": entry(200_000, 5), "b": entry(100_000, 5)}
    assert list(update(run(c=entry()), only=["b"], prune=True)) == ["a"]
    with pytest.raises(UsageError, match="Did you mean ab"):
        update(slower, only=["b", "abc"])


@pytest.mark.parametrize("name", ["CI", "TF_BUILD", "JENKINS_URL", "TEAMCITY_VERSION", "bamboo_planKey"])
def test_no_ci_service_records_a_first_baseline(tmp_path, monkeypatch, name):
    monkeypatch.setenv("CI", "false")
    assert records_first_baseline(Baselines(tmp_path), "record")
    with pytest.raises(InputError, match="strict mode"):
        records_first_baseline(Baselines(tmp_path), "record", strict=True)
    monkeypatch.setenv(name, "True")
    with pytest.raises(InputError, match=f"{name} is set"):
        records_first_baseline(Baselines(tmp_path), "record")


def test_a_run_that_shows_no_device_cannot_prune_one_of_several_baselines(update, tmp_path):
    rp.save(run(Device("MI210", "gfx90a", 104), a=entry()), tmp_path / "mi210.json")
    with pytest.raises(UsageError, match="which device"):
        update(Run({}, "rocprofv3"), only=["a"], prune=True)
