"""From one region's rounds in one process to its entry, or to the reason why it has none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...devices import cpu_device
from ...errors import MeasureError
from ...model.device import Device
from ...model.names import matches, shorten
from ...model.rounds import KernelFilter, Part, build_process, counter_means, devices_used, kernel_names
from ...model.run import HOST, Entry
from ...model.units import plural
from ..inside.pacing import FEWEST_ROUNDS
from ..ipc.journal import Recorded
from ..ipc.spec import Spec
from .captured import Captured, Rank

_NAMES_SHOWN = 8


class Sample(NamedTuple):
    """An entry of one process, or of one counter pass."""

    entry: Entry
    device: Device


class NoKernels(MeasureError):
    """The profiler's output may say why."""


def timing_sample(name: str, ranks: Sequence[Rank], captured: Captured, keep: KernelFilter) -> Sample:
    parts = _parts(name, ranks, captured, keep)
    windows = ranks[0].windows
    process = build_process(parts, len(windows), keep, [end - start for start, end in windows])
    if process is None or process.total.quantiles(0.5) <= 0:
        raise MeasureError(
            f"most rounds of {_called(name)} spent no time in a kernel. If a result is cached after the first call, "
            "clear it before each round, with gpu_profile.measure(function, setup=reset)."
        )
    if captured.backend.name == HOST:
        process = replace(process, host=None, readings={})
    warnings = [warning for part in parts for warning in part.trace.warnings]
    if len(windows) < FEWEST_ROUNDS:
        warnings.append(f"Only {plural(len(windows), 'round')} in each process; more would steady the verdict.")
    return Sample(Entry((process,), warnings=tuple(dict.fromkeys(warnings))), _device(parts))


def counter_sample(name: str, ranks: Sequence[Rank], captured: Captured, keep: KernelFilter) -> Sample:
    parts = _parts(name, ranks, captured, keep)
    return Sample(Entry(counters=counter_means(parts, keep)), _device(parts))


def check_globs_of(spec: Spec, regions: Mapping[str, Sequence[Rank]], captured: Captured) -> list[str]:
    """A glob that matches no kernel of any region is a typing mistake, or names a kernel that has been renamed.

    In a filter that is an error. For a threshold, whose kernel an autotuner may have passed over, it is a warning.
    """
    if spec.keep == KernelFilter() and not spec.criteria.kernel_thresholds:
        return []
    names = kernel_names([part for ranks in regions.values() for rank in ranks for part in captured.parts(rank)])
    check_globs(names, spec.keep)
    idle = [glob for glob, _ in spec.criteria.kernel_thresholds if not any(matches(name, glob) for name in names)]
    return [f'kernel_thresholds has "{glob}", which matches nothing. {_what_ran(names)}' for glob in idle]


def check_globs(names: Sequence[str], keep: KernelFilter) -> None:
    for glob in (*keep.include, *keep.exclude):
        if names and not any(matches(name, glob) for name in names):
            raise MeasureError(f'the kernel filter "{glob}" matches nothing. {_what_ran(names)}')


def with_surroundings(sample: Sample, name: str, test: Recorded, sees_child_processes: bool) -> Sample:
    """Add what the measuring process saw of the card and of other programs."""
    readings = _readings_of(sample.device, test.readings)
    if (peak := test.peak_memory_bytes.get(name)) is not None:
        readings["peak_memory_bytes"] = peak
    warnings = sample.entry.warnings
    if others := int(readings.get("other_processes", 0)):
        harm = "Its work is counted too" if sample.entry.counters else "It can slow the kernels down"
        warnings += (f"The GPU was shared with {plural(others, 'other process')}. {harm}: use an idle GPU.",)
    if test.started_programs and not sees_child_processes:
        warnings += ("The test started another program, whose kernels this backend cannot see.",)
    processes = tuple(replace(p, readings={**readings, **p.readings}) for p in sample.entry.processes)
    return sample._replace(entry=replace(sample.entry, processes=processes, warnings=warnings))


def _parts(name: str, ranks: Sequence[Rank], captured: Captured, keep: KernelFilter) -> list[Part]:
    if len(counts := sorted({len(rank.windows) for rank in ranks})) > 1:
        raise MeasureError(
            f"the ranks measured {_called(name)} for {counts[0]} to {counts[-1]} rounds. "
            "Enter it equally often in every rank."
        )
    if dropped := sum(trace.dropped for rank in ranks for trace in rank.traces):
        raise MeasureError(
            f"the profiler dropped {plural(dropped, 'record')}, so times would be too low. Measure fewer rounds."
        )
    parts = [part for rank in ranks for part in captured.parts(rank)]
    _check_durations(parts)
    names = kernel_names(parts)
    if not names:
        raise NoKernels(f"the {captured.backend.name} backend saw no kernel in {_called(name)}.")
    if not any(map(keep.keeps, names)):
        raise MeasureError(f"the kernel filter leaves nothing of {_called(name)}. {_what_ran(names)}")
    return parts


def _what_ran(names: Sequence[str]) -> str:
    short = shorten(names)
    shown = ", ".join(short[name] for name in names[:_NAMES_SHOWN]) + ", ..." * (len(names) > _NAMES_SHOWN)
    return f"Write globs for what ran: {shown}"


def _check_durations(parts: Sequence[Part]) -> None:
    for trace, rows, copies in parts:
        for table, chosen in ((trace.dispatches, rows.row), (trace.copies, copies.row)):
            assert table.start_ns is not None
            assert table.end_ns is not None
            if backwards := int(np.sum(table.end_ns[chosen] < table.start_ns[chosen])):
                raise MeasureError(
                    f"{plural(backwards, 'record')} ended before starting, so the profiler's times cannot be "
                    "trusted. Run `rocprof-gate doctor`, or use another backend."
                )


def _device(parts: Sequence[Part]) -> Device:
    return next(iter(devices_used(parts)), Device())


def _readings_of(device: Device, by_card: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    """A backend that cannot name the card can still only have used the one that is visible."""
    if not device.card and len(by_card) == 1 and device.product != cpu_device().product:
        return dict(*by_card.values())
    return dict(by_card.get(device.card, {}))


def _called(name: str) -> str:
    return f'the region "{name}"' if name else "the test"
