from pytest_rocprof.plugin.ids import lanes_of


def test_gpus_get_even_shares_that_mostly_survive_a_new_test():
    ids = [f"test_{n}" for n in range(100)]
    before, after = lanes_of(ids, 4), lanes_of([*ids, "test_new"], 4)
    assert sorted(before.values()) == [lane for lane in (1, 2, 3, 4) for _ in range(25)]
    assert sum(before[test_id] == after[test_id] for test_id in ids) >= 90
