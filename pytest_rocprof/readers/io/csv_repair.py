"""Rewrites the lines that pyarrow cannot take as plain CSV, or says which line is wrong and why.

Profilers leave quotes and commas in names unescaped. Editors and spreadsheets add empty rows and respell numbers.
A spelling that is exact is accepted; one that lost digits, or could mean two things, is an error.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence

from ...model.kernel import Resources
from .csv_header import Header, split_line
from .source import Source, lines_of
from .table import TEXT_FIELDS, is_float

USE_THE_ORIGINAL = "Use the file as the profiler wrote it."
#: How many lines one quoted text, such as a range's message, may span.
_MAX_TEXT_LINES = 50
#: `rocpd convert` leaves these empty where its database has no value.
_OPTIONAL = frozenset({"queue", "stream", "correlation", "size", "units", "card", "vendor", "chip", *Resources._fields})

_CONTENT = re.compile(r"[\w\0]")
_NUMBER = re.compile(r"\s*-?(\d|\.\d|nan\b|inf\b)(?!x)", re.IGNORECASE)
_SCIENTIFIC = re.compile(r"(\d)(?:[.,](\d+))?e\+?(\d{1,2})", re.IGNORECASE)
_WHOLE = re.compile(r"(-?\d{1,20})(?:[.,](?:0{1,2}|0{4,}))?")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


class CellError(ValueError):
    """A cell that is no number. The message continues the sentence "COLUMN is 'CELL', ..."."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(problem)
        self.position = position


class Repair:
    """Follows one file from block to block, so that an error can name its line."""

    def __init__(self, source: Source, header: Header, columns: Mapping[str, int]) -> None:
        self._source, self._header, self._columns = source, header, columns
        #: The number of the last line that was read.
        self.line = header.line
        #: The lines so far of a row whose quoted text is still open.
        self.unfinished: list[str] = []

    def rewrite(self, block: memoryview) -> bytes:
        """The chosen columns of the block's rows, separated by commas."""
        rows, columns = list(self._rows(block)), []
        for name, position in self._columns.items():
            cells = [row[position].strip() for _, row in rows]
            try:
                columns.append(cells if name in TEXT_FIELDS else self._numbers(name, cells))
            except CellError as error:
                place = f"line {rows[error.position][0]}: {self._header.titles[position]}"
                raise self._source.error(
                    f"{place} is {cells[error.position][:40]!r}, {error}. {USE_THE_ORIGINAL}"
                ) from None
        output = io.StringIO()
        csv.writer(output).writerows(zip(*columns, strict=True))
        return output.getvalue().encode()

    def finish(self) -> None:
        if self.unfinished:
            raise self._wrong_width(self.line - len(self.unfinished) + 1)

    def _numbers(self, name: str, cells: list[str]) -> Sequence[object]:
        if is_float(name):
            return parse_floats(cells, decimal_comma=self._header.delimiter != ",")
        return [-1 if not cell and name in _OPTIONAL else _integer(n, cell) for n, cell in enumerate(cells)]

    def _rows(self, block: memoryview) -> Iterator[tuple[int, list[str]]]:
        header = self._header
        for line in lines_of(block):
            self.line += 1
            ended = line.endswith("\n")
            if not self.unfinished and not _CONTENT.search(line) and line.count('"') % 2 == 0:
                continue
            self.unfinished.append(line)
            joined, first = "".join(self.unfinished), self.line - len(self.unfinished) + 1
            row = _split(joined, header)
            if len(row) != len(header.keys):
                if not ended:
                    raise self._cut_short()
                if joined.count('"') % 2 and len(self.unfinished) < _MAX_TEXT_LINES:
                    continue
                raise self._wrong_width(first)
            self.unfinished = []
            if row == header.titles:
                raise self._source.error(
                    f"line {first} repeats the header, so several files were joined. Pass the folder that holds them."
                )
            if not ended and not line.endswith('"'):
                self._check_last_field(row)
            yield first, row

    def _check_last_field(self, row: list[str]) -> None:
        """Profilers end every line with a line break. Without one, an editor dropped it or the file was cut."""
        cells = {name: row[position].strip() for name, position in self._columns.items()}
        name = next((name for name, position in self._columns.items() if position == len(row) - 1), "")
        numbers = [cell for field, cell in cells.items() if field not in TEXT_FIELDS]
        if (self._header.keys[-1] and not row[-1]) or not all(_NUMBER.match(cell or "0") for cell in numbers):
            raise self._cut_short()
        start, end = cells.get("start", ""), cells.get("end", "")
        if name == "end" and start.isdecimal() and end.isdecimal() and float(end) < float(start):
            raise self._cut_short()
        if is_float(name):
            self._source.warn(f"it has no final line break, so its last value, {row[-1][:40]}, may be incomplete.")

    def _cut_short(self) -> Exception:
        return self._source.cut_short(f"it ends within line {self.line}")

    def _wrong_width(self, line: int) -> Exception:
        return self._source.error(
            f"line {line} does not have the header's {len(self._header.keys)} fields, so it was edited, damaged or cut "
            "short. Correct or remove that line, or pass another format of the same run."
        )


def text_columns(source: Source, header: Header) -> set[int]:
    """The positions that hold text and no number in the first rows, as a column of remarks does."""
    rows = [_split(line, header) for line in source.head_text.splitlines()[header.line : header.line + 20]]
    columns = zip(*(row for row in rows if len(row) == len(header.keys)), strict=True)
    return {n for n, cells in enumerate(columns) if any(cells) and not any(map(_NUMBER.match, cells))}


def _split(line: str, header: Header) -> list[str]:
    """The fields of a line. There are fewer than the header has if it cannot be split."""
    row, width = split_line(line, header.delimiter), len(header.keys)
    if len(row) >= width and not any(row[width:]):
        return row[:width]
    return row if 0 < len(row) < width else _split_around_text(line.rstrip("\n"), header)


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
    return [*(c.strip(' "') for c in before), text[1:-1] if quoted else text, *(c.strip(' "') for c in after)]


def _integer(position: int, cell: str) -> int:
    if len(cell) < 19 and cell.isdecimal():
        return int(cell)
    if match := _SCIENTIFIC.fullmatch(cell):
        digits, exponent = match[1] + (match[2] or ""), int(match[3])
        if len(digits) <= exponent:
            raise CellError(position, "which a spreadsheet has rounded")
        cell = f"{digits[: exponent + 1]}.{digits[exponent + 1 :].rstrip('0') or 0}"
    if not (match := _WHOLE.fullmatch(cell)) or not -(2**63) <= int(match[1]) < 2**64:
        raise CellError(
            position, "which is not a plain whole number, as happens with thousands separators or in a row of totals"
        )
    # Profilers print an unsigned -1 for what they do not know.
    return (int(match[1]) + 2**63) % 2**64 - 2**63


def parse_floats(cells: Sequence[str], *, decimal_comma: bool) -> list[float]:
    """An empty cell is NaN. `decimal_comma` says that the file may come from a spreadsheet that writes `0,5`."""
    if decimal_comma:
        marked = [position for position, cell in enumerate(cells) if "," in cell or "." in cell]
        if marked and all(_GROUPED.fullmatch(cells[position]) for position in marked):
            raise CellError(marked[0], "where the mark could stand for thousands or for decimals")
        if not any("." in cell for cell in cells):
            cells = [cell.replace(",", ".") for cell in cells]
    values = []
    for position, cell in enumerate(cells):
        try:
            values.append(float(cell or "nan"))
        except ValueError:
            raise CellError(position, "which is not a plain number") from None
    return values
