"""The CSV files of rocprof and rocprofv2: a row for each dispatch, and a column for each counter."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ....model.trace import Trace
from ...io.csv_header import find_header
from ...io.csv_repair import text_columns
from ...io.csv_table import read_csv
from ...io.source import Source
from ...io.table import COUNTER, DETAILS, column_key, is_float, locate
from ..conventions import to_traces

_FIELDS = {
    "name": "kernel_name",
    "device": "gpu_id",
    "queue": "queue_id",
    "pid": "pid",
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
    "index dispatch_id queue_index tid fbar sig obj wave_size completens durationns correlation_id "
    "kernel_id node_id stream_id roctx_range data __section __lane"
)
#: Files joined from several passes number the columns that each pass has.
_REPEAT = re.compile(r"\.?\d+$")
_NO_COUNTER = frozenset(map(column_key, " ".join([*_FIELDS.values(), _UNUSED]).split()))


def locate_columns(titles: Sequence[str]) -> dict[str, int]:
    """Whatever the tool does not write by itself is a counter. pandas leaves its index as an unnamed column."""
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
        remarks = text_columns(source, header)
        columns = {
            name: position
            for name, position in locate_columns(header.titles).items()
            if not (source.brief and name in DETAILS) and not (is_float(name) and position in remarks)
        }
        return to_traces({"kernels": read_csv(source, header, columns)})
