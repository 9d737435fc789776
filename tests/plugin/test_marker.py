"""The arguments of markers and cases, when nothing is being measured."""

import re

import numpy as np
import pytest

from pytest_rocprof.errors import UsageError
from pytest_rocprof.measuring.ipc.job import Job
from pytest_rocprof.plugin.child.runner import spec_of
from pytest_rocprof.plugin.fixture import GpuProfile
from pytest_rocprof.plugin.marker import parse_markers


@pytest.fixture
def profile():
    return GpuProfile(set(), lambda: None)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("", {}, "a case needs a name"),
        (128, {}, "a case needs a name"),
        ("m", {"flops": -1}, "gpu_profile.case('m'): flops must be a number above zero"),
        ("m", {"bytes": "2GB"}, "bytes must be a number"),
        ("m", {"items": 10**400}, "items must be a number"),
        ("m", {"threshold": 0.02}, 'Write it as "2%"'),
        ("m", {"kernels": [1]}, "kernels must be a string or a list of strings"),
        ("m", {"min_speedup": 1.1}, "min_speedup needs a reference"),
        ("m", {"reference": list, "min_speedup": "10%"}, "min_speedup must be a number"),
        ("m", {"reference": list, "min_speedup": float("nan")}, "min_speedup must be a number"),
        ("m", {"reference": [1.0]}, "reference must be a function"),
        ("m", {"reference": lambda a, b: a}, "missing a required argument: 'a'"),
        ("m", {"flop": 1}, "Did you mean flops?"),
    ],
)
def test_a_bad_case_is_refused(profile, name, arguments, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        profile.case(name, **arguments)


def test_a_plain_run_calls_the_subject_once_with_its_arguments_and_never_the_reference(profile):
    calls = []
    case = profile.case("m", reference=lambda: calls.append("reference"), min_speedup=2)
    assert case.measure(dict, [(1, 2)], name="n", flops=3, setup=lambda: calls.append("setup")) == {
        1: 2,
        "name": "n",
        "flops": 3,
    }
    with case.region():
        calls.append("region")
    assert calls == ["setup", "region"]


def test_a_result_in_place_of_a_function_is_refused(profile):
    with pytest.raises(UsageError, match="rather than its result"):
        profile.case("m").measure([1.0])
    with pytest.raises(UsageError, match="setup must be a function"):
        profile.measure(list, setup=[1.0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gate": ["hots"]}, "Did you mean host?"),
        ({"gate": True}, 'gate must be "host", "memory" or both'),
        ({"min_speedup": 2}, "min_speedup belongs to a case"),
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
def test_a_bad_marker_is_refused(request, arguments, message):
    item = request.node
    item.add_marker(pytest.mark.gpu_profile(**arguments))
    with pytest.raises(UsageError, match=re.escape(message)):
        parse_markers(item)


@pytest.mark.gpu_profile(threshold="9%", floor="1.5us")
def test_marker_arguments_are_parsed_and_the_last_marker_wins(request):
    marker = pytest.mark.gpu_profile(
        threshold="2%",
        kernel_thresholds={"a*": "10%"},
        budget={"p99": "2ms", "memory": "1KiB", "watts": 300},
        counter_limits={"UP": "+5%", "DOWN": "-10%", "BOTH": "1%"},
        kernels="Cijk*",
        warmup=0,
        rounds=None,
        timeout="2min",
        flops=2e9,
        gate=["memory", "host"],
    )
    request.node.add_marker(marker)
    spec = spec_of(request.node, Job(cold_cache=True))
    criteria = spec.criteria
    assert (criteria.threshold, criteria.kernel_thresholds, criteria.floor_ns) == (0.02, (("a*", 0.1),), 1500)
    assert criteria.budgets == {"p99_ns": 2e6, "memory_bytes": 1024, "watts": 300}
    assert list(criteria.counter_limits.values()) == [(0.05, None), (None, 0.1), (0.01, 0.01)]
    assert (spec.keep.include, spec.warmup, spec.rounds, spec.timeout_s) == (("Cijk*",), 0, None, 120)
    assert (criteria.work, criteria.gate, spec.cold_cache) == ({"flops": 2e9}, ("host", "memory"), True)


@pytest.mark.filterwarnings("error")
def test_work_may_be_a_numpy_number(profile):
    profile.case("m", flops=np.int64(4096) ** 3, bytes=np.float32(4e6))
