"""Writes millions of similar JSON objects from columns. pyarrow formats and joins them, with no Python for each row."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from io import BufferedIOBase
from typing import Any, NamedTuple

import numpy as np

from ...model.trace import Ints

_CHUNK_ROWS = 8192


class Choice(NamedTuple):
    """For each row, one of a few texts."""

    texts: Sequence[str]
    codes: Ints


class Microseconds(NamedTuple):
    """Times from 0 up, written in microseconds with three decimals."""

    ns: Ints


#: A piece of each row's text. A string is the same in every row, and an array gives each row a whole number.
Part = str | Ints | Choice | Microseconds


def write_rows(stream: BufferedIOBase, parts: Sequence[Part], rows: int) -> None:
    from pyarrow import compute, large_string

    columns = [column for part in _merged(parts) for column in _columns(part)]
    nothing = _texts([""])[0]

    def format_chunk(first: int) -> memoryview:
        pieces = []
        for texts, numbers in columns:
            chunk = None if numbers is None else _integers(numbers[first : first + _CHUNK_ROWS])
            pieces.append(
                texts[0] if chunk is None else chunk.cast(large_string()) if texts is None else texts.take(chunk)
            )
        joined = compute.binary_join_element_wise(*pieces, nothing)
        _, offsets, data = joined.buffers()
        return memoryview(data)[: np.frombuffer(offsets, np.int64)[len(joined)]]

    # The next chunk is formatted while this one is written.
    with ThreadPoolExecutor(1) as pool:
        text = pool.submit(format_chunk, 0) if rows else None
        for following in range(_CHUNK_ROWS, rows + _CHUNK_ROWS, _CHUNK_ROWS):
            assert text is not None
            ready, text = text, pool.submit(format_chunk, following) if following < rows else None
            stream.write(ready.result())


def _merged(parts: Sequence[Part]) -> list[Part]:
    """Turn each column that holds only one number into text, and join neighbouring texts."""
    merged: list[Part] = []
    for part in parts:
        if isinstance(part, np.ndarray) and len(part) and (part == part[0]).all():
            part = str(part[0])
        if isinstance(part, str) and merged and isinstance(merged[-1], str):
            merged[-1] += part
        else:
            merged.append(part)
    return merged


def _columns(part: Part) -> list[tuple[Any, Ints | None]]:
    """Pairs of texts and numbers: a constant has no numbers, digits have no texts, and otherwise they index them."""
    if isinstance(part, str):
        return [(_texts([part]), None)]
    if isinstance(part, Choice):
        return [(_texts(part.texts), part.codes)]
    if isinstance(part, Microseconds):
        whole, fraction = np.divmod(np.maximum(part.ns, 0), 1000)
        return [(None, whole), (_fractions(), fraction)]
    return [(None, part)]


@cache
def _fractions() -> Any:
    return _texts([f".{n:03}" for n in range(1000)])


# Both are built from buffers because `pyarrow.array` imports pandas where that is installed.
def _texts(texts: Sequence[str]) -> Any:
    """The texts must be ASCII, as JSON from `json.dumps` is."""
    import pyarrow as pa

    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer("".join(texts).encode("ascii"))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def _integers(numbers: Ints) -> Any:
    import pyarrow as pa

    return pa.Array.from_buffers(
        pa.int64(), len(numbers), [None, pa.py_buffer(np.ascontiguousarray(numbers, np.int64))]
    )
