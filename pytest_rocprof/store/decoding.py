"""Builds a run from its decoded file, and checks what the types cannot: references to tables, and sample counts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from ..model.criteria import CounterLimit, Criteria
from ..model.device import Device
from ..model.kernel import Kernel, Resources
from ..model.run import Counter, Entry, Pacing, Process, Run
from ..model.samples import MIN_KEPT, Samples
from . import schema
from .schema import LONGEST_NS, Damage, Series

#: Far above any real count, and low enough that arithmetic on ranks cannot overflow.
_MOST_SAMPLES = 2**40
_MOST_SHARDS = 10_000
_NO_RESOURCES = Resources()

_Value = TypeVar("_Value")
_Place = tuple[object, ...]


class _Tables(NamedTuple):
    kernels: dict[str, Kernel]
    resources: dict[str, Resources]
    environments: dict[str, schema.Environment]


def decode(document: schema.Document) -> Run:
    tables = _Tables({}, {}, {"": schema.Environment(), **document.environments})
    for key, row in document.kernels.items():
        name = _look_up(document.names, row.name, "names", ("kernels", key))
        tables.kernels[key] = Kernel(name, row.grid, row.block)
        used = Resources(*map(_optional, (row.vgpr, row.agpr, row.sgpr, row.lds_bytes, row.scratch_bytes)))
        if used != _NO_RESOURCES:
            tables.resources[key] = used
    shards = document.shards or schema.Shards(0, [])
    if not max(shards.held, default=0) <= shards.count <= _MOST_SHARDS:
        raise Damage(f"shards are numbered from 1 to their count, which is at most {_MOST_SHARDS:,}", "shards")
    return Run(
        tests={test_id: _entry(test, tables, ("tests", test_id)) for test_id, test in document.tests.items()},
        backend=document.backend,
        device=Device(**msgspec.structs.asdict(document.device)),
        complete=document.complete,
        ungated=document.ungated,
        shards=frozenset(shards.held),
        shard_count=shards.count,
        commit=document.commit,
        date=document.date,
        warnings=document.warnings,
        uncollected=document.uncollected,
        other_commits=document.other_commits,
    )


def decode_criteria(values: Mapping[str, Any]) -> Criteria:
    return msgspec.convert(values, Criteria)


def _criteria(stored: schema.Criteria) -> Criteria:
    values: dict[str, Any] = {name: _optional(value) for name, value in msgspec.structs.asdict(stored).items()}
    values["counter_limits"] = {name: CounterLimit(*limit) for name, limit in stored.counter_limits.items()}
    return Criteria(**values)


def _entry(test: schema.Test, tables: _Tables, place: _Place) -> Entry:
    counters = {
        _look_up(tables.kernels, key, "kernels", place): {name: Counter(*pair) for name, pair in values.items()}
        for key, values in test.counters.items()
    }
    samples = _samples(test, place)
    return Entry(
        processes=tuple(
            _process(each, samples, tables, (*place, "processes", n)) for n, each in enumerate(test.processes)
        ),
        counters=counters,
        criteria=_criteria(test.criteria or schema.Criteria()),
        inputs=test.inputs,
        location=_optional(test.location),
        error=test.error,
        warnings=test.warnings,
        cold_cache=test.cold_cache,
        case=test.case,
        partial=test.partial,
        pacing=Pacing(*msgspec.structs.astuple(test.pacing)) if test.pacing else None,
    )


def _process(process: schema.Process, samples: Iterator[Samples], tables: _Tables, place: _Place) -> Process:
    """`samples` yields this process's series next, in the order of `_series_of`."""
    try:
        kernels = [tables.kernels[key] for key in process.kernels]
    except KeyError as error:
        raise Damage(f'"{error.args[0]}" is not in the "kernels" table', *place) from None
    environment = _look_up(tables.environments, process.environment, "environments", place)
    of_rounds = dict(zip(_series_of_rounds(process), samples, strict=False))
    if process.busy == schema.SAME_AS_TOTAL:
        of_rounds["busy"] = of_rounds["total"]
    return Process(
        copies=dict(zip(process.copies, samples, strict=False)),
        kernels=dict(zip(kernels, samples, strict=False)),
        resources={tables.kernels[key]: tables.resources[key] for key in process.kernels if key in tables.resources},
        copy_bytes=process.copy_bytes,
        device_ns=process.device_ns,
        readings=process.readings,
        versions=environment.versions,
        card=environment.card,
        **of_rounds,
    )


def _series_of_rounds(process: schema.Process) -> dict[str, Series]:
    members = {"total": process.total, "host": process.host, "busy": process.busy, "reference": process.reference}
    return {name: series for name, series in members.items() if isinstance(series, list)}


def _series_of(process: schema.Process) -> tuple[dict[str, Series], ...]:
    return _series_of_rounds(process), process.copies, process.kernels


def _samples(test: schema.Test, place: _Place) -> Iterator[Samples]:
    """Decode all of a test's series in one array, as a numpy call for each would take most of the loading time."""
    series = list(chain.from_iterable(group.values() for each in test.processes for group in _series_of(each)))
    if not series:
        return iter(())
    lengths = np.fromiter(map(len, series), np.int64, len(series))
    ends = lengths.cumsum()
    starts = ends - lengths
    values = np.fromiter(chain.from_iterable(series), np.int64, ends[-1])
    counts, kept = values[starts], lengths - 1
    ns = values.cumsum()
    ns -= ns[starts].repeat(lengths)
    miscounted = (kept < np.minimum(counts, MIN_KEPT)) | (kept > counts) | (counts > _MOST_SAMPLES)
    if miscounted.any() or ns.max() > LONGEST_NS:
        first = int(np.argmax(miscounted | (np.maximum.reduceat(ns, starts) > LONGEST_NS)))
        keys = [(n, key) for n, each in enumerate(test.processes) for group in _series_of(each) for key in group]
        problem = f"it holds {kept[first]} durations, which does not fit its count of {counts[first]}"
        raise Damage(
            problem if miscounted[first] else "a duration is impossibly long", *place, "processes", *keys[first]
        )
    pieces = [ns[start:end] for start, end in zip((starts + 1).tolist(), ends.tolist(), strict=True)]
    return map(Samples, pieces, counts.tolist())


def _optional(value: _Value | UnsetType) -> _Value | None:
    return None if value is UNSET else value


def _look_up(table: Mapping[str, _Value], key: str, name: str, place: _Place) -> _Value:
    if key not in table:
        raise Damage(f'"{key}" is not in the "{name}" table', *place)
    return table[key]
