"""The readers that come with the package."""

from __future__ import annotations

from ..hookspecs import hookimpl
from .chrome_json import ChromeJson
from .legacy_csv import LegacyCsv
from .lttng import Lttng
from .perfetto import Perfetto
from .protocol import Reader
from .rocprofv3_csv import Rocprofv3Csv
from .rocprofv3_json import Rocprofv3Json
from .sqlite import Sqlite
from .stats_csv import StatsCsv


@hookimpl
def rocprof_readers() -> list[Reader]:
    return [Sqlite(), Rocprofv3Json(), ChromeJson(), LegacyCsv(), Rocprofv3Csv(), StatsCsv(), Lttng(), Perfetto()]
