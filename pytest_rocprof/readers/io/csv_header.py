"""Finds the header of a profiler's CSV file, however an editor or a spreadsheet saved it."""

from __future__ import annotations

import csv
import re
from dataclasses import dataclass

from .source import Source
from .table import column_key

#: Every CSV file that we read has one of these columns, and it is the only one whose text is free.
_FREE_TEXT = ("kernelname", "function", "direction", "operation", "productname", "name")
_DELIMITERS = ",;\t|"
_LINES_SEARCHED = 30


@dataclass(frozen=True)
class Header:
    #: As the file spells them.
    titles: list[str]
    #: From `column_key`.
    keys: list[str]
    delimiter: str
    #: From 1.
    line: int

    def has(self, *titles: str) -> bool:
        return all(column_key(title) in self.keys for title in titles)

    @property
    def free_text(self) -> int:
        return next(self.keys.index(key) for key in _FREE_TEXT if key in self.keys)


def find_header(source: Source) -> Header | None:
    for number, line in enumerate(re.split(r"\r\n|\r|\n", source.head_text, maxsplit=_LINES_SEARCHED)[:-1], 1):
        delimiter = max(_DELIMITERS, key=line.count)
        if "\0" in line:
            return None
        if delimiter not in line:
            continue
        titles = [title.strip() for title in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
        keys = [column_key(title) for title in titles]
        if any(key in keys for key in _FREE_TEXT):
            return Header(titles, keys, delimiter, number)
    return None
