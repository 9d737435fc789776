"""The readers that come with the package."""

from __future__ import annotations

from ...hookspecs import hookimpl
from ..protocol import Reader
from .chrome_json import ChromeJson
from .lttng import Lttng
from .rocprof.csv_files import LegacyCsv
from .rocprofv3.csv_files import Rocprofv3Csv
from .rocprofv3.json_file import Rocprofv3Json
from .rocprofv3.perfetto import Perfetto
from .sqlite import Sqlite
from .stats_csv import StatsCsv


@hookimpl
def rocprof_readers() -> list[Reader]:
    return [Sqlite(), Rocprofv3Json(), ChromeJson(), LegacyCsv(), Rocprofv3Csv(), StatsCsv(), Lttng(), Perfetto()]
