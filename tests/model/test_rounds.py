import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pytest_rocprof.model.kernel import Kernel, Resources
from pytest_rocprof.model.rounds import KernelFilter, Part, Rows, build_process, union_ns, union_per_round_ns
from pytest_rocprof.model.trace import Dispatches, Trace


def part(*launches):
    """One round of launches, each given as name, start, end and device."""
    names, starts, ends, devices = zip(*launches, strict=True)
    distinct = sorted(set(names))
    kernel = np.array([distinct.index(name) for name in names])
    table = Dispatches([Kernel(name) for name in distinct], [Resources()] * len(distinct), kernel)
    table.start_ns, table.end_ns, table.device = np.array(starts), np.array(ends), np.array(devices)
    return Part(Trace(table), Rows(np.arange(len(names)), np.zeros(len(names), np.int64)))


def total_and_busy(*parts, **more):
    process = build_process(parts, 1, **more)
    return process.total.ns[0], process.busy.ns[0]


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 30), st.integers(0, 3)), min_size=1, max_size=20))
def test_busy_time_is_the_number_of_nanoseconds_that_some_kernel_covers(launches):
    starts, durations, round_of = np.array(launches).T
    covered = [{ns for s, d, r in launches if r == number for ns in range(s, s + d)} for number in range(5)]
    starts = starts + 2**62
    assert union_per_round_ns(starts, starts + durations, round_of, 5).tolist() == list(map(len, covered))
    assert union_ns(starts, starts + durations) == len(set().union(*covered))


def test_overlap_counts_once_on_one_device_or_several_and_gaps_do_not_count():
    assert total_and_busy(part(("a", 0, 100, 0), ("b", 500, 600, 0))) == (200, 200)
    assert total_and_busy(part(("a", 0, 100, 0), ("b", 20, 120, 0))) == (200, 120)
    assert total_and_busy(part(("a", 0, 100, 0), ("a", 20, 120, 1))) == (200, 120)


def test_a_filtered_kernel_is_not_busy_time():
    launches = part(("a", 0, 100, 0), ("b", 20, 900, 0))
    assert total_and_busy(launches, keep=KernelFilter(exclude=("b",))) == (100, 100)


def test_ranks_add_up_and_waiting_in_a_collective_is_not_busy_time():
    def rank(device, scale_ns, arrives_ns):
        return part(("scale", scale_ns, scale_ns + 50, device), ("ncclDevKernel_AllReduce", arrives_ns, 1000, device))

    assert total_and_busy(rank(0, 0, 50), rank(1, 850, 900)) == (200, 200)
    assert total_and_busy(rank(0, 920, 50), rank(1, 920, 900)) == (200, 150)
