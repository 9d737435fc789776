from dataclasses import replace
from functools import partial

import pytest

import pytest_rocprof as rp
from pytest_rocprof.analysis.comparison.runs import unchanged_tests
from pytest_rocprof.analysis.comparison.values import Settings
from pytest_rocprof.errors import UsageError
from pytest_rocprof.model.kernel import Kernel
from pytest_rocprof.model.run import Counter, Entry
from pytest_rocprof.store import Baselines
from pytest_rocprof.store.updating import record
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
    ],
    ids=["test", "module", "folder", "crashed"],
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
