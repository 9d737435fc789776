import pytest

from pytest_rocprof.measuring.inside.pacing import Pace, region_warmups, schedule


def play(pace, round_ns, first_ns=None):
    clock, rounds = [0], []
    for measured in schedule(pace, lambda: clock[0]):
        clock[0] += first_ns if first_ns and not rounds else round_ns
        rounds.append(measured)
    assert rounds == sorted(rounds)
    return rounds.count(False), rounds.count(True)


@pytest.mark.parametrize(
    ("pace", "round_ns", "expected"),
    [
        (Pace(None, None, 1000), 10, (26, 100)),
        (Pace(None, None, 1000), 10**6, (3, 5)),
        (Pace(None, None, 10**9), 1, (1001, 1000)),
        (Pace(5000, 2, 1), 10, (2, 5000)),
        (Pace(1, 0, 1000), 10, (0, 1)),
    ],
)
def test_rounds_fit_the_time_within_bounds_unless_they_are_given(pace, round_ns, expected):
    assert play(pace, round_ns) == expected


def test_compiling_uses_up_none_of_the_time():
    assert play(Pace(None, None, 1000), 10, first_ns=10**12) == play(Pace(None, None, 1000), 10)


def test_a_region_keeps_at_least_half_of_its_entries():
    assert [region_warmups(entries, None) for entries in (1, 2, 5, 10, 50, 5000)] == [0, 1, 2, 3, 5, 10]
    assert region_warmups(50, 0) == 0
