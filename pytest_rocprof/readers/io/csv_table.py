"""Reads chosen columns of a CSV file with pyarrow, a block of lines at a time.

A block that pyarrow rejects or would misread is rewritten as plain CSV by `csv_repair`, and parsed again.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .csv_header import Header
from .csv_repair import USE_THE_ORIGINAL, Repair
from .source import Source
from .table import TEXT_FIELDS, Labels, Table, TableBuilder, is_float

#: More threads would only wait for the one that reads the file.
_THREADS = min(os.cpu_count() or 1, 4)
_SPREADSHEET_DIGITS = 15


def read_csv(source: Source, header: Header, columns: Mapping[str, int]) -> Table:
    """`columns` gives each field's position in a row."""
    for position in columns.values():
        if header.keys.count(header.keys[position]) > 1:
            raise source.error(f"it has two columns named {header.titles[position]}. Remove one of them.")
    builder, repair = TableBuilder(columns), Repair(source, header, columns)
    for block, table in _parsed_blocks(source, header, columns):
        if table is None or repair.unfinished:
            table = _parse(repair.rewrite(block), list(columns), ",", list(columns))
        else:
            repair.line += table.rows
        builder.add_table(table)
    repair.finish()
    table = builder.table()
    _refuse_spreadsheet_edits(source, table)
    return table


def _parsed_blocks(
    source: Source, header: Header, columns: Mapping[str, int]
) -> Iterator[tuple[memoryview, Table | None]]:
    """Each block below the header with its rows, or with None if it needs repair."""
    import pyarrow.csv

    fields = {position: name for name, position in columns.items()}
    titles = [fields.get(position, str(position)) for position in range(len(header.keys))]
    # A spreadsheet that changes the delimiter may change the decimal mark too, which only the repair looks at.
    plain_numbers = header.delimiter == "," or not any(map(is_float, columns))

    def parse(block: memoryview) -> Table | None:
        if not plain_numbers or block[-1] not in b"\r\n":
            return None
        try:
            table = _parse(block, titles, header.delimiter, list(columns))
        except pyarrow.ArrowInvalid:
            return None
        texts = [text for labels in table.labels.values() for text in labels.texts]
        return None if any('"' in text or "\n" in text or text != text.strip() for text in texts) else table

    with ThreadPoolExecutor(_THREADS) as pool:
        waiting: deque[tuple[memoryview, Future[Table | None]]] = deque()
        for block in source.blocks(skip_lines=header.line, buffers=_THREADS + 1):
            waiting.append((block, pool.submit(parse, block)))
            if len(waiting) > _THREADS:
                oldest, parsed = waiting.popleft()
                yield oldest, parsed.result()
        yield from ((block, parsed.result()) for block, parsed in waiting)
    pyarrow.default_memory_pool().release_unused()


def _parse(block: bytes | memoryview, titles: Sequence[str], delimiter: str, fields: Sequence[str]) -> Table:
    import pyarrow as pa
    from pyarrow import csv

    if not block:
        return Table()
    text = pa.dictionary(pa.int32(), pa.string())
    types = {name: text if name in TEXT_FIELDS else pa.float64() if is_float(name) else pa.int64() for name in fields}
    parsed = csv.read_csv(
        pa.BufferReader(block),
        csv.ReadOptions(column_names=titles, use_threads=False, block_size=len(block) + 1),
        # Empty lines go to the repair, so that a block without any has as many lines as rows.
        csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=types, include_columns=fields, null_values=[]),
    )
    table = Table(parsed.num_rows)
    for name, column in zip(fields, parsed.combine_chunks().columns, strict=True):
        [values] = column.chunks
        if name in TEXT_FIELDS:
            table.labels[name] = Labels(values.dictionary.to_pylist(), _to_numpy(values.indices, np.int32))
        else:
            table.numbers[name] = _to_numpy(values, np.float64 if is_float(name) else np.int64)
    return table


def _to_numpy(array: Any, dtype: type[np.generic]) -> NDArray[Any]:
    """pyarrow's own `to_numpy` imports pandas where that is installed, which takes longer than most files do."""
    return np.frombuffer(array.buffers()[1], dtype)[array.offset : array.offset + len(array)]


def _refuse_spreadsheet_edits(source: Source, table: Table) -> None:
    """Two edits leave a valid file with wrong times: rounding to 15 digits, and adding up the columns."""
    columns = [table.numbers[name] for name in ("start", "end") if name in table.numbers]
    if not columns or table.rows < 2:
        return
    sums = [column[:-1].sum(dtype=float) for column in columns]
    if table.rows > 2 and columns[0][0] > 10**9 and np.allclose(sums, [c[-1] for c in columns], rtol=1e-14, atol=0):
        raise source.error("the timestamps in its last row are the sums of all the others. Remove that row of totals.")
    step = 10 ** max(len(str(max(int(column.max()) for column in columns))) - _SPREADSHEET_DIGITS, 0)
    if step == 1 or any((column[:1000] % step).any() for column in columns):
        return
    # A few timestamps can all end in zeros by chance, so refuse only at odds of a billion to one.
    if step ** min(len(np.unique(columns[0][:1000])), 9) >= 10**9:
        raise source.error(f"its timestamps were rounded to 15 digits, as a spreadsheet does. {USE_THE_ORIGINAL}")
