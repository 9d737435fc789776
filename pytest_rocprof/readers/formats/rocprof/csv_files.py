"""The CSV files of rocprof and rocprofv2: a row for each dispatch, and a column for each counter."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ....errors import InputError
from ....model.trace import Trace
from ....text import from_cell
from ...accumulators import tell_accumulators_apart
from ...io.csv_header import Header, find_header
from ...io.csv_repair import text_columns
from ...io.csv_table import read_csv
from ...io.source import Source
from ...io.table import COUNTER, DETAILS, column_key, is_float, locate
from ...validation import excuse_gaps
from ..conventions import to_traces

_FIELDS = {
    "name": "kernel_name",
    "device": "gpu_id",
    "queue": "queue_id",
    "stream": "stream_id",
    "pid": "pid",
    "dispatch": "dispatch_id index",
    "grid_x": "grd grid_size grid_size_x",
    "grid_y": "grid_size_y",
    "grid_z": "grid_size_z",
    "block_x": "wgr workgroup_size workgroup_size_x",
    "block_y": "workgroup_size_y",
    "block_z": "workgroup_size_z",
    "lds_bytes": "lds lds_per_workgroup",
    "scratch_bytes": "scr scratch_per_workitem",
    "vgpr": "arch_vgpr vgpr",
    "agpr": "accum_vgpr",
    "sgpr": "sgpr",
    "queued": "dispatchns",
    "start": "beginns start_timestamp",
    "end": "endns end_timestamp",
}
_UNUSED = (
    "queue_index tid fbar sig obj wave_size completens durationns correlation_id "
    "kernel_id node_id roctx_range data __section __lane"
)
#: Files joined from several passes number the columns that each pass has.
_REPEAT = re.compile(r"\.?\d+$")
_NO_COUNTER = frozenset(map(column_key, " ".join([*_FIELDS.values(), _UNUSED]).split()))


def locate_columns(titles: Sequence[str]) -> dict[str, int]:
    """Every column that is not one of the tool's own is a counter, except the unnamed index that pandas adds."""
    columns, keys = locate(_FIELDS, titles), [column_key(title) for title in titles]
    for position, key in enumerate(keys):
        if key and _REPEAT.sub("", key) not in _NO_COUNTER and not key.startswith("unnamed"):
            columns.setdefault(COUNTER + titles[position], position)
    return columns


class LegacyCsv:
    name = "rocprof or rocprofv2 CSV"

    def accepts(self, source: Source) -> bool:
        header = find_header(source)
        if header is None or not header.has("kernel_name"):
            return False
        # Where no kernel ran, rocprof writes only the first two titles.
        return any(map(header.has, ("gpu_id", "grd", "BeginNs"))) or header.keys[:-1] in (["index"], ["dispatchid"])

    def read(self, source: Source) -> list[Trace]:
        header = find_header(source)
        assert header is not None
        header = replace(header, titles=tell_accumulators_apart(header.titles))
        try:
            return _read(source, header)
        except InputError:
            # Version 1 of rocprofv2's file plugin names `sig` and `obj` in the header, but writes no values for them.
            shorter = replace(header, titles=[t for t in header.titles if column_key(t) not in ("sig", "obj")])
            if len(shorter.titles) == len(header.titles) - 2:
                with suppress(InputError):
                    traces = _read(source, shorter)
                    source.warn(
                        "its rows lack the columns sig and obj, a known fault of rocprofv2. The others were read."
                    )
                    return traces
            raise


def _read(source: Source, header: Header) -> list[Trace]:
    # Our own `convert` writes this layout too, and only it puts the name and the pid first.
    spell = from_cell if header.keys[:2] == ["kernelname", "pid"] else str
    remarks = text_columns(source, header)
    columns = {
        name: position
        for name, position in locate_columns(list(map(spell, header.titles))).items()
        if not (source.brief and name in DETAILS) and not (is_float(name) and position in remarks)
    }
    table = read_csv(source, header, columns)
    table.labels["name"] = table.labels["name"].renamed(spell)
    traces = to_traces({"kernels": table})
    for trace in traces if header.has("index") and not header.has("dispatch_id") else ():
        excuse_gaps(trace, "rocprof also counts the kernels that a `kernel:` or `gpu:` filter left out")
    return traces
