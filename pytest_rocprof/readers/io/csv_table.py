"""Reads chosen columns of a CSV file.

A large file goes through pyarrow. A small one, which would wait longer for that import than for its rows, is read
line by line. So is whatever pyarrow refuses: that way forgives what profilers and editors do, and names the bad line.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from .csv_header import Header
from .csv_numbers import CellError, parse_floats, parse_integers, refuse_rounded
from .source import Source
from .table import CHUNK_ROWS, TEXT_FIELDS, Table, TableBuilder, is_float

LARGE_BYTES = 2**21
#: How many lines one quoted text, such as a range's message, may span.
_MAX_TEXT_LINES = 50

_NUMBER = re.compile(r"\s*-?(\d|\.\d|nan\b|inf\b)(?!x)", re.IGNORECASE)

_Row = tuple[int, list[str]]


def read_csv(source: Source, header: Header, columns: Mapping[str, int]) -> Table:
    """`columns` gives each field's position in a row."""
    for position in columns.values():
        if header.keys.count(header.keys[position]) > 1:
            raise source.error(f"it has two columns named {header.titles[position]}. Remove one of them.")
    large = source.size * (10 if source.gzipped else 1) >= LARGE_BYTES
    table = (_read_with_arrow(source, header, columns) if large else None) or _read_lines(source, header, columns)
    refuse_rounded(source, table)
    return table


def text_columns(source: Source, header: Header) -> set[int]:
    """The positions that hold text and no number in the first rows, as a column of remarks does."""
    columns = zip(*(row for _, row in islice(_rows(source, header), 20)), strict=True)
    return {n for n, cells in enumerate(columns) if any(cells) and not any(map(_NUMBER.match, cells))}


def _read_with_arrow(source: Source, header: Header, columns: Mapping[str, int]) -> Table | None:
    # Only a spreadsheet changes the delimiter, and it may have changed the decimal mark too.
    if source.encoding == "utf-16" or (header.delimiter != "," and any(map(is_float, columns))):
        return None
    from .csv_arrow import read_regular

    return read_regular(source, header, columns)


def _read_lines(source: Source, header: Header, columns: Mapping[str, int]) -> Table:
    builder, rows = TableBuilder(columns), _rows(source, header)
    while chunk := list(islice(rows, CHUNK_ROWS)):
        for name, position in columns.items():
            cells = [row[position] for _, row in chunk]
            try:
                if name in TEXT_FIELDS:
                    builder.add(name, [cell.strip() for cell in cells])
                elif is_float(name):
                    builder.add(name, parse_floats(cells, decimal_comma=header.delimiter != ","))
                else:
                    builder.add(name, parse_integers(cells))
            except CellError as error:
                cell = cells[error.position][:40]
                place = f"line {chunk[error.position][0]}: {header.titles[position]} is {cell!r}"
                raise source.error(f"{place}, {error}") from None
    return builder.table()


def _rows(source: Source, header: Header) -> Iterator[_Row]:
    lines = islice(enumerate(source.lines(), 1), header.line, None)
    width, blank = len(header.keys), f' \t\n"\x1a{header.delimiter}'
    previous: list[str] = []
    for number, line in lines:
        # A lone quote is what is left of a row that was cut after its first character.
        if not line.strip(blank) and line != '"':
            continue
        row = _split(line, header)
        for _ in range(_MAX_TEXT_LINES):
            if len(row) == width or line.count('"') % 2 == 0 or (following := next(lines, None)) is None:
                break
            line += following[1]
            row = _split(line, header)
        if line[-1] != "\n" and not (len(row) == width and (line[-1] == '"' or _looks_whole(header, row, previous))):
            raise source.cut_short(f"it ends within line {number} (if that line is whole, add a line break after it)")
        if len(row) != width:
            raise source.error(
                f"line {number} does not have the header's {width} fields, so the file is damaged or was cut short. "
                "Copy it again, or remove the line if it was added by hand."
            )
        if row[0] == header.titles[0] and row == header.titles:
            raise source.error(
                f"line {number} repeats the header, so several files were joined. Pass the folder that holds them."
            )
        if row[0].strip().lower() in ("total", "sum", "grand total"):
            raise source.error(f"line {number} is a row of totals, which no profiler writes. Remove it.")
        previous = row
        yield number, row


def _split(line: str, header: Header) -> list[str]:
    """The fields of a line, or fewer than the header has."""
    try:
        row = next(csv.reader([line], delimiter=header.delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        row = []
    width = len(header.keys)
    if len(row) >= width and not any(row[width:]):
        return row[:width]
    return _split_around_text(line.rstrip("\n"), header) if not 0 < len(row) < width else row


def _split_around_text(line: str, header: Header) -> list[str]:
    """rocprofv3 does not escape quotes within a name, and rocprof's statistics may not quote a name at all."""
    delimiter, position = header.delimiter, header.free_text
    *before, rest = line.split(delimiter, position)
    text, *after = rest.rsplit(delimiter, len(header.keys) - position - 1)
    text = text.strip()
    quoted = len(text) > 1 and text[0] == text[-1] == '"'
    two_rows = re.search(rf'"({re.escape(delimiter)}"?\d+"?){{3}}', text)
    if two_rows or not (quoted or (position == 0 and '"' not in text)):
        return []
    return [*_unquoted(before), text[1:-1] if quoted else text, *_unquoted(after)]


def _unquoted(cells: Sequence[str]) -> list[str]:
    return [cell.strip(' "') for cell in cells]


def _looks_whole(header: Header, row: list[str], previous: list[str]) -> bool:
    """Profilers end every line with a line break, but editors may drop the last. Is the last field all there?"""
    cells, key = dict(zip(header.keys, row, strict=True)), header.keys[-1]
    if key == "durationns" and all(cells.get(time, "").isdecimal() for time in ("beginns", "endns")):
        return row[-1] == str(int(cells["endns"]) - int(cells["beginns"]))
    peers = {"endtimestamp": cells.get("starttimestamp"), "gridsizez": "1"}
    peer = peers.get(key) or (previous[-1] if previous else None)
    if peer is None:
        return False
    last, like = (re.split(r"[.,]", cell) for cell in (row[-1], peer))
    return len(last) >= len(like) and len(last[-1]) >= len(like[-1])
