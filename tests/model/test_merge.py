import copy
from dataclasses import replace
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pytest_rocprof as rp
from pytest_rocprof.errors import MismatchError
from pytest_rocprof.model.device import Device
from pytest_rocprof.model.kernel import Kernel
from pytest_rocprof.model.run import Counter, Entry, Pacing, Run
from tests.store.runs import MI300X, entry, run

suites = st.dictionaries(st.sampled_from("abc"), st.integers(1000, 1100).map(entry), min_size=1)


@settings(derandomize=True, deadline=None, database=None, max_examples=20)
@given(st.lists(suites.map(lambda tests: run(**tests)), min_size=3, max_size=3))
def test_the_order_of_merging_changes_no_verdict_and_no_input(runs):
    before, baseline = copy.deepcopy(runs), run(a=entry(), b=entry(), c=entry())
    outcomes = []
    for first, second, third in permutations(runs):
        for merged in (rp.merge([first, second, third]), rp.merge([first, rp.merge([second, third])])):
            tests = rp.compare(baseline, merged).to_dict()["tests"]
            medians = {key: sorted(p.total.ns[0] for p in each.processes) for key, each in merged.tests.items()}
            outcomes.append((medians, {key: test["verdict"] for key, test in tests.items()}))
    assert outcomes == outcomes[:1] * 12
    assert runs == before


def test_counters_are_averaged_by_their_dispatches():
    parts = [run(a=Entry(counters={Kernel("k"): {"X": Counter(mean, n)}})) for mean, n in ((10, 1), (50, 3))]
    assert rp.merge(parts).tests["a"].counters == {Kernel("k"): {"X": (40, 4)}}


def test_an_error_in_any_part_stays():
    assert rp.merge([run(a=Entry(error="crashed")), run(a=entry())]).tests["a"].error == "crashed"


def test_an_empty_shard_joins_any_device():
    full = replace(run(), shards=frozenset([1]), shard_count=2)
    merged = rp.merge([Run({}, "rocprofv3", shards=frozenset([2]), shard_count=2), full])
    assert (merged.device, merged.shards) == (full.device, {1, 2})


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (run(), run(Device("MI210", "gfx90a", 104)), "different devices"),
        (run(), replace(run(), backend="torch"), "torch backend"),
        (replace(run(), shard_count=2), replace(run(), shard_count=3), "split 2 ways"),
        (replace(run(), shard_count=2, commit="a"), replace(run(), shard_count=2, commit="b"), "different commits"),
        (run(a=entry()), run(a=entry(cold_cache=True)), "cold caches"),
        (run(a=entry(inputs="1")), run(a=entry(inputs="2")), "other parameter values"),
    ],
)
def test_what_measured_different_things_is_not_merged(first, second, message):
    with pytest.raises(MismatchError, match=message):
        rp.merge([first, second])


def test_identical_processes_count_once():
    counters = {Kernel("k"): {"X": Counter(10, 3)}}
    once = run(a=entry(processes=3, counters=counters))
    assert rp.merge([once, copy.deepcopy(once)]) == once
    assert rp.merge([run(a=entry(processes=2)), run(a=entry(processes=3))]) == run(a=entry(processes=3))


def test_the_first_timed_entry_sets_the_pacing_and_a_known_pci_id_stays():
    known = replace(MI300X, pci_id="1002:74a1")
    entries = [Entry(), entry(case="m=1", pacing=Pacing(5, 50)), entry(2000, pacing=Pacing(9, 90))]
    merged = rp.merge([run(a=entries[0]), run(known, a=entries[1]), run(a=entries[2])])
    assert (merged.device, merged.tests["a"].case, merged.tests["a"].pacing) == (known, "m=1", Pacing(5, 50))


def test_runs_of_two_commits_make_a_baseline_but_never_pass_as_the_current_run():
    fast, slow = replace(run(a=entry(100_000)), commit="old"), replace(run(a=entry(300_000)), commit="new")
    assert not rp.compare(rp.merge([fast, slow]), fast).errors
    assert "different commits" in rp.compare(fast, rp.merge([rp.merge([fast, slow]), fast])).errors[0]
