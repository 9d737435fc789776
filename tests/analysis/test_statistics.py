import numpy as np
import pytest
from scipy import stats

from pytest_rocprof.analysis.verdict import shift, statistics, suite
from pytest_rocprof.model.samples import Samples


@pytest.mark.parametrize("count", [1, 2, 7, 50, 1001])
@pytest.mark.parametrize("keep", [32, 10**6])
def test_percentiles_are_numpys_however_thinned(count, keep):
    durations = np.random.default_rng(count).lognormal(10, 1, (3, count)).astype(int)
    table = statistics.describe([Samples.of(row).thinned(keep) for row in durations])
    assert table[:, :3] == pytest.approx(np.percentile(durations, [50, 95, 99], axis=1).T, rel=1e-12)
    assert table[:, statistics.COUNT].tolist() == [count] * 3


def test_samples_of_mixed_sizes_keep_their_order():
    table = statistics.describe([Samples.of(ns) for ns in ([1, 2, 3], [10], [4, 5, 9], [20, 30])])
    assert table[:, statistics.P50].tolist() == [2, 10, 5, 25]
    assert table[:, statistics.MEAN].tolist() == [2, 10, 6, 25]


def test_the_standard_error_of_a_median_matches_theory():
    durations = np.random.default_rng(0).normal(1e6, 1e4, (200, 400))
    errors = statistics.describe([Samples.of(row) for row in durations])[:, statistics.ERROR]
    assert errors.mean() == pytest.approx(1.2533 * 0.01 / 20, rel=0.05)


@pytest.mark.parametrize("sizes", [(1, 1), (3, 40), (50, 50), (500, 20)])
@pytest.mark.parametrize("tick", [1, 40, 10**6])
@pytest.mark.parametrize("factor", [0.99, 1, 1.01])
def test_mann_whitney_is_scipys(sizes, tick, factor):
    rng = np.random.default_rng(sizes)
    old, new = ((rng.normal(5000 * f, 60, (2, n)) // tick).astype(int) for n, f in zip(sizes, (1, factor), strict=True))
    ours = statistics.mann_whitney([Samples.of(row) for row in old], [Samples.of(row) for row in new])
    if np.ptp(np.concatenate([old, new], axis=None)) == 0:
        assert ours == (1, 1)
        return
    for p_value, way in zip(ours, ("greater", "less"), strict=True):
        reference = stats.mannwhitneyu(new.ravel(), old.ravel(), alternative=way, method="asymptotic")
        assert p_value == pytest.approx(reference.pvalue, rel=1e-9)


def test_thinning_does_not_make_samples_rank_slower():
    processes = [Samples.of(row) for row in np.random.default_rng(0).lognormal(10, 0.1, (10, 2000))]
    p_slower, _ = statistics.mann_whitney(processes, [samples.thinned(32) for samples in processes])
    assert p_slower == pytest.approx(0.5, abs=0.1)


def test_the_count_of_slow_launches_is_a_binomial_test():
    before, after = [Samples.of([1] * 98 + [9] * 2)], [Samples.of([1] * 44 + [9] * 6)]
    assert statistics.more_exceed(before, after, 3) == pytest.approx(stats.binomtest(6, 8, 1 / 3, "greater").pvalue)
    assert statistics.more_exceed(before, after, 10) == 1


def test_pooling_thinned_samples_weighs_them_by_their_counts():
    rng = np.random.default_rng(0)
    many, few = rng.normal(1000, 30, 9000).astype(int), rng.normal(5000, 30, 1000).astype(int)
    pooled = statistics.pool([Samples.of(many).thinned(32), Samples.of(few).thinned(32)])
    assert pooled.count == 10_000
    assert pooled.quantiles() == pytest.approx(np.percentile([*many, *few], [50, 95, 99]), rel=0.005)


@pytest.mark.parametrize(
    ("values", "expected"), [([7], 7), ([2, 4], 3), ([9, 1, 2], 2), ([100, 1, 2, 3, 4], 3), ([1, 2, 4, 100], 3)]
)
def test_the_centre_ignores_a_jump(values, expected):
    assert statistics.centre(np.array([values], float)).tolist() == [expected]


def estimate(old, new):
    return shift.estimate(np.sort(old), np.sort(new), shift.Known(*np.zeros((3, len(old)))))


def test_the_shift_is_students_t_test():
    rng = np.random.default_rng(0)
    old, new = rng.uniform(0, 0.02, (20, 5)), rng.uniform(0.01, 0.03, (20, 3))
    rise, _ = estimate(old, new)
    reference = stats.ttest_ind(new, old, axis=1, alternative="greater")
    assert rise.chance(np.zeros(20)) == pytest.approx(reference.pvalue)
    assert rise.margin(0.05) == pytest.approx(stats.t.ppf(0.95, 6) * rise.size / reference.statistic)


def test_a_baseline_jump_counts_against_a_rise_only_where_it_reaches_the_current_run():
    old = np.array([[0, 0.001, 0.002, 0.003, 0.15]] * 2)
    rise, bound = estimate(old, np.array([[0.1], [0.2]]) + np.linspace(0, 0.004, 5))
    assert rise.freedom.tolist() == [8, 7]
    assert bound.freedom.tolist() == [7, 7]


def test_discoveries_are_benjamini_and_hochbergs():
    chance = np.array([0.012, 0.9, 0.019, 0.041, 0.029, 0.0001])
    at_risk = np.array([True] * 5 + [False])
    assert suite.discover(chance, at_risk, np.full(6, 0.05 / 5)).tolist() == [True, False, True, False, True, False]
    assert not suite.discover(chance[:2], at_risk[:2], np.full(2, 0.01)).any()


def test_a_total_has_as_large_a_share_as_its_kernels_together():
    test, is_total = np.array([0, 0, 0, 0, 1, 1]), np.array([1, 0, 0, 0, 1, 0], bool)
    at_risk = np.array([1, 1, 1, 0, 1, 0], bool)
    assert suite.shares(at_risk, test, is_total)[at_risk] == pytest.approx([1 / 3, 1 / 6, 1 / 6, 1 / 3])
