"""A table of timings whose columns the user names: CSV, Markdown, or aligned text, perhaps among lines of log."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial

from ...errors import UsageError
from ..io.csv_header import DELIMITERS, split_line
from ..io.csv_repair import CellError, parse_floats
from ..io.source import Source
from ..io.table import column_key
from .timing import UNITS_NS, Timing

#: As a key, this stands for the file's name without its suffix, unless the table has such a column.
FILE_KEY = "FILE"
_SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".md", ".out", "")
#: Aligned text. Titles can hold single spaces, so wider gaps are tried first. A unit in brackets stays with its title.
_GAPS = (r"\s{2,}", r"\s+(?![(\[])")
_SPELLED_OUT = {"nano": "ns", "micro": "us", "milli": "ms", "": "s", "n": "ns", "u": "us", "m": "ms"}
_RATE = re.compile(r"\w+/s(ec)?|[kmgtp]?(fl)?ops|[kmgt]i?bps", re.IGNORECASE)
_UNIT_IN_CELL = re.compile(r"(.*?[\d.])\s*([nu\u00b5\u03bcm]?s)")
_plain = partial(unicodedata.normalize, "NFKC")
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_FAILURE = re.compile(r"oom|fail(ed|ure)?|err(or)?|time ?out|crash(ed)?|out.of.(memory|resources)", re.IGNORECASE)
_NO_TIME = frozenset({"", "-", "nan", "n/a", "na", "none", "null"})


@dataclass(frozen=True)
class Columns:
    #: The columns that together tell one benchmark from another.
    keys: tuple[str, ...] = ()
    #: The columns of times. Each gives a test for each row.
    times: tuple[str, ...] = ()
    #: Needed where neither the cells nor the title give the unit.
    unit: str = ""

    def __post_init__(self) -> None:
        if not (self.keys and self.times and all(map(str.strip, (*self.keys, *self.times)))):
            raise UsageError(
                "a table of timings needs the names of its key columns and of its time columns, "
                "as in --key-column M --key-column N --time-column ms."
            )
        if self.unit and not _unit(self.unit):
            raise UsageError(f"{self.unit!r} is not a unit of time. Use ns, us, ms or s, or a rate such as GB/s.")

    def __str__(self) -> str:
        return ", ".join(map(repr, (*self.keys, *self.times)))


@dataclass
class _Table:
    titles: list[str]
    #: A delimiter, or one of `_GAPS`.
    separator: str
    #: The position of each column that the user named.
    positions: dict[str, int]
    #: What Triton prints above each of its tables.
    heading: str
    #: Each row with its line number.
    rows: list[tuple[int, list[str]]] = field(default_factory=list)


def read(source: Source, columns: Columns) -> dict[str, Timing] | None:
    """A test for each row and time column. None for a file in a folder that has no such table."""
    if not source.named and source.path.with_name(source.path.name.removesuffix(".gz")).suffix.lower() not in _SUFFIXES:
        return None
    timings: dict[str, Timing] = defaultdict(Timing)
    tables = list(_find_tables(source, columns))
    for table in tables:
        for name in columns.times:
            _read_column(source, table, columns, name, timings)
    if not tables and source.named:
        first = next((line.strip()[:200] for line in source.head_text.splitlines() if line.strip()), "")
        raise source.error(f"it has no table with the columns {columns}. Check their names. It starts with {first!r}.")
    if tables and not timings:
        raise source.error("its table has no rows. Check that the program ran to its end.")
    return timings or None


def _find_tables(source: Source, columns: Columns) -> Iterator[_Table]:
    table, previous, after_break = None, "", False
    for number, line in enumerate((_plain(_COLOUR.sub("", line)) for line in source.lines()), 1):
        if not re.search(r"\w", line):
            after_break |= not line.strip()
            continue
        if header := _header(source, line, previous, columns):
            yield (table := header)
        elif table and _is_other_header(table, line, after_break):
            source.warn(f"line {number} starts a table that lacks one of the columns {columns}. It was left out.")
            table = None
        elif table and (row := _row(source, table, number, line, columns)):
            table.rows.append((number, row))
        previous = line.strip()
        after_break = previous.endswith(":") or previous.startswith("#")


def _split(line: str, separator: str) -> list[str]:
    cells = re.split(separator, line.strip()) if separator in _GAPS else split_line(line, separator)
    return [cell.strip() for cell in cells]


def _header(source: Source, line: str, previous: str, columns: Columns) -> _Table | None:
    names, text = (*columns.keys, *columns.times), column_key(line)
    if not all(name == FILE_KEY or column_key(_without_unit(name)) in text for name in names):
        return None
    for separator in (*DELIMITERS, *_GAPS):
        titles = _split(line, separator)
        found = {name: _matching(name, titles) for name in names}
        if all(positions or name == FILE_KEY for name, positions in found.items()):
            if twice := [name for name, positions in found.items() if len(positions) > 1]:
                raise source.error(
                    f"several of its columns are called {twice[0]!r}. Give the whole title, or rename one."
                )
            heading = previous[:-1] if separator in _GAPS and re.fullmatch(r"\S+:", previous) else ""
            return _Table(titles, separator, {name: at[0] for name, at in found.items() if at}, heading)
    return None


def _matching(name: str, titles: Sequence[str]) -> list[int]:
    """The titles that equal the name; failing that, in any letter case; failing that, without their unit."""
    for spell in (str.strip, column_key, lambda title: column_key(_without_unit(title))):
        if positions := [n for n, title in enumerate(titles) if spell(title) == spell(name)]:
            return positions
        if name == FILE_KEY:
            break
    return []


def _is_other_header(table: _Table, line: str, after_break: bool) -> bool:
    """A line of titles, which has one of this table's, or stands below an empty line or a heading."""
    aligned = table.separator in _GAPS
    cells = [cell for cell in _split(line, _GAPS[0] if aligned else table.separator) if cell]
    if aligned and len(cells) == 1 and line.split()[0] == table.titles[0]:
        cells = line.split()
    if len(cells) < 2 or any(_may_be_time(cell) or _FAILURE.fullmatch(cell) for cell in cells):
        return False
    return bool(set(cells) & set(table.titles)) or (after_break and not re.search(r"[:!]|\.\s|, [a-z]", line))


def _is_log(table: _Table, row: Sequence[str], line: str, columns: Columns) -> bool:
    """Whether a line that has as many cells as a row is only prose."""
    keys = [table.positions[key] for key in columns.keys if key in table.positions]
    times = [row[table.positions[name]] for name in columns.times]
    if " " not in line.strip() or any(_may_be_time(cell) or _FAILURE.fullmatch(cell) for cell in times):
        return False
    if any(_may_be_time(row[at]) for at in keys):
        return False
    keys_are_numbers = any(_may_be_time(last[at]) for _, last in table.rows[-1:] for at in keys)
    return keys_are_numbers or re.search(r":(\s|$)|\d:\d\d", row[0]) is not None


def _aligned_row(source: Source, table: _Table, number: int, line: str, columns: Columns) -> list[str] | None:
    width = len(table.titles)
    # pandas numbers its rows in a column that has no title.
    wide, narrow = (
        row[1:] if len(row) == width + 1 and row[0].isdecimal() else row for row in (_split(line, gap) for gap in _GAPS)
    )
    for row in (wide, narrow):
        if len(row) == width and all(_may_be_time(row[table.positions[name]]) for name in columns.times):
            return row
    numbered = len(wide) > 1 and re.fullmatch(r"[\d.]+", wide[0])
    failed = len(wide) <= width and any(map(_FAILURE.fullmatch, wide[1:]))
    failed |= len(narrow) <= width and any(cell.isupper() and _FAILURE.fullmatch(cell) for cell in narrow[1:])
    if numbered or failed or (len(wide) == width > 1 and not _is_log(table, wide, line, columns)):
        raise source.error(
            f"line {number}, {line.strip()[:60]!r}, looks like a row of the table, but has no time or does not fit the "
            "header. If that case failed, fix it. To skip it, print nan as its time."
        )
    return None


def _row(source: Source, table: _Table, number: int, line: str, columns: Columns) -> list[str] | None:
    """The cells of a line, or None for a line of log."""
    if table.separator in _GAPS:
        return _aligned_row(source, table, number, line, columns)
    width = len(table.titles)
    row = _split(line, table.separator)
    if len(row) >= width and not any(row[width:]):
        if _is_log(table, row, line, columns):
            return None
        if not line.endswith("\n") and width - 1 in map(table.positions.get, columns.times):
            source.warn(f"it has no final line break, so its last value, {row[width - 1][:40]}, may be incomplete.")
        return row[:width]
    if len(row) > 1 and any(cell and _may_be_time(cell) for cell in row):
        raise source.error(f"line {number} does not have the header's {width} fields. Correct or remove it.")
    return None


def _may_be_time(cell: str) -> bool:
    return (
        cell.lower() in _NO_TIME
        or re.fullmatch(r"-?(inf(\s*\w?s)?|[\d.,]+(e[+-]?\d+)?\s*\w?s?)", cell, re.IGNORECASE) is not None
    )


def _read_column(source: Source, table: _Table, columns: Columns, name: str, timings: dict[str, Timing]) -> None:
    position = table.positions[name]
    title = table.titles[position]
    cells = [_number_and_unit(row[position]) for _, row in table.rows]
    try:
        # Only a spreadsheet writes decimal commas, and then it separates the fields by something else.
        decimal_comma = table.separator != "," and any("," in number for number, _ in cells)
        values = parse_floats([number for number, _ in cells], decimal_comma=decimal_comma)
    except CellError as error:
        line, row = table.rows[error.position]
        raise source.error(f"line {line}: {title} is {row[position][:40]!r}, {error}. Write it as 1234.5.") from None
    given, titled = _unit(columns.unit), _unit_of_title(title)
    if given and titled and (given in UNITS_NS) != (titled in UNITS_NS):
        raise source.error(
            f"the column {title!r} is in {titled}, but --time-unit says {given}. One is a rate and the other a time, "
            "so a slowdown would look like a gain. Leave the option out, or correct the title."
        )
    column_unit = given or titled
    for (line, row), (_, own_unit), value in zip(table.rows, cells, values, strict=True):
        keys = [
            f"{key}={_key(row[table.positions[key]]) if key in table.positions else _stem(source)}"
            for key in columns.keys
        ]
        timing = timings[f"{table.heading + '::' if table.heading else ''}{_without_unit(name)}[{','.join(keys)}]"]
        if math.isnan(value):
            timing.skipped = f"skipped: line {line} has no time"
        elif not (unit := own_unit or column_unit):
            raise source.error(f"the column {title!r} does not say its unit. Give it, as in --time-unit ms.")
        elif unit in UNITS_NS:
            timing.ns.append(value * UNITS_NS[unit])
        else:
            timing.ns.append(1e9 / value if value else math.inf)
    if column_unit and column_unit not in UNITS_NS:
        source.warnings.append(f"{title} is a rate, so it is shown as the time that one unit of its work takes.")


def _number_and_unit(cell: str) -> tuple[str, str]:
    match = _UNIT_IN_CELL.fullmatch(cell)
    return (match[1], match[2]) if match else ("" if cell.lower() in _NO_TIME else cell, "")


def _key(cell: str) -> str:
    """Triton writes the size 128 as 128.000000, which a spreadsheet may spell in yet other ways."""
    digits = cell
    if re.fullmatch(r"\d{1,3}([ ,]\d{3})+\.\d+|\d{1,3}([ .]\d{3})+,\d+", cell):
        digits = re.sub(r"[ .,](?=.*[.,])", "", cell)
    # Only a comma before several zeros is surely a decimal mark. Others may be part of a shape, such as 64,10.
    if not re.fullmatch(r"-?\d{1,20}(\.\d{1,20}|,\d{0,9}0{4})(e[+-]\d\d?)?", digits, re.IGNORECASE):
        return cell
    return f"{Decimal(digits.replace(',', '.')).normalize():f}"


def _stem(source: Source) -> str:
    return source.path.name.removesuffix(".gz").rsplit(".", 1)[0]


def _unit(text: str) -> str:
    """A key of `UNITS_NS`, a rate, or empty for anything else."""
    text = text.strip()
    if match := re.fullmatch(r"(nano|micro|milli|[num]|)sec(ond)?s?", text.lower()):
        return _SPELLED_OUT[match[1]]
    return text.lower() if text.lower() in UNITS_NS or _RATE.fullmatch(text) else ""


def _unit_of_title(title: str) -> str:
    """As in `Triton (ms)`, `Triton (Time in ms)`, `time_us` or `GB/s`."""
    return _unit(re.split(r"[\s_(\[-]", title.rstrip(")] "))[-1])


def _without_unit(title: str) -> str:
    return re.sub(r"\s*[(\[].*[)\]]$", "", title.strip()) or title
