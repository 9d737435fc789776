"""Budgets and counter limits."""

from dataclasses import replace

import pytest

from pytest_rocprof.analysis.comparison.runs import check_budgets
from pytest_rocprof.analysis.comparison.values import Settings
from pytest_rocprof.model.criteria import CounterLimit
from pytest_rocprof.model.kernel import Kernel
from pytest_rocprof.model.run import Counter, Entry
from pytest_rocprof.model.samples import Samples

from .builders import US, entry, held_to, judge, run

GEMM = {"gemm": [50 * US] * 2}
SPENT = {
    "p50_ns": 100 * US,
    "p95_ns": 200 * US,
    "p99_ns": 200 * US,
    "launches": 2,
    "host_ns": 300 * US,
    "memory_bytes": 2**30,
    "watts": 250,
}


def measured(**options):
    readings = {"peak_memory_bytes": 2**30, "watts": 250}
    return entry(GEMM, slow=(10, 2), host=Samples.of([300 * US]), readings=readings, **options)


def check(test, **settings):
    return check_budgets(run({"t": test}), Settings(**settings))


@pytest.mark.parametrize("name", SPENT)
def test_each_budget_holds_or_breaks_with_and_without_a_baseline(name):
    kept, broken = (held_to(measured(), budgets={name: SPENT[name] * share}) for share in (1.05, 0.95))
    assert (check(kept).outcome, check(kept).tests["t"].verdict) == ("passed", "unchanged")
    assert check(broken).outcome == "failed"
    assert "over its budget" in check(broken).tests["t"].reasons[0]
    assert judge(measured(seed=1), kept).verdict == "unchanged"
    assert judge(measured(seed=1), broken).verdict == "regressed"
    assert judge(Entry(), broken).verdict == "regressed"


def test_a_budget_may_be_spent_exactly():
    assert check(held_to(measured(), budgets={"launches": 2})).outcome == "passed"


@pytest.mark.parametrize("name", ["host_ns", "memory_bytes", "watts"])
def test_a_budget_that_cannot_be_evaluated_is_an_error(name):
    comparison = check(held_to(entry(GEMM), budgets={name: 10**12}))
    assert comparison.outcome == "error"
    assert "did not record it" in comparison.tests["t"].reasons[0]


def test_one_process_does_not_break_a_budget():
    once = held_to(measured(levels=(1,)), budgets={"p50_ns": 90 * US})
    assert check(once, min_processes=2).tests["t"].verdict == "inconclusive"
    assert check(held_to(measured(levels=(2, 1, 1)), budgets={"p50_ns": 105 * US})).outcome == "passed"


def test_a_test_with_no_budget_passes_even_when_strict():
    comparison = check(measured(), strict=True)
    assert (comparison.outcome, comparison.tests["t"].verdict) == ("passed", "new")


def counted(value, limit=None, *, kernel="gemm", seed=0):
    test = replace(entry({kernel: 100 * US}, seed=seed), counters={Kernel(kernel): {"X": Counter(value, 10)}})
    return held_to(test, counter_limits={"X": limit} if limit else {})


@pytest.mark.parametrize(
    ("limit", "value", "verdict"),
    [
        (CounterLimit(rise=0.05), 106, "regressed"),
        (CounterLimit(rise=0.05), 105, "unchanged"),
        (CounterLimit(rise=0.05), 10, "unchanged"),
        (CounterLimit(fall=0.1), 89, "regressed"),
        (CounterLimit(fall=0.1), 500, "unchanged"),
        (CounterLimit(0, 0), 100, "unchanged"),
        (None, 500, "unchanged"),
    ],
)
def test_a_counter_is_gated_in_the_direction_of_its_limit(limit, value, verdict):
    assert judge(counted(100), counted(value, limit, seed=1)).verdict == verdict


def test_a_broken_limit_names_the_counter_and_survives_a_rename():
    result = judge(counted(100), counted(120, CounterLimit(rise=0.05), kernel="gemm_v2"))
    assert result.reasons == ("X of gemm_v2 rose from 100 to 120 (+20.0%), and may rise by 5%.",)


def test_a_counter_that_rises_from_zero_breaks_its_limit():
    assert judge(counted(0), counted(3, CounterLimit(rise=0.5))).verdict == "regressed"


def test_a_limited_counter_that_is_absent_is_an_error():
    limited = counted(100, CounterLimit(rise=0.05))
    uncollected = judge(counted(100), replace(limited, counters={}))
    assert (uncollected.verdict, "not collected" in uncollected.reasons[0]) == ("error", True)
    unrecorded = judge(replace(counted(100), counters={}), limited)
    assert (unrecorded.verdict, "--rocprof-update" in unrecorded.reasons[0]) == ("error", True)
    assert judge(Entry(), limited).verdict == "new"
