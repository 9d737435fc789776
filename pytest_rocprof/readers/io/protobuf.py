"""Protocol Buffers' wire format: enough to walk a message without its schema."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

_VARINT, _FIXED_64, _BYTES, _FIXED_32 = 0, 1, 2, 5


class TruncatedError(ValueError):
    """A field runs past the end of its message."""


def fields(data: bytes | bytearray) -> Iterator[tuple[int, Any]]:
    """Each field's number and value: an int, a float for the fixed sizes, or bytes."""
    position, end = 0, len(data)
    while position < end:
        tag, position = _varint(data, position)
        kind = tag & 7
        if kind == _VARINT:
            value, position = _varint(data, position)
            yield tag >> 3, value
            continue
        if kind == _BYTES:
            size, position = _varint(data, position)
        elif kind in (_FIXED_64, _FIXED_32):
            size = 8 if kind == _FIXED_64 else 4
        else:
            raise ValueError(f"wire type {kind}")
        if position + size > end:
            raise TruncatedError("a field runs past the end of its message")
        content = data[position : position + size]
        position += size
        yield tag >> 3, content if kind == _BYTES else struct.unpack("<d" if size == 8 else "<f", content)[0]


def _varint(data: bytes | bytearray, position: int) -> tuple[int, int]:
    try:
        value = data[position]
        if value < 0x80:
            return value, position + 1
        value &= 0x7F
        for shift in range(7, 70, 7):
            position += 1
            value |= (data[position] & 0x7F) << shift
            if data[position] < 0x80:
                return value, position + 1
    except IndexError:
        raise TruncatedError("a number runs past the end of its message") from None
    raise ValueError("a number of more than 64 bits")
