"""A run from the JSON values of its file, which have passed the schema."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..model.criteria import CounterLimit, Criteria
from ..model.device import Device
from ..model.kernel import Kernel, Resources
from ..model.run import Counter, Entry, Process, Run
from ..model.samples import MIN_KEPT, Samples
from .schema import Damage

#: Far above any real count or duration (two years, in ns), and low enough that arithmetic on ranks cannot overflow.
_MOST_SAMPLES, _LONGEST_NS = 2**40, 2**56
_MOST_SHARDS = 10_000

_Row = TypeVar("_Row")
_Place = tuple[object, ...]


class _Tables(NamedTuple):
    kernels: dict[str, tuple[Kernel, Resources | None]]
    environments: dict[str, dict[str, Any]]


def decode(document: dict[str, Any]) -> Run:
    kernels = {key: _kernel(key, row, document["names"]) for key, row in document["kernels"].items()}
    tables = _Tables(kernels, {"": {}, **document["environments"]})
    shards = document.get("shards", {"count": 0, "held": []})
    if not max(shards["held"], default=0) <= shards["count"] <= _MOST_SHARDS:
        raise Damage("these are not the shards of a suite", "shards")
    return Run(
        tests={test_id: _entry(test, tables, ("tests", test_id)) for test_id, test in document["tests"].items()},
        backend=document["backend"],
        device=Device(**document["device"]),
        complete=document.get("complete", True),
        ungated=document.get("ungated", {}),
        shards=frozenset(shards["held"]),
        shard_count=shards["count"],
        commit=document.get("commit", ""),
        date=document.get("date", ""),
        warnings=tuple(document.get("warnings", ())),
    )


def decode_criteria(values: Mapping[str, Any]) -> Criteria:
    return Criteria(
        threshold=values.get("threshold"),
        kernel_thresholds=tuple((glob, threshold) for glob, threshold in values.get("kernel_thresholds", ())),
        floor_ns=values.get("floor_ns"),
        budgets=values.get("budgets", {}),
        counter_limits={name: CounterLimit(*limit) for name, limit in values.get("counter_limits", {}).items()},
        work=values.get("work", {}),
    )


def _kernel(key: str, row: dict[str, Any], names: dict[str, str]) -> tuple[Kernel, Resources | None]:
    name = _look_up(names, row["name"], "names", ("kernels", key))
    resources = Resources(*map(row.get, Resources._fields))
    kernel = Kernel(name, tuple(row.get("grid", ())), tuple(row.get("block", ())))
    return kernel, None if resources == Resources() else resources


def _entry(test: dict[str, Any], tables: _Tables, place: _Place) -> Entry:
    counters = {
        _look_up(tables.kernels, key, "kernels", place)[0]: {name: Counter(*pair) for name, pair in values.items()}
        for key, values in test.get("counters", {}).items()
    }
    return Entry(
        processes=tuple(_process(each, tables, (*place, "processes", n)) for n, each in enumerate(test["processes"])),
        counters=counters,
        criteria=decode_criteria(test.get("criteria", {})),
        inputs=test.get("inputs", ""),
        location=(test["location"][0], test["location"][1]) if "location" in test else None,
        error=test.get("error", ""),
        warnings=tuple(test.get("warnings", ())),
        cold_cache=test.get("cold_cache", False),
    )


def _process(process: dict[str, Any], tables: _Tables, place: _Place) -> Process:
    kernels, resources = {}, {}
    for key, series in process["kernels"].items():
        kernel, used = _look_up(tables.kernels, key, "kernels", place)
        kernels[kernel] = _samples(series, place, key)
        if used:
            resources[kernel] = used
    environment = _look_up(tables.environments, process.get("environment", ""), "environments", place)
    return Process(
        total=_samples(process["total"], place, "total"),
        kernels=kernels,
        resources=resources,
        copies={name: _samples(series, place, name) for name, series in process.get("copies", {}).items()},
        copy_bytes=process.get("copy_bytes", {}),
        host=_samples(process["host"], place, "host") if "host" in process else None,
        device_ns=process.get("device_ns", {}),
        readings=process.get("readings", {}),
        versions=environment.get("versions", {}),
        card=environment.get("card", ""),
    )


def _samples(series: Any, place: _Place, key: str) -> Samples:
    if type(series) is not list or len(series) < 2 or set(map(type, series)) != {int} or min(series) < 0:
        raise Damage("samples must be a count and at least one duration, all whole and not negative", *place, key)
    count, ns = series[0], list(accumulate(series[1:]))
    if not min(count, MIN_KEPT) <= len(ns) <= count <= _MOST_SAMPLES:
        raise Damage(f"{len(ns)} durations cannot stand for {count} samples", *place, key)
    if ns[-1] > _LONGEST_NS:
        raise Damage("a duration is impossibly long", *place, key)
    return Samples(np.array(ns, dtype=np.int64), count)


def _look_up(table: Mapping[str, _Row], key: str, name: str, place: _Place) -> _Row:
    if key not in table:
        raise Damage(f'"{key}" is not in the "{name}" table', *place)
    return table[key]
