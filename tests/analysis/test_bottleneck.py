import pytest

from pytest_rocprof.analysis.bottleneck import diagnose

QUIET = {"VALUBusy": 10, "MfmaUtil": 0, "MemUnitBusy": 20, "L2CacheHit": 90}


@pytest.mark.parametrize(
    ("counters", "bound", "reason"),
    [
        ({"GPU_UTIL": 30}, "often idle", "only 30% of the kernel's time (GPU_UTIL)"),
        ({"MemUnitBusy": 90, "TCC_HIT_sum": 1, "TCC_MISS_sum": 3}, "memory-bound", "(MemUnitBusy), and only 25% of L2"),
        ({"MemUnitStalled": 65}, "memory-bound", "stalled 65% of the time"),
        ({"MfmaUtil": 82}, "compute-bound", "matrix cores are busy 82%"),
        ({"VALUBusy": 75}, "compute-bound", "vector ALUs are busy 75%"),
        ({"VALUUtilization": 99, "MemUnitBusy": 10}, "compute-bound", "Collect VALUBusy to confirm it"),
        (QUIET | {"VALUUtilization": 99}, "", "latency is the likely limit"),
        (QUIET | {"MemUnitBusy": 95}, "", "but 90% of L2 accesses hit"),
        ({"SQ_WAVES": 4096}, "", "cannot tell what limits it. Collect VALUBusy, MfmaUtil, MemUnitBusy"),
        ({"MemUnitBusy": 90, "VALUBusy": 5, "MfmaUtil": 0}, "", "Collect L2CacheHit, where"),
    ],
)
def test_counters_give_a_limit_with_its_reason_or_say_what_to_collect(counters, bound, reason):
    assert diagnose(counters).bound == bound
    assert reason in diagnose(counters).reason
