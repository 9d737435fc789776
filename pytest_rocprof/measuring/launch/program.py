"""Measures any program. Its regions or its ROCTx ranges are the tests; without either, the whole is one."""

from __future__ import annotations

import sys
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from ...devices import lock_gpus, visible_gpus
from ...errors import MeasureError
from ...model.device import Device
from ...model.run import HOST, Run
from ...model.trace import Trace
from ...model.units import format_ns, plural
from ...readers.runs import runs_from_traces
from ..collect.captured import Captured, check_lifetime
from ..collect.entries import Sample, check_globs, check_globs_of, counter_sample, timing_sample
from ..collect.tally import Outcome, Tally
from ..ipc.job import Job
from ..ipc.journal import boot_ns
from ..ipc.spec import Spec
from .bench import Bench
from .counter_passes import Groups, collect_counters


@dataclass
class Program:
    bench: Bench
    job: Job
    command: Sequence[str]
    spec: Spec
    counters: Groups = ()
    tally: Tally = field(default_factory=Tally)

    def sample(self, tests: Collection[str] | None, step: str) -> None:
        """A program cannot leave tests out, so all of them gain the process."""
        first = not self.tally.specs
        self.bench.progress.step(step + f", with the {self.bench.backend.name} backend" * first)
        outcomes = self._once(self.job)
        self.tally.select(dict.fromkeys(outcomes, self.spec))
        self.tally.add({name: outcome for name, outcome in outcomes.items() if name not in self.tally.failures})
        if first:
            collect_counters(self.bench.backend, self.tally, self.counters, self._counter_pass)

    def run(self) -> Run:
        return Run(self.tally.entries(), self.bench.backend.name, self.tally.device or Device())

    def out_of_time(self) -> bool:
        return self.bench.seconds_left <= 0

    def _counter_pass(self, counters: list[str], tests: list[str], step: str) -> dict[str, Outcome]:
        self.bench.progress.step(step)
        return self._once(replace(self.job, counters=counters))

    def _once(self, job: Job) -> dict[str, Outcome]:
        bench = self.bench
        gpus = [] if bench.backend.name == HOST else visible_gpus(bench.environment)
        waiting = "waiting for another run to finish measuring on {0.device}".format
        with bench.prepared(job) as job, lock_gpus(gpus, lambda gpu: bench.progress.say(waiting(gpu))):
            if others := sum(len(gpu.other_processes()) for gpu in gpus):
                bench.progress.say(f"warning: the GPU is shared with {plural(others, 'other process')}")
            started_ns, limit = boot_ns(), time.monotonic() + bench.timeout_s
            late = f"ran past the time limit of {format_ns(bench.timeout_s * 1e9)}"
            if ending := bench.run(self.command, job, lambda: late if time.monotonic() > limit else ""):
                advice = "Raise --timeout if it needs longer." if ending.stopped else "Check that it runs by itself."
                raise MeasureError(bench.explained(f"the program {ending}.", job, advice))
            traces = bench.backend.collect(job.request)
            check_lifetime(traces, started_ns, boot_ns())
            if outcomes := self._by_region(Captured(bench.backend, job, traces), job) or self._by_range(traces):
                return outcomes
            advice = "Check that it launches kernels. All backends but rocprofv3 see only what a Python program does "
            advice += 'inside `with pytest_rocprof.region("name"):`.'
            raise MeasureError(bench.explained(f"the {bench.backend.name} backend saw no kernel.", job, advice))

    def _by_region(self, captured: Captured, job: Job) -> dict[str, Outcome]:
        regions = captured.of_guests(0, sys.maxsize, self.spec.warmup)
        check_globs_of(self.spec, regions, captured)
        sample = counter_sample if job.counters else timing_sample
        outcomes = {}
        for name, ranks in regions.items():
            try:
                outcomes[name] = Outcome({"": sample(name, ranks, captured, self.spec.keep)})
            except MeasureError as error:
                outcomes[name] = Outcome(error=str(error))
        return outcomes

    def _by_range(self, traces: Sequence[Trace]) -> dict[str, Outcome]:
        if not (names := sorted({kernel.name for trace in traces for kernel in trace.dispatches.kernels})):
            return {}
        check_globs(names, self.spec.keep)
        if dropped := sum(trace.dropped for trace in traces):
            raise MeasureError(f"the profiler dropped {plural(dropped, 'record')}. Measure a shorter run.")
        run = runs_from_traces(
            traces,
            by_range=any(len(trace.ranges) for trace in traces),
            keep=self.spec.keep,
            warmup=1 if self.spec.warmup is None else self.spec.warmup,
        )
        return {
            name: Outcome(error=entry.error)
            if entry.error
            else Outcome({"": Sample(replace(entry, warnings=run.warnings), run.device)})
            for name, entry in run.tests.items()
            if entry.error or entry.processes or entry.counters
        }
