"""The events of rocprof's `results.json`: the rows of its database, with every value as a string."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ....model.device import Device
from ....model.trace import Trace
from ...io.table import Records, Table, stack
from ..conventions import assign_device, only_copies, to_traces
from .csv_files import locate_columns

_Event = Mapping[str, Any]
_SPAN = ("name", "start", "end", "thread")
#: The timeline's sections, which each event gives as its `pid`.
_RANGES, _COPIES = "0", "1"


def wrote(event: _Event) -> bool:
    arguments = event.get("args") or {}
    return "BeginNs" in arguments or "KernelName" in arguments


def read(events: Sequence[_Event], system: Mapping[str, str]) -> list[Trace]:
    operation = (*_SPAN, "device", "queue", "pid")
    records = Records({"kernels": operation, "copies": operation, "calls": _SPAN, "ranges": _SPAN})
    dispatches = []
    for event in filter(wrote, events):
        args = event["args"]
        if "KernelName" in args:
            dispatches.append(args)
            continue
        name, section = args.get("Name", event.get("name", "")), str(event.get("pid"))
        span = name.strip('"'), args["BeginNs"], args["EndNs"], args.get("tid", 0)
        if "dev-id" in args or section == _COPIES:
            place = args.get("dev-id", 0), args.get("queue-id", 0), args.get("proc-id", args.get("pid", 0))
            records.add("copies" if section == _COPIES else "kernels", *span, *place)
        else:
            records.add("ranges" if section == _RANGES else "calls", *span)
    tables = records.tables()
    if dispatches:
        tables["copies"] = stack([tables["copies"], only_copies(tables["kernels"])])
        tables["kernels"] = _kernels(dispatches)
    traces = to_traces(tables, roctracer=not dispatches)
    assign_device(traces, _gpus(system))
    return traces


def _kernels(dispatches: Sequence[_Event]) -> Table:
    titles = list(dispatches[0])
    fields = {name: titles[position] for name, position in locate_columns(titles).items()}
    return Table.of(list(fields), ([args[title] for title in fields.values()] for args in dispatches))


def _gpus(system: Mapping[str, str]) -> Iterator[Device]:
    """The output of rocminfo, with its spaces taken out, which spoils the product's name."""
    for key, value in system.items():
        if key.endswith(".DeviceType") and value == "GPU":
            agent = key.removesuffix("DeviceType")
            units = system.get(agent + "ComputeUnit", "")
            yield Device("", str(system.get(agent + "Name", "")), int(units) if units.isdecimal() else 0)
