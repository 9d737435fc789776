"""Finds the header of a profiler's CSV file, however an editor or a spreadsheet saved it."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass

from .source import Source

#: Every CSV file that we read has one of these columns, and it is the only one whose text is free.
_FREE_TEXT = ("kernel_name", "kernelname", "function", "direction", "operation", "product_name", "name")
_DELIMITERS = ",;\t|"
_LINES_SEARCHED = 30
_FEWEST_COLUMNS = 3


@dataclass(frozen=True)
class Header:
    #: As the file spells them.
    titles: list[str]
    #: In lower case, with `_` between words.
    keys: list[str]
    delimiter: str
    #: From 1.
    line: int

    def has(self, *keys: str) -> bool:
        return all(key in self.keys for key in keys)

    @property
    def free_text(self) -> int:
        return next(self.keys.index(key) for key in _FREE_TEXT if key in self.keys)

    def locate(self, fields: Mapping[str, str]) -> dict[str, int]:
        """The column of each field that the file has. `fields` gives the keys it may stand under, between spaces."""
        found = {name: [key for key in keys.split() if key in self.keys] for name, keys in fields.items()}
        return {name: self.keys.index(keys[0]) for name, keys in found.items() if keys}


def find_header(source: Source) -> Header | None:
    if "\0" in source.head_text[:512]:
        return None
    for number, line in enumerate(re.split(r"\r\n|\r|\n", source.head_text, maxsplit=_LINES_SEARCHED)[:-1], 1):
        delimiter = max(_DELIMITERS, key=line.count)
        if line.count(delimiter) + 1 < _FEWEST_COLUMNS or "\0" in line:
            continue
        titles = [title.strip() for title in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
        keys = [re.sub(r"[\s-]+", "_", title.lower()) for title in titles]
        if any(key in keys for key in _FREE_TEXT):
            return Header(titles, keys, delimiter, number)
    return None
