"""The formats that are SQLite files. Only their tables tell them apart, so one reader opens the file for all."""

from __future__ import annotations

from ...model.trace import Trace
from ..io.database import is_database, open_database
from ..io.source import Source
from . import rpd
from .rocprof import database as legacy_database
from .rocprofv3 import rocpd


class Sqlite:
    name = "rocpd, RPD or rocprof database"

    def accepts(self, source: Source) -> bool:
        return is_database(source)

    def read(self, source: Source) -> list[Trace]:
        with open_database(source) as database:
            for layout in (rpd, rocpd, legacy_database):
                if layout.holds(database):
                    traces: list[Trace] = layout.read(database)
                    return traces
        if source.named or source.looks_like_trace:
            raise source.error("this database has none of the tables of rocpd, RPD or rocprof. Is it a trace?")
        return []
