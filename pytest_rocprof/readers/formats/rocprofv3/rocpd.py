"""rocprofv3's SQLite output, ROCm 7.0 and later. The process's environment is in there too, and is never read."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from ....model.device import Device
from ....model.trace import Trace
from ...io.database import Database
from ...io.table import DETAILS, Labels, Table, counter_columns, distinct_rows, look_up, positions_in, stack
from ...validation import LAUNCH_SQL
from ..conventions import amd_device, by_guid, to_traces

_SPAN = {"start": "start", "end": "end", "pid": "pid", "correlation": "stack_id"}
_KERNEL = {
    **_SPAN,
    "name": "name kernel_name",
    "device": "agent_abs_index",
    "queue": "queue_id",
    "stream": "stream_id",
    "dispatch": "dispatch_id",
    **{f"grid_{axis}": f"grid_{axis} grid_size_{axis}" for axis in "xyz"},
    **{f"block_{axis}": f"workgroup_{axis} workgroup_size_{axis}" for axis in "xyz"},
    "vgpr": "vgpr_count",
    "agpr": "accum_vgpr_count",
    "sgpr": "sgpr_count",
    "lds_bytes": "lds_size lds_block_size",
    "scratch_bytes": "scratch_size",
}
#: The same fields, in the tables behind that view.
_DISPATCH_TIMES = {"symbol": "kernel_id", "agent_id": "agent_id", "start": "start", "end": "end"}
_DISPATCH_DETAILS = {
    "event": "event_id",
    **{f"grid_{axis}": f"grid_size_{axis}" for axis in "xyz"},
    **{f"block_{axis}": f"workgroup_size_{axis}" for axis in "xyz"},
    "lds_bytes": "group_segment_size",
    "scratch_bytes": "private_segment_size",
}
#: Read wherever the table has them, because damage shows in them.
_DISPATCH_IDS = {"dispatch": "dispatch_id", "queue": "queue_id", "stream": "stream_id"}
_SYMBOL_REGISTERS = {"vgpr": "arch_vgpr_count", "agpr": "accum_vgpr_count", "sgpr": "sgpr_count"}
_COUNTER = {"pid": "pid", "dispatch": "dispatch_id", "counter": "counter_name", "value": "value"}
_COPY = {**_SPAN, "name": "name", "size": "size"} | {
    "device": "dst_agent_abs_index",
    "source_device": "src_agent_abs_index",
}
_CALL = {**_SPAN, "name": "name", "thread": "tid"}
_IS_MARKER = "category LIKE 'MARKER%'"


def holds(database: Database) -> bool:
    return bool(database.columns("rocpd_kernel_dispatch"))


def read(database: Database) -> list[Trace]:
    if not {"start", "end"} <= set(database.columns("kernels")):
        raise database.source.cut_short("it has no `kernels` view, which rocprofv3 adds")
    [(dispatches,)] = database.rows("SELECT count(*) FROM rocpd_kernel_dispatch")
    # More launch calls than kernels is a sign of lost records, which needs the calls themselves.
    brief = database.source.brief and database.count("regions", f"name {LAUNCH_SQL}") <= dispatches
    traces = _read(database, dispatches, brief)
    # The calls may also explain a gap in the dispatch ids.
    return _read(database, dispatches, False) if brief and any(trace.skipped_ids for trace in traces) else traces


def _read(database: Database, dispatches: int, brief: bool) -> list[Trace]:
    several = database.count("rocpd_info_process", "1") != 1
    guid = {"guid": "guid"} if several else {}
    kernels = None if several else _from_tables(database, brief)
    tables = {
        "kernels": kernels or _from_view(database, brief, guid, dispatches),
        "copies": database.select("memory_copies", _COPY | guid),
        "values": _counter_values(database, guid),
    }
    if not brief:
        tables["allocations"] = database.select("memory_allocations", _SPAN | guid | {"name": "type", "size": "size"})
        tables["calls"] = database.select("regions", _CALL | guid, f"WHERE NOT {_IS_MARKER}")
        tables["ranges"] = _ranges(database, guid)
    traces, devices = [], _devices(database)
    for own in by_guid(tables):
        if (values := own.pop("values")).rows:
            _add_counters(own["kernels"], values)
        traces += to_traces(own)
    paused = any(trace.skipped_ids for trace in traces) and database.count("regions", "category LIKE 'MARKER_CONTROL%'")
    for trace in traces:
        trace.devices, trace.skipped_ids = devices, 0 if paused else trace.skipped_ids
    return traces


def _counter_values(database: Database, guid: dict[str, str]) -> Table:
    """Look in the table first, because the view walks through every dispatch even if there is no counter."""
    if database.columns("rocpd_pmc_event") and not database.rows("SELECT 1 FROM rocpd_pmc_event LIMIT 1"):
        return Table()
    return database.select("counters_collection", _COUNTER | guid)


def _from_view(database: Database, brief: bool, guid: dict[str, str], rows: int) -> Table:
    fields = {name: columns for name, columns in _KERNEL.items() if not (brief and name in DETAILS)}
    kernels = database.select("kernels", fields | guid, expected_rows=rows)
    if kernels.rows < rows:
        raise database.source.cut_short(f"its `kernels` view has only {kernels.rows:,} of {rows:,} dispatches")
    return kernels


def _from_tables(database: Database, brief: bool) -> Table | None:
    """What the `kernels` view holds for a single process, without its seven joins. None for an unknown layout."""
    present = database.columns("rocpd_kernel_dispatch")
    ids = {name: column for name, column in _DISPATCH_IDS.items() if column in present}
    columns = _DISPATCH_TIMES | ids | ({} if brief else _DISPATCH_DETAILS)
    registers = {} if brief else _SYMBOL_REGISTERS
    needed = {
        "rocpd_kernel_dispatch": ["id", *columns.values()],
        "rocpd_info_kernel_symbol": ["id", "display_name", *registers.values()],
        "rocpd_info_agent": ["id", "absolute_index"],
        "rocpd_event": [] if brief else ["id", "stack_id"],
    }
    processes = database.select("rocpd_info_process", {"pid": "pid"})
    if "dispatch" not in ids or any(set(names) - set(database.columns(table)) for table, names in needed.items()):
        return None
    # The numbers leave SQLite as text, so a short duration is quicker to fetch than a long timestamp.
    table = database.integers("rocpd_kernel_dispatch", columns | {"end": "`end` - start"})
    numbers = table.numbers
    numbers["end"] = numbers["start"].astype(np.int64, copy=False) + numbers["end"]
    numbers["pid"] = np.broadcast_to(processes.numbers["pid"], table.rows)
    symbols = database.select("rocpd_info_kernel_symbol", {"id": "id", "name": "display_name", **registers})
    symbol = positions_in(symbols.numbers["id"], numbers.pop("symbol"))
    if (symbol < 0).any():
        raise database.source.cut_short("some of its dispatches have no kernel")
    table.labels["name"] = Labels(symbols.labels["name"].texts, symbols.labels["name"].codes[symbol])
    numbers.update({name: symbols.numbers[name][symbol] for name in registers})
    del symbol
    agents = database.select("rocpd_info_agent", {"id": "id", "index": "absolute_index"}).numbers
    numbers["device"] = look_up(agents["id"], agents["index"], numbers.pop("agent_id"), -1)
    if not brief:
        events = database.integers("rocpd_event", {"id": "id", "stack": "stack_id"}, quiet=True).numbers
        numbers["correlation"] = look_up(events["id"], events["stack"], numbers.pop("event"))
    return table


def _add_counters(kernels: Table, values: Table) -> None:
    both = stack([Table(t.rows, {key: t.numbers[key] for key in ("pid", "dispatch")}) for t in (kernels, values)])
    _, key = distinct_rows([both.numbers["pid"], both.numbers["dispatch"]])
    row = positions_in(key[: kernels.rows], key[kernels.rows :])
    kernels.numbers.update(counter_columns(values, row, kernels.rows))


def _ranges(database: Database, guid: dict[str, str]) -> Table:
    """A range is named for the call that opened it, and has its own text in `extdata`."""
    fields = {**_CALL, **guid, "kind": "extdata"}
    table = database.select("regions", fields, "WHERE category LIKE 'MARKER_CORE%'")
    if table.rows and "kind" in table.labels:
        messages = table.labels["kind"].map(lambda text: _details(text).get("message"), np.object_)
        calls = table.labels["name"].map(str, np.object_)
        names = [(call if message is None else message,) for message, call in zip(messages, calls, strict=True)]
        table.labels["name"] = Table.of(["name"], names).labels["name"]
    return table


def _devices(database: Database) -> dict[int, Device]:
    columns = database.columns("rocpd_info_agent")
    if not {"absolute_index", "product_name", "name", "type"} <= set(columns):
        return {}
    details = "extdata" if "extdata" in columns else "''"
    rows = database.rows(
        f"SELECT absolute_index, product_name, name, {details} FROM rocpd_info_agent WHERE type = 'GPU'"
    )
    return {
        int(index): amd_device(_details(extra) | {"product_name": product, "name": name})
        for index, product, name, extra in rows
    }


def _details(text: str | None) -> dict[str, Any]:
    try:
        details = json.loads(text or "{}", strict=False)
    except ValueError:
        return {}
    return details if isinstance(details, dict) else {}
