"""The statistics files of rocprof and rocprofv3: calls and total time for each name, but no single launch."""

from __future__ import annotations

import re

from ...model.trace import Total, Trace
from ..io.csv_header import find_header
from ..io.csv_table import read_csv
from ..io.source import Source
from ..io.table import locate
from .conventions import is_kernel

_FIELDS = {"name": "name", "calls": "calls", "total": "totaldurationns", "max": "maxns", "value": "percentage"}
#: Each percentage is rounded, so those of a whole file may fall a little short of 100.
_LEAST_PERCENT = 99
# The statistics of API calls, copies and ranges have the same header as those of kernels.
_OTHER_FILE = re.compile(r"(?:^|[._])(hip|hsa|api|copy|domain|roctx|marker|memory|allocation)_stats\.csv")
_OTHER_NAME = re.compile(r"(__)?hip[A-Z]\w+|hsa_\w+|roctx\w+|MEMORY_[A-Z_]+|KERNEL_DISPATCH|[A-Z]+_API")


class StatsCsv:
    name = "rocprof statistics"

    def accepts(self, source: Source) -> bool:
        header = find_header(source)
        return header is not None and header.has("name", "calls", "totaldurationns")

    def read(self, source: Source) -> list[Trace]:
        header = find_header(source)
        assert header is not None
        table = read_csv(source, header, locate(_FIELDS, header.titles))
        if "value" in table.numbers and 0 < (percent := table.numbers["value"].sum()) < _LEAST_PERCENT:
            raise source.cut_short(f"its percentages add up to {percent:.1f}")
        table = table.where("name", is_kernel)
        names = [table.labels["name"].texts[code] for code in table.labels["name"].codes]
        if _OTHER_FILE.search(source.path.name) or all(map(_OTHER_NAME.fullmatch, names)):
            return [Trace()]
        columns = [table.numbers[name].tolist() for name in ("calls", "total", "max") if name in table.numbers]
        return [Trace(totals=[Total(*row) for row in zip(names, *columns, strict=True)])]
