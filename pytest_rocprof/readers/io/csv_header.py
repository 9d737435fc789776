"""Finds the header of a profiler's CSV file, however an editor or a spreadsheet saved it."""

from __future__ import annotations

import csv
import re
from dataclasses import dataclass
from functools import cached_property

from .source import Source
from .table import column_key

DELIMITERS = ",;\t|"
#: Every profiler's CSV file has one of these columns. It is the only one that can hold commas and quotes.
_FREE_TEXT = ("kernelname", "function", "direction", "operation", "productname", "name")
_LINES_SEARCHED = 30


@dataclass(frozen=True)
class Header:
    #: As the file spells them.
    titles: list[str]
    delimiter: str
    #: The header's line in the file, from 1.
    line: int

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(title) for title in self.titles]

    def has(self, *titles: str) -> bool:
        return all(column_key(title) in self.keys for title in titles)

    @property
    def free_text(self) -> int:
        """The position of the column that holds names."""
        return next(self.keys.index(key) for key in _FREE_TEXT if key in self.keys)


def find_header(source: Source) -> Header | None:
    for number, line in enumerate(re.split(r"\r\n|\r|\n", source.head_text, maxsplit=_LINES_SEARCHED)[:-1], 1):
        if "\0" in line:
            return None
        delimiter = max(DELIMITERS, key=line.count)
        header = Header([title.strip() for title in split_line(line, delimiter)], delimiter, number)
        if len(header.keys) > 1 and any(key in header.keys for key in _FREE_TEXT):
            return header
    return None


def split_line(line: str, delimiter: str) -> list[str]:
    """The fields of one line, or an empty list if its quotes are not valid CSV."""
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return []
