import sys

import pytest

from pytest_rocprof.errors import UsageError
from pytest_rocprof.model.criteria import CounterLimit
from pytest_rocprof.plugin.ids import lanes_of
from pytest_rocprof.plugin.invocation import joined
from pytest_rocprof.plugin.marker import parse_arguments


def test_without_its_options_the_plugin_is_inert(project):
    project.ini("rocprof_threshold = nonsense", "rocprof_only = true")
    project.write(
        "test_k.py",
        """
        import sys, pytest, pytest_rocprof
        @pytest.mark.gpu_profile(rounds=50)
        def test_it(gpu_profile):
            calls = []
            assert gpu_profile.measure(lambda: calls.append("call") or 7, setup=lambda: calls.append("setup")) == 7
            with gpu_profile.region("a"), pytest_rocprof.region("b"):
                assert calls == ["setup", "call"]
        def test_imports():
            assert not {"numpy", "scipy", "jsonschema", "pytest_rocprof.model"} & set(sys.modules)
    """,
    )
    done = project.pytest("-q", "--strict-markers").expect(0, "2 passed")
    assert "rocprof" not in done.text


def test_an_option_that_does_not_gate_by_itself_says_so(project):
    project.tests()
    project.pytest("--rocprof-threshold=5%").expect(0, "nothing was measured")
    project.pytest("--rocprof-only").expect(0, "2 passed, 1 deselected")
    assert not project.standin.launches()


def test_the_marker_overrides_the_option_which_overrides_the_ini_key(project):
    project.ini("rocprof_threshold = 20%", "rocprof_baseline = perf/base.json")
    project.tests("""
        def test_plain(gpu_profile): kernel("k")
        @pytest.mark.gpu_profile(threshold="50%")
        def test_lax(): kernel("k")
    """)
    project.record()
    assert (project.folder / "perf/base.json").exists()
    project.gate(US_k=110).expect(0)
    done = project.gate("--rocprof-threshold=5%", US_k=110).expect(1)
    assert done.verdicts == {"test_plain": "regressed", "test_lax": "unchanged"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--rocprof-threshold=0.05", 'Write it as "5%"'),
        ("--rocprof-processes=0", "from 1 up"),
        ("--rocprof-backend=rocprof3", "Did you mean rocprofv3?"),
        ("--rocprof-timeout=60", "with its unit"),
        ("--rocprof-shard=0/4", "The first of four is 1/4"),
        ("--rocprof-report=out.doc", "End it in .html"),
        ("--rocprof-save=pytest.ini", "a .json file"),
        ("--rocprof-trace=pytest.ini", "needs a folder"),
        ("--rocprof-prune", "without --rocprof-update"),
        ("--rocprof-update --rocprof-update-mode=replce", "Did you mean replace?"),
        ("--rocprof-update --rocprof-against=main", "do not go together"),
        ("--rocprof-baseline --rocprof-save=gpu-baselines/run.json", "taken for a baseline"),
        ("--rocprof-gate=host,power", "Choose from host, memory"),
        ("--rocprof-max-processes=1", "from 2 up"),
        ("--rocprof-update-only=test_k.py::test_a", "without --rocprof-update"),
        ("--rocprof-save=a.json --rocprof-save-partial=b.json", "do not go together"),
        ("--rocprof-launcher=srun", "name the backend"),
        ("-o rocprof_floor=fast", "rocprof_floor must be"),
        ("-o rocprof_strict=perhaps", "rocprof_strict"),
    ],
)
def test_a_bad_option_is_refused_before_anything_runs(project, monkeypatch, capsys, options, message):
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert pytest.main(["-p", "rocprof", "--rocprof", *options.split()]) == 4
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("--rocprof-baseline tests/", "--rocprof-baseline= tests/"),
        ("--rocprof-baseline x.json tests/", "--rocprof-baseline=x.json tests/"),
        ("--rocprof-baseline --rocprof-save=x.json", "--rocprof-baseline= --rocprof-save=x.json"),
        ("--rocprof-save x.json -k a", "--rocprof-save=x.json -k a"),
        ("-- --rocprof-baseline", "-- --rocprof-baseline"),
    ],
)
def test_options_are_joined_with_their_values(typed, meant):
    assert joined(typed.split()) == meant.split()


def test_marker_arguments_are_parsed():
    spec = parse_arguments(
        {
            "threshold": "2%",
            "kernel_thresholds": {"a*": "10%"},
            "floor": "1.5us",
            "budget": {"p99": "2ms", "memory": "1KiB", "watts": 300},
            "counter_limits": {"UP": "+5%", "DOWN": "-10%", "BOTH": "1%"},
            "kernels": "Cijk*",
            "warmup": 0,
            "rounds": None,
            "timeout": "2min",
            "flops": 2e9,
        }
    )
    criteria = spec.criteria
    assert (criteria.threshold, criteria.kernel_thresholds, criteria.floor_ns) == (0.02, (("a*", 0.1),), 1500)
    assert criteria.budgets == {"p99_ns": 2e6, "memory_bytes": 1024, "watts": 300}
    assert list(criteria.counter_limits.values()) == [CounterLimit(0.05, None), (None, 0.1), (0.01, 0.01)]
    assert (spec.keep.include, spec.warmup, spec.rounds, spec.timeout_s) == (("Cijk*",), 0, None, 120)
    assert criteria.work == {"flops": 2e9}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kernel": "a"}, "Did you mean kernels?"),
        ({"threshold": 5}, '"5%"'),
        ({"threshold": "-1%"}, "must be a percentage"),
        ({"rounds": 0}, "from 1 up"),
        ({"rounds": True}, "whole number"),
        ({"rounds": 2.5}, "whole number"),
        ({"kernels": [3]}, "list of strings"),
        ({"budget": "2ms"}, "must be a dict"),
        ({"budget": {"P50": "2ms"}}, "Did you mean p50?"),
        ({"budget": {"p50": 2}}, "with its unit"),
        ({"flops": float("nan")}, "above zero"),
        ({"cold_cache": "no"}, "True or False"),
        ({"max_time": "0s"}, "longer than zero"),
    ],
)
def test_a_bad_marker_argument_is_named_with_what_to_write(arguments, message):
    with pytest.raises(UsageError) as raised:
        parse_arguments(arguments)
    assert message in str(raised.value)


def test_gpus_get_even_shares_that_mostly_survive_a_new_test():
    ids = [f"test_{n}" for n in range(100)]
    before, after = lanes_of(ids, 4), lanes_of([*ids, "test_new"], 4)
    assert sorted(before.values()) == [lane for lane in (1, 2, 3, 4) for _ in range(25)]
    assert sum(before[test_id] == after[test_id] for test_id in ids) >= 90
