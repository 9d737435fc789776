"""The readers that come with the package."""

from __future__ import annotations

from ..hookspecs import hookimpl
from .legacy_csv import LegacyCsv
from .protocol import Reader
from .rocprofv3_csv import Rocprofv3Csv
from .sqlite import Sqlite
from .stats_csv import StatsCsv


@hookimpl
def rocprof_readers() -> list[Reader]:
    return [Sqlite(), Rocprofv3Csv(), LegacyCsv(), StatsCsv()]
