"""How many processes a test gets, through the public `undecided`."""

from dataclasses import replace

import numpy as np
import pytest

import pytest_rocprof as rp
from pytest_rocprof.analysis.comparison.values import Settings
from pytest_rocprof.analysis.replay import replay_gating, replay_recording
from pytest_rocprof.model.run import Entry

from ..builders import US, entry, held_to, run

GEMM = {"gemm": 100 * US}
NOISY = np.exp(np.random.default_rng(0).normal(0, 0.04, 60))


def supply(levels=(1,) * 40, seed=1, factor=1):
    return entry({"gemm": 100 * US * factor}, levels=levels, rounds=10, seed=seed)


def follow(tests, baseline=None, **options):
    """Give each test one more process for as long as `undecided` names it."""
    counts, wanted = dict.fromkeys(tests, 0), list(tests)
    while wanted:
        counts.update({key: counts[key] + 1 for key in wanted})
        measured = run({key: replace(test, processes=test.processes[: counts[key]]) for key, test in tests.items()})
        wanted = rp.undecided(measured, baseline, **options)
    return measured, counts


def test_recording_takes_five_processes_and_more_of_a_noisy_test():
    tests = {
        "steady": supply(),
        "jumps": supply((1.1,) + (1,) * 39),
        "noisy": supply(NOISY),
        "lenient": held_to(supply(NOISY), threshold=0.5),
    }
    assert follow(tests)[1] == {"steady": 5, "jumps": 15, "noisy": 30, "lenient": 5}
    assert follow(tests, threshold="50%")[1]["noisy"] == 5
    assert rp.undecided(run({"broken": Entry(error="It crashed.")})) == []


def test_only_suspects_are_measured_again_and_the_replay_is_the_same_schedule():
    baseline = replay_recording(run({key: supply(seed=0) for key in ("same", "slow", "fast", "jumped")}), Settings())
    tests = {
        "same": supply(),
        "slow": supply(factor=1.1),
        "fast": supply(factor=0.5),
        "jumped": supply((1.1,) + (1,) * 39),
        "new": supply(),
    }
    measured, counts = follow(tests, baseline)
    assert counts == {"same": 1, "slow": 7, "fast": 5, "jumped": 7, "new": 1}
    results = rp.compare(baseline, measured).tests
    assert [results[key].verdict for key in tests] == ["unchanged", "regressed", "improved", "inconclusive", "new"]
    assert not results["jumped"].looks_slower
    assert replay_gating(baseline, run(tests), Settings()) == results


def gated(old, new, **settings):
    result = replay_gating(run({"t": old}), run({"t": new}), Settings(**settings))["t"]
    return result.verdict, result.looks_slower, len(result.total.after.processes)


@pytest.mark.parametrize("most", [4, 12, 30])
def test_a_suspect_that_cannot_be_settled_gets_the_most_and_still_looks_slower(most):
    wild = supply(np.resize([1.5, 0.8, 1.2], 40))
    assert gated(supply((0.7, 0.9, 1, 1.1, 1.4), seed=0), wild, max_processes=most) == ("inconclusive", True, most)


def test_a_strict_gate_goes_on_until_it_can_clear():
    old, jumped = supply((1,) * 5, seed=0), supply((1.1,) + (1,) * 39)
    assert gated(old, jumped, strict=True) == ("unchanged", False, 10)


@pytest.mark.parametrize(("fixed", "cleared_after", "failed_after"), [(1, 3, 3), (2, 1, 2), (5, 1, 5), (12, 1, 12)])
def test_a_fixed_count_is_what_a_baseline_and_a_suspect_get(fixed, cleared_after, failed_after):
    assert len(replay_recording(run({"t": supply(NOISY)}), Settings(processes=fixed)).tests["t"].processes) == fixed
    old = supply((1,) * fixed, seed=0)
    assert gated(old, supply(), processes=fixed) == ("unchanged", False, cleared_after)
    assert gated(old, supply(factor=1.2), processes=fixed) == ("regressed", False, failed_after)


def test_nothing_is_cleared_on_an_assumed_noise_or_between_two_looks():
    assert gated(supply((1,), seed=0), supply()) == ("unchanged", False, 5)
    assert rp.undecided(run({"t": supply((1,) * 4)}), run({"t": supply((1,) * 5, seed=0)})) == ["t"]


def test_a_bad_threshold_is_a_clear_error():
    with pytest.raises(rp.RocprofError, match="must be a percentage"):
        rp.undecided(run({"t": supply()}), threshold="3")


def test_a_slowdown_that_hides_between_two_levels_is_not_given_up_on():
    old = supply(np.resize([1.15, 1.15, 1], 30), seed=0)
    verdict, looks_slower, _ = gated(old, supply([1, 1, 1, *np.resize([1.15, 1.15, 1.15, 1], 37)], factor=1.1))
    assert verdict == "regressed" or looks_slower


@pytest.mark.parametrize("baseline", [None, run({"t": supply((1,) * 5, seed=0)})])
def test_merging_the_same_process_again_and_again_comes_to_an_end(baseline):
    one = run({"t": supply((1.2,))})
    assert [rp.undecided(rp.merge([one] * n), baseline) for n in (4, 5)] == [["t"], []]
    assert rp.undecided(rp.merge([rp.merge([one] * 4), one]), baseline) == []
