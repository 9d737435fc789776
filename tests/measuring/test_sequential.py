from functools import partial

from pytest_rocprof.analysis.comparison.runs import compare_runs
from pytest_rocprof.analysis.comparison.values import Settings
from pytest_rocprof.measuring.collect.entries import Sample
from pytest_rocprof.measuring.collect.tally import Outcome, Tally
from pytest_rocprof.measuring.ipc.spec import Spec
from pytest_rocprof.measuring.sequential import measure
from pytest_rocprof.model.device import Device
from tests.store.runs import MI300X, entry, run

BASELINE = run(steady=entry(100_000, 5), slow=entry(100_000, 5))
judge = partial(compare_runs, BASELINE, settings=Settings(min_processes=2))


class Scripted:
    """Each test takes its next duration in each process, until `time_for` processes have run."""

    def __init__(self, time_for=99, **durations):
        self.tally, self.asked, self._time_for = Tally(dict.fromkeys(durations, Spec())), [], time_for
        self._durations = {name: iter(values) for name, values in durations.items()}

    def sample(self, tests, step):
        self.asked.append(sorted(self._durations if tests is None else tests))
        samples = {name: Sample(entry(next(self._durations[name]), 1), MI300X) for name in self.asked[-1]}
        self.tally.add({name: Outcome({"": sample}) for name, sample in samples.items()})

    def run(self):
        return run(**self.tally.entries())

    def out_of_time(self):
        return len(self.asked) >= self._time_for


def verdicts(comparison):
    return {key: result.verdict.value for key, result in comparison.tests.items()}


def test_a_suspect_gets_every_process_and_the_others_one():
    sampler = Scripted(steady=[100_000], slow=[120_000] * 5, new=[1000])
    comparison = measure(sampler, judge, 5)
    assert verdicts(comparison) == {"slow": "regressed", "new": "new", "steady": "unchanged"}
    assert sampler.asked == [["new", "slow", "steady"]] + [["slow"]] * 4


def test_a_spent_time_budget_fails_nothing_on_one_process_and_says_why():
    result = measure(Scripted(1, steady=[100_000], slow=[200_000]), judge, 5).tests["slow"]
    assert result.verdict.value == "inconclusive"
    assert "--rocprof-time-budget" in result.reasons[0]


def test_a_run_for_storing_is_not_passed_off_with_fewer_processes():
    assert verdicts(measure(Scripted(2, steady=[100_000] * 5), judge, 5, in_full=True))["steady"] == "error"


def test_saving_one_process_of_each_test_still_confirms_a_suspect():
    comparison = measure(Scripted(steady=[100_000], slow=[300_000] * 3), judge, 1, in_full=True)
    assert verdicts(comparison) == {"slow": "regressed", "steady": "unchanged"}


def test_regions_that_differ_between_processes_are_an_error():
    tally = Tally({"test": Spec()})
    for region in ("", "warm-up"):
        tally.add({"test": Outcome({region: Sample(entry(), MI300X)})})
    assert 'only some of its processes measured "warm-up"' in tally.entries()["test"].error


def test_a_test_on_another_kind_of_device_is_an_error():
    tally = Tally(dict.fromkeys("abc", Spec()))
    devices = {"a": Device("iGPU"), "b": MI300X, "c": MI300X}
    tally.add({name: Outcome({"": Sample(entry(), device)}) for name, device in devices.items()})
    assert [name for name, each in tally.entries().items() if "iGPU" in each.error] == ["a"]


def test_parameter_values_that_change_between_processes_identify_nothing():
    tally = Tally()
    for digest in ("1", "2", "1"):
        tally.select({"random": Spec(inputs=digest), "fixed": Spec(inputs="3")})
    assert [spec.inputs for spec in tally.specs.values()] == ["", "3"]
