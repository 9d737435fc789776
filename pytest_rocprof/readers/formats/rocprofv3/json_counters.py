"""The counters in rocprofv3's JSON, its only format that keeps a value for each hardware instance and names them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ....model.trace import Dispatches, Ints

_Record = Mapping[str, Any]
_SHOWN = ("XCC", "SHADER_ENGINE")


def add_counters(
    table: Dispatches, dispatches: Sequence[_Record], counted: Sequence[_Record], counters: Sequence[_Record]
) -> None:
    """`dispatches` are the table's rows, `counted` their counter records, and `counters` describes each counter."""
    rows = {record["dispatch_info"]["dispatch_id"]: row for row, record in enumerate(dispatches)}
    described = {counter["id"]["handle"]: counter for counter in counters}
    found: dict[tuple[int, int], dict[int, list[float]]] = defaultdict(dict)
    for record in counted:
        instances: dict[int, list[float]] = defaultdict(list)
        for value in record["records"]:
            instances[value["counter_id"]["handle"]].append(float(value["value"]))
        if (row := rows.get(record["dispatch_data"]["dispatch_info"]["dispatch_id"])) is not None:
            for handle, values in instances.items():
                found[handle, len(values)][row] = values
    for (handle, count), by_row in found.items():
        name, positions, matrix = str(described[handle]["name"]), list(by_row), np.array(list(by_row.values()))
        matrix[~np.isfinite(matrix)] = np.nan
        table.counters.setdefault(name, np.full(len(table), np.nan))[positions] = matrix.sum(axis=1)
        for dimension, unit in _units(described[handle], count).items():
            sums = np.column_stack([matrix[:, unit == index].sum(axis=1) for index in np.unique(unit)])
            columns = table.dimensions.setdefault((name, dimension), np.full((len(table), sums.shape[1]), np.nan))
            # Only in a process that used GPUs of two kinds can the numbers of units differ.
            if columns.shape[1] == sums.shape[1]:
                columns[positions] = sums


def _units(counter: _Record, count: int) -> dict[str, Ints]:
    """For each dimension with several units, the unit of each of a dispatch's `count` values.

    The values are not labelled, so they are assumed to come in the order of the counter's `instances`.
    Older files list none, and their values are only numbered.
    """
    places = [
        {place["dimension_name"].removeprefix("DIMENSION_"): place["index"] for place in instance["dimensions"]}
        for instance in counter.get("instances", [])
    ]
    units = {name: np.array([int(place.get(name, 0)) for place in places], np.int64) for name in _SHOWN}
    named = {name: unit for name, unit in units.items() if len(unit) == count and unit.min() < unit.max()}
    return named or ({"instance": np.arange(count)} if count > 1 else {})
