"""Numbers in CSV cells. A spelling that is exact is read; one that lost digits, or could mean two things, is not."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from ...model.trace import Floats, Ints
from .source import Source
from .table import Table

_ORIGINAL = "Use the file as the profiler wrote it."
_SCIENTIFIC = re.compile(r"(\d)(?:[.,](\d+))?e\+?(\d{1,2})", re.IGNORECASE)
_WHOLE = re.compile(r"(-?\d{1,20})(?:[.,](?:0{1,2}|0{4,}))?")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_SPREADSHEET_DIGITS = 15


class CellError(ValueError):
    def __init__(self, position: int, problem: str) -> None:
        super().__init__(problem)
        self.position = position


def parse_integers(cells: Sequence[str]) -> Ints:
    try:
        return np.array(list(map(int, cells)), np.int64)
    except (ValueError, OverflowError):
        return np.array([_integer(position, cell.strip()) for position, cell in enumerate(cells)], np.int64)


def _integer(position: int, cell: str) -> int:
    if match := _SCIENTIFIC.fullmatch(cell):
        digits = match[1] + (match[2] or "")
        if len(digits) <= int(match[3]):
            raise CellError(position, f"which a spreadsheet has rounded. {_ORIGINAL}")
        cell = f"{digits[: int(match[3]) + 1]}.{digits[int(match[3]) + 1 :].rstrip('0') or 0}"
    if not (match := _WHOLE.fullmatch(cell)) or not -(2**63) <= int(match[1]) < 2**64:
        raise CellError(position, f"which is not a plain whole number. {_ORIGINAL}")
    # Profilers print an unsigned -1 for what they do not know.
    return (int(match[1]) + 2**63) % 2**64 - 2**63


def parse_floats(cells: Sequence[str], *, decimal_comma: bool) -> Floats:
    """An empty cell is NaN. `decimal_comma` says that the file may come from a spreadsheet that writes `0,5`."""
    if decimal_comma:
        marked = [position for position, cell in enumerate(cells) if "," in cell or "." in cell]
        if marked and all(_GROUPED.fullmatch(cells[position].strip()) for position in marked):
            raise CellError(marked[0], f"where the mark could stand for thousands or for decimals. {_ORIGINAL}")
        if not any("." in cell for cell in cells):
            cells = [cell.replace(",", ".") for cell in cells]
    values = np.empty(len(cells))
    for position, cell in enumerate(cells):
        try:
            values[position] = float(cell.strip() or "nan")
        except ValueError:
            raise CellError(position, f"which is not a plain number. {_ORIGINAL}") from None
    return values


def refuse_rounded(source: Source, table: Table) -> None:
    """A spreadsheet keeps 15 digits and fills the rest with zeros, even where it shows a number in full."""
    columns = [table.numbers[name] for name in ("start", "end") if name in table.numbers]
    if not columns or not table.rows:
        return
    step = 10 ** max(len(str(max(int(column.max()) for column in columns))) - _SPREADSHEET_DIGITS, 0)
    if step == 1 or any((column[:1000] % step).any() for column in columns):
        return
    # Where there are so few that they could end in zeros by chance, they pass.
    if step ** min(len(np.unique(columns[0][:1000])), 9) >= 10**9:
        raise source.error(f"its timestamps were rounded to 15 digits, as a spreadsheet does. {_ORIGINAL}")
