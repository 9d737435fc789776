"""The CSV files of rocprof and rocprofv2: a row for each dispatch, and a column for each counter."""

from __future__ import annotations

from collections.abc import Sequence

from ..model.trace import Trace
from .conventions import to_traces
from .csv_header import find_header
from .csv_table import read_csv
from .source import Source
from .table import COUNTER, DETAILS

FIELDS = {
    "name": "kernelname kernel_name",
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
_NO_COUNTER = frozenset(" ".join([*FIELDS.values(), _UNUSED]).split())


def counter_positions(keys: Sequence[str]) -> list[int]:
    """Whatever the tool does not write by itself is a counter. pandas leaves its index as an unnamed column."""
    return [
        position
        for position, key in enumerate(keys)
        if key
        and key.partition(".")[0] not in _NO_COUNTER
        and not key.startswith("unnamed")
        and key not in keys[:position]
    ]


class LegacyCsv:
    name = "rocprof or rocprofv2 CSV"

    def accepts(self, source: Source) -> bool:
        header = find_header(source)
        return header is not None and (header.has("kernelname") or header.has("kernel_name", "gpu_id"))

    def read(self, source: Source) -> list[Trace]:
        header = find_header(source)
        assert header is not None
        columns = {name: at for name, at in header.locate(FIELDS).items() if not (source.brief and name in DETAILS)}
        columns.update({COUNTER + header.titles[at]: at for at in counter_positions(header.keys)})
        return to_traces({"kernels": read_csv(source, header, columns)})
