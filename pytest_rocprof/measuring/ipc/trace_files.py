"""Hands a trace from a measuring process to the gate, as MessagePack."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ...model.trace import Trace


def save_trace(trace: Trace, path: Path) -> None:
    path.write_bytes(msgspec.msgpack.encode(trace, enc_hook=_from_numpy))


def load_trace(path: Path) -> Trace:
    return msgspec.msgpack.decode(path.read_bytes(), type=Trace, strict=False, dec_hook=_to_array)


def _from_numpy(value: Any) -> object:
    return (value.dtype.str, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value.item()


def _to_array(_: type, value: Any) -> object:
    dtype, shape, data = value
    return np.frombuffer(data, dtype).reshape(shape)
