"""A short run of benchmarks/false_alarms.py: enough to notice a rule that has lost control, not to measure it."""

import pytest

from benchmarks.false_alarms import NOISES, simulate


@pytest.mark.parametrize("noise", NOISES)
def test_small_suites_pass_and_a_slowdown_is_mostly_caught_and_never_cleared(noise):
    shares = simulate(NOISES[noise], tests=10, builds=30, slowed_builds=10)
    assert shares["false alarms"] < 0.04
    assert shares["+10% caught"] > 0.45
    assert shares["+10% cleared"] == 0


@pytest.mark.parametrize(("noise", "tests", "builds"), [("jumps", 100, 8), ("noisy", 1000, 1), ("two-levels", 1000, 2)])
def test_large_suites_pass(noise, tests, builds):
    assert simulate(NOISES[noise], tests, builds, slowed_builds=0)["false alarms"] == 0
