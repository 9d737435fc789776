"""The fast way through a large, regular CSV file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from .csv_header import Header
from .source import MAX_LINE, Source
from .table import TEXT_FIELDS, Table, TableBuilder, is_float

_BLOCK_BYTES = 2**23


def read_regular(source: Source, header: Header, columns: Mapping[str, int]) -> Table | None:
    """None where anything is irregular: a bad number, an empty cell, a quote in a name, no last line break."""
    types = {
        str(position): pa.dictionary(pa.int32(), pa.string())
        if name in TEXT_FIELDS
        else (pa.float64() if is_float(name) else pa.int64())
        for name, position in columns.items()
    }
    options = (
        csv.ReadOptions(column_names=[str(n) for n in range(len(header.keys))], block_size=_BLOCK_BYTES // 4),
        csv.ParseOptions(delimiter=header.delimiter),
        csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[]),
    )
    builder = TableBuilder(columns)
    with source.open() as stream:
        for _ in range(header.line):
            if b"\r" in stream.readline(MAX_LINE).rstrip():
                return None
        for block in _blocks(stream):
            if block[-1] != ord("\n"):
                _refuse_partial_row(source, header, bytes(block))
                return None
            try:
                parsed = csv.read_csv(pa.BufferReader(pa.py_buffer(block)), *options)
            except pa.ArrowInvalid:
                return None
            for name, position in columns.items():
                for chunk in parsed.column(str(position)).chunks:
                    if name in TEXT_FIELDS:
                        builder.add_coded(name, chunk.dictionary.to_pylist(), _values(chunk.indices, np.int32))
                    else:
                        builder.add(name, _values(chunk, np.float64 if is_float(name) else np.int64))
    table = builder.table()
    texts = [text for labels in table.labels.values() for text in labels.texts]
    return None if any('"' in text or text != text.strip() for text in texts) else table


def _refuse_partial_row(source: Source, header: Header, block: bytes) -> None:
    """Says at once what reading line by line would find only at the end."""
    *others, last = block.splitlines()
    unquoted = re.sub(rb'"[^"]*("|$)', b"", last)
    if others and last.strip() and unquoted.count(header.delimiter.encode()) + 1 < len(header.keys):
        raise source.cut_short("it ends within its last line")


def _blocks(stream: BinaryIO) -> Iterator[memoryview]:
    """Whole lines, some megabytes at a time, always in the same memory."""
    buffer = memoryview(bytearray(_BLOCK_BYTES + 2**20))
    while count := stream.readinto(buffer[:_BLOCK_BYTES]):  # type: ignore[attr-defined]
        rest = stream.readline(len(buffer) - count)
        buffer[count : count + len(rest)] = rest
        yield buffer[: count + len(rest)]


def _values(array: Any, dtype: type[np.generic]) -> NDArray[Any]:
    """As `to_numpy`, which imports pandas where that is installed."""
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype)[array.offset : array.offset + len(array)]
