"""Which pacing each process is told to repeat, with the processes themselves left out."""

from dataclasses import replace
from io import StringIO
from pathlib import Path

from pytest_rocprof.backends.host import HostBackend
from pytest_rocprof.extend import Device, Kernel
from pytest_rocprof.measuring.collect.entries import Outcome, Sample
from pytest_rocprof.measuring.ipc.job import Job
from pytest_rocprof.measuring.ipc.spec import Spec
from pytest_rocprof.measuring.launch.progress import Progress
from pytest_rocprof.measuring.launch.runner import ProcessRunner
from pytest_rocprof.measuring.launch.suite import Suite
from pytest_rocprof.model.run import Entry, Pacing, Process, Run
from pytest_rocprof.model.samples import Samples

OURS, OTHER = Device("Ours"), Device("Other")


def entry(rounds, case=""):
    samples = Samples.of([100] * rounds)
    return Entry((Process(samples, {Kernel("k"): samples}),), case=case, pacing=Pacing(3, rounds))


class Scripted(Suite):
    """One test with the cases a and b. Left to themselves, they take `rounds` rounds."""

    def __init__(self, rounds, baselines=()):
        runner = ProcessRunner(HostBackend(), {}, Path(), Progress(StringIO()))
        super().__init__(runner, Job(), [], baselines=baselines)
        self._rounds, self.asked = rounds, []

    def _pass(self, job, timelines=None):
        self.builder.select({"t": Spec()})
        self.asked.append(names := job.cases.get("t", ["a", "b"]))
        precedents = {name: job.precedent(f"t::{name}", "") for name in names}
        rounds = {name: each.pacing.rounds if each else self._rounds for name, each in precedents.items()}
        self._rounds += 1
        samples = {name: Sample(entry(count, name), OURS) for name, count in rounds.items()}
        return {"t": Outcome(samples, some_cases="t" in job.cases)}

    @property
    def rounds(self):
        return {key: [process.rounds for process in each.processes] for key, each in self.run().tests.items()}


def test_later_processes_repeat_the_baseline_or_else_the_first_and_only_for_the_suspect_cases():
    suite = Scripted(20, [Run({"t::a": entry(50)}, "host", OURS)])
    for wanted in (None, ["t"], ["t::b"]):
        suite.sample(wanted, "")
    assert suite.rounds == {"t::a": [50, 50], "t::b": [20, 20, 20]}
    assert suite.asked == [["a", "b"], ["a", "b"], ["b"]]


def test_once_the_device_is_known_a_case_with_too_few_rounds_for_its_baseline_is_measured_afresh():
    ours = Run({"t::a": entry(200), "t::b": entry(45)}, "host", OURS)
    suite = Scripted(40, [replace(ours, device=OTHER, tests={"t::a": entry(7)}), ours])
    suite.sample(None, "")
    assert suite.rounds == {"t::a": [200], "t::b": [40]}
    assert suite.run().tests["t::a"].pacing == Pacing(3, 200)


def test_two_sides_end_with_the_same_pacing_and_a_slower_side_cannot_lower_it():
    for working_tree, ref, both in ((15, 45, 45), (230, 300, 230)):
        current, other = Scripted(working_tree), Scripted(ref)
        current.sample(None, "")
        other.start_from(current)
        other.sample(None, "")
        current.follow(other.run())
        for side in (current, other):
            side.sample(None, "")
            assert side.rounds["t::a"] == [both, both]
