"""Medians, tails, thresholds and noise, for one test."""

import re
from dataclasses import replace

import numpy as np
import pytest

from pytest_rocprof.analysis.comparison.runs import compare_runs
from pytest_rocprof.analysis.comparison.values import Settings
from pytest_rocprof.model.kernel import Kernel
from pytest_rocprof.model.run import Entry, Process
from pytest_rocprof.model.samples import Samples

from .builders import US, entry, held_to, judge, run, verdicts

GEMM = {"gemm": 100 * US}
SCATTERED = np.array([0.94, 0.97, 1.0, 1.03, 1.06])


@pytest.mark.parametrize(
    ("factor", "verdict"),
    [(0.9, "improved"), (0.98, "unchanged"), (1, "unchanged"), (1.02, "unchanged"), (1.04, "regressed")],
)
def test_a_quiet_kernel_is_judged_by_the_threshold(factor, verdict):
    result = judge(GEMM, {"gemm": 100 * US * factor})
    assert result.verdict == verdict
    assert verdicts(result) == {"total": verdict, "gemm": verdict}
    low, high = result.total.interval
    assert low < factor - 1 < high < low + 0.01
    assert result.total.change == pytest.approx(result.total.after.p50_ns / result.total.before.p50_ns - 1)


def test_a_shift_within_the_spread_between_processes_is_inconclusive_however_sure_the_launches_are():
    result = judge(entry(GEMM, levels=SCATTERED), entry(GEMM, levels=SCATTERED * 1.05, seed=1))
    assert result.verdict == "inconclusive"
    assert result.total.p_value < 1e-10
    assert result.total.noise == pytest.approx(0.048, abs=0.005)
    (reason,) = result.reasons
    assert f"smallest slowdown that could be seen is {result.total.detectable:.1%}" in reason
    assert "--rocprof-processes=10" in reason


def test_noise_is_never_called_unchanged():
    assert judge(entry(GEMM, levels=SCATTERED), entry(GEMM, levels=SCATTERED, seed=1)).verdict == "inconclusive"


def test_the_detectable_slowdown_is_caught_about_four_times_in_five():
    rng = np.random.default_rng(0)

    def noisy(factor):
        return entry(GEMM, levels=factor * np.exp(rng.normal(0, 0.02, 5)), rounds=10, seed=rng.integers(10**6))

    detectable = np.median([judge(noisy(1), noisy(1)).total.detectable for _ in range(40)])
    caught = np.mean([judge(noisy(1), noisy(1 + detectable)).verdict == "regressed" for _ in range(100)])
    assert 0.6 < caught < 0.95


@pytest.mark.parametrize("levels", [((1, 1, 1, 1, 1.14), (1, 1, 1, 1, 1)), ((1, 1, 1, 1, 1), (1, 1, 1.3, 1, 1))])
def test_one_process_that_jumped_neither_fakes_nor_hides_a_regression(levels):
    old = entry(GEMM, levels=levels[0])
    assert judge(old, entry(GEMM, levels=levels[1], seed=1)).verdict == "unchanged"
    assert judge(old, entry({"gemm": 118 * US}, levels=levels[1], seed=1)).verdict == "regressed"


def test_a_fifth_of_many_processes_may_jump_but_no_more():
    old, two, three = entry(GEMM, levels=(1,) * 10), (1,) * 8 + (1.6, 2), (1,) * 7 + (2,) * 3
    assert judge(old, entry(GEMM, levels=two, seed=1)).verdict == "unchanged"
    assert judge(old, entry({"gemm": 110 * US}, levels=two, seed=1)).verdict == "regressed"
    assert judge(old, entry(GEMM, levels=three, seed=1)).verdict == "inconclusive"


def test_one_process_as_fast_as_the_baseline_refutes_a_slowdown():
    many = (1,) * 10
    assert judge(entry(GEMM, levels=many), entry(GEMM, levels=(1,) + (2,) * 9, seed=1)).verdict == "inconclusive"


def test_a_baseline_that_mostly_jumped_does_not_clear_a_slowdown():
    old = entry(GEMM, levels=(1, 2, 2, 2, 2))
    assert judge(old, entry({"gemm": 110 * US}, seed=1)).verdict == "inconclusive"


def test_the_mann_whitney_test_is_necessary():
    old, new = (entry({"gemm": ns}, levels=(1,), rounds=1, seed=ns) for ns in (100 * US, 101 * US))
    slow = [
        replace(e.processes[0], kernels={**e.processes[0].kernels, Kernel("once"): Samples.of([ns])})
        for e, ns in [(old, 10 * US), (new, 20 * US)]
    ]
    result = judge(Entry((slow[0],)), Entry((slow[1],)))
    assert verdicts(result)["once"] == "inconclusive"
    assert any("Mann-Whitney" in reason for reason in result.reasons)


def test_one_process_may_clear_a_test_but_not_fail_it():
    assert judge(GEMM, entry(GEMM, levels=(1,)), min_processes=2).verdict == "unchanged"
    slow = entry(GEMM, levels=(2,))
    assert judge(GEMM, slow).verdict == "regressed"
    result = judge(GEMM, slow, min_processes=2)
    assert result.verdict == "inconclusive"
    assert "only 1 process" in result.reasons[0]


@pytest.mark.parametrize(("factor", "verdict"), [(1, "unchanged"), (1.04, "inconclusive"), (1.07, "regressed")])
def test_one_process_a_side_says_what_it_assumed(factor, verdict):
    result = judge(entry(GEMM, levels=(1,)), entry(GEMM, levels=(factor,), seed=1))
    assert result.verdict == verdict
    assert "noise between runs is unknown" in result.notes[0]
    assert re.search(r"margin of about [45]\.\d%", result.notes[0])


def test_the_plugin_clears_nothing_on_an_assumption():
    assert judge(entry(GEMM, levels=(1,)), entry(GEMM, levels=(1,), seed=1), min_processes=2).verdict == "inconclusive"


def test_the_floor_spares_short_kernels():
    assert judge({"tiny": 1000}, {"tiny": 1080}).verdict == "unchanged"
    assert judge({"tiny": 1000}, {"tiny": 1080}, floor_ns=0).verdict == "regressed"
    assert judge({"tiny": 4000}, {"tiny": 4500}).verdict == "regressed"
    assert judge({"tiny": 4000}, held_to(entry({"tiny": 4500}), floor_ns=1000), floor_ns=0).verdict == "unchanged"


def test_a_median_that_tips_over_one_timer_tick_is_no_regression():
    def ticking(slow_launches, steps=1):
        samples = Samples.of([2000] * (100 - slow_launches) + [2000 + 160 * steps] * slow_launches)
        return Entry((Process(samples, {Kernel("k"): samples}),) * 5)

    assert judge(ticking(44, steps=2), ticking(56, steps=2)).verdict == "inconclusive"
    assert "single step" in judge(ticking(5), ticking(95)).reasons[0]
    assert judge(ticking(5), ticking(95, steps=2)).verdict == "regressed"


def test_thresholds_of_the_test_and_of_its_kernels():
    old, new = {"gemm": 100 * US, "relu": 10 * US}, entry({"gemm": 100 * US, "relu": 11 * US})
    assert judge(old, new).verdict == "regressed"
    assert judge(old, new, threshold=0.2).verdict == "unchanged"
    assert judge(old, held_to(new, threshold=0.2)).verdict == "unchanged"
    assert judge(old, held_to(new, kernel_thresholds=(("re*", 0.2), ("*", 0.01)))).verdict == "unchanged"
    assert judge(old, held_to(new, threshold=0.2, kernel_thresholds=(("relu", 0.05),))).verdict == "regressed"


@pytest.mark.parametrize(("every", "rounds", "statistic"), [(10, 50, "p95"), (40, 400, "p99")])
def test_a_slower_tail_with_the_same_median_regresses(every, rounds, statistic):
    result = judge(entry(GEMM, rounds=rounds), entry(GEMM, rounds=rounds, slow=(every, 1.5), seed=1))
    assert result.verdict == "regressed"
    assert (result.kernels[0].statistic, round(result.kernels[0].change, 1)) == (statistic, 0.5)
    assert result.kernels[0].threshold == 0.1
    assert result.kernels[0].notes[0].startswith("The median")


def test_one_more_outlier_in_each_process_is_no_slower_tail():
    result = judge(entry(GEMM, slow=(25, 2)), entry(GEMM, slow=(17, 2), seed=1))
    assert (result.verdict, result.total.statistic) == ("inconclusive", "p95")
    assert "count of slow launches" in result.reasons[0]


def test_a_slower_tail_is_not_cleared_at_the_first_look():
    assert judge(GEMM, entry(GEMM, levels=(1,), slow=(10, 1.5)), min_processes=2).verdict == "inconclusive"


def test_too_few_samples_for_a_tail_says_how_many_are_needed():
    result = judge(entry(GEMM, rounds=20), entry(GEMM, rounds=20, slow=(10, 1.5), seed=1))
    assert result.verdict == "unchanged"
    assert "P95 needs 40 and P99 needs 200 samples" in result.total.notes[0]
    assert not judge(entry(GEMM, rounds=200), entry(GEMM, rounds=200, seed=1)).total.notes


def test_thinned_samples_give_the_same_figures():
    def thinned(measured):
        thin = [
            replace(p, total=p.total.thinned(32), kernels={k: s.thinned(32) for k, s in p.kernels.items()})
            for p in measured.processes
        ]
        return Entry(tuple(thin))

    old, new = entry(GEMM, rounds=1000), entry(GEMM, rounds=1000, slow=(50, 2), seed=1)
    whole, thin = judge(old, new).total, judge(thinned(old), thinned(new)).total
    assert (thin.verdict, thin.statistic, thin.interval) == ("regressed", "p99", whole.interval)


def suite_with_flipping(count):
    """`slow` is 10% slower in every process, beside tests that flip by 10% in half of theirs."""
    old, new = {"slow": entry(GEMM)}, {"slow": entry({"gemm": 110 * US}, seed=1)}
    for i in range(count):
        old[f"flips{i}"] = entry(GEMM, levels=(1, 1.1, 1, 1.1, 1), seed=i)
        new[f"flips{i}"] = entry(GEMM, levels=(1.1, 1, 1.1, 1, 1.1), seed=i + 100)
    return old, new


def test_a_shift_that_the_suite_often_makes_by_itself_is_inconclusive():
    def slow(old, new):
        return compare_runs(run(old), run(new), Settings()).tests["slow"]

    assert slow(*suite_with_flipping(2)).verdict == "regressed"
    old, new = suite_with_flipping(3)
    assert slow(old, new).verdict == "inconclusive"
    assert "Other tests in this suite jump" in slow(old, new).reasons[0]
    detectable = slow(old, new).total.detectable
    assert 0.10 < detectable < 0.25
    assert slow(old, {**new, "slow": entry({"gemm": 100 * US * (1 + detectable)})}).verdict == "regressed"


def test_tests_that_were_cleared_early_do_not_cast_that_doubt():
    old = {f"t{i}": entry(GEMM, levels=(1, 1, 1, 1, 1.1), seed=i) for i in range(5)}
    new = {name: entry(GEMM, levels=(1,), seed=9) for name in old}
    comparison = compare_runs(
        run({**old, "slow": entry(GEMM)}), run({**new, "slow": entry({"gemm": 110 * US})}), Settings()
    )
    assert comparison.tests["slow"].verdict == "regressed"
