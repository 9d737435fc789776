"""SQLite files, opened so that nothing is written to them or beside them."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .source import Source
from .table import CHUNK_ROWS, TEXT_FIELDS, Table, TableBuilder, is_float, locate

_MAGIC = b"SQLite format 3\0"
_BULK_ROWS = 100_000
#: A view can be written to run for ever. Real ones take a few of SQLite's steps for each byte of the file.
MAX_STEPS_PER_BYTE = 200
_STEPS_PER_CHECK = 1_000_000


def is_database(source: Source) -> bool:
    return source.head.startswith(_MAGIC)


class Database:
    def __init__(self, source: Source, connection: sqlite3.Connection) -> None:
        self.source, self._connection = source, connection

    def rows(self, query: str, *parameters: object) -> list[Any]:
        return self._connection.execute(query, parameters).fetchall()

    def columns(self, relation: str) -> list[str]:
        """Those of a table or view; none if there is no such thing."""
        return [row[1] for row in self.rows(f"PRAGMA table_info({quoted(relation)})")]

    def count(self, relation: str, condition: str) -> int:
        """The rows that meet an SQL condition; 0 if there is no such table or view."""
        query = f"SELECT count(*) FROM {quoted(relation)} WHERE {condition}"
        return int(self.rows(query)[0][0]) if self.columns(relation) else 0

    def select(self, relation: str, fields: Mapping[str, str], rest: str = "", *, expected_rows: int = 0) -> Table:
        """`fields` gives the names that each field's column may have, between spaces. Absent fields are left out."""
        titles = self.columns(relation)
        chosen = {name: quoted(titles[position]) for name, position in locate(fields, titles).items()}
        return self.query(chosen, f"{quoted(relation)} {rest}", expected_rows)

    def query(self, fields: Mapping[str, str], origin: str, expected_rows: int = 0) -> Table:
        """`fields` gives each field's SQL expression, `origin` follows FROM, and `expected_rows` measures progress."""
        if not fields:
            return Table()
        expressions = ", ".join(_typed(name, expression) for name, expression in fields.items())
        cursor = self._connection.execute(f"SELECT {expressions} FROM {origin}")

        def rows() -> Iterator[Any]:
            done = 0
            while chunk := cursor.fetchmany(CHUNK_ROWS):
                yield from chunk
                done += len(chunk)
                if expected_rows:
                    self.source.progress(done / expected_rows)

        return Table.of(list(fields), rows())

    def integers(self, relation: str, fields: Mapping[str, str], key: str = "id", *, quiet: bool = False) -> Table:
        """As `query` for whole numbers, but several times faster: SQLite joins a chunk of each column into one text.

        `key` is the relation's integer primary key. A `quiet` read reports no progress.
        """
        builder = TableBuilder(fields)
        joined = ", ".join(f"group_concat({_typed(name, column)})" for name, column in fields.items())
        [(first,)], [(last,)] = (self.rows(f"SELECT {edge}({key}) FROM {relation}") for edge in ("min", "max"))
        low = first
        while low is not None:
            high = min(low + _BULK_ROWS - 1, last)
            [texts] = self.rows(f"SELECT {joined} FROM {relation} WHERE {key} BETWEEN ? AND ?", low, high)
            for name, text in zip(fields, texts, strict=True):
                builder.add(name, np.fromstring(text or "", np.int64, sep=","))
            if not quiet:
                self.source.progress((high - first + 1) / (last - first + 1))
            [(low,)] = self.rows(f"SELECT min({key}) FROM {relation} WHERE {key} > ?", high)
        return builder.table()


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _typed(name: str, expression: str) -> str:
    if name in TEXT_FIELDS:
        return f"ifnull(CAST({expression} AS TEXT), '')"
    return f"CAST({expression} AS REAL)" if is_float(name) else f"ifnull(CAST({expression} AS INTEGER), 0)"


@contextmanager
def open_database(source: Source) -> Iterator[Database]:
    with source.unpacked() as path:
        size = path.stat().st_size
        _require_whole(source, path, size)
        checks = iter(range(100 + size * MAX_STEPS_PER_BYTE // _STEPS_PER_CHECK))
        try:
            # Without `immutable`, even a read-only connection may leave files beside the database.
            with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
                connection.text_factory = lambda data: data.decode(errors="replace")
                connection.set_progress_handler(lambda: next(checks, None) is None, _STEPS_PER_CHECK)
                yield Database(source, connection)
        except sqlite3.Error:
            endless = next(checks, None) is None
            problem = "one of its views does not end" if endless else "it is damaged, or its tables are not as expected"
            raise source.error(
                f"SQLite cannot read it: {problem}. Record again, or pass another format of the same run."
            ) from None


def _require_whole(source: Source, path: Path, size: int) -> None:
    head = source.head
    page_bytes = int.from_bytes(head[16:18], "big")
    page_bytes = 65536 if page_bytes == 1 else page_bytes
    pages = int.from_bytes(head[28:32], "big") if head[24:28] == head[92:96] else 0
    if size < 512 or size < pages * page_bytes:
        raise source.cut_short(f"the database ends after {size:,} bytes")
    for ending in ("-wal", "-journal"):
        log = path.with_name(path.name + ending)
        if log.is_file() and _starts_with_data(log):
            raise source.error(
                f"{log.name} beside it holds unfinished writes. Wait until the profiler has exited; if it was killed, "
                f"run `sqlite3 {path.name} vacuum` to keep what it wrote."
            )


def _starts_with_data(log: Path) -> bool:
    with log.open("rb") as file:
        return any(file.read(8))
