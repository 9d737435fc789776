"""Turns the bytes of a user's file into text. Traces, stored runs and counter lists all go through here."""

from __future__ import annotations

from json import detect_encoding

#: The name of the codec for a file that starts with the given bytes: UTF-8, UTF-16 or UTF-32, with or without a BOM.
encoding_of = detect_encoding


def to_text(data: bytes | bytearray, errors: str = "replace") -> str:
    """Decode a file, or its start. A byte that is not valid becomes U+FFFD, unless `errors` is `strict`."""
    return data.decode(encoding_of(data), errors)
