"""The native libraries that a process has already loaded."""

from __future__ import annotations

import ctypes
import io
import os
import re
from functools import partial

#: Reads the real file even while a test has replaced `open` or the whole file system.
_open_maps = partial(io.FileIO, "/proc/self/maps")


def loaded_libraries(stem: str) -> list[ctypes.CDLL]:
    """Each loaded copy of `stem`.so, opened by its exact path: loading by name could bring in a second copy."""
    with _open_maps() as file:
        maps = file.read().decode(errors="surrogateescape")
    # A wheel may add a hash to the name, as in libcupti-ae79a72e.so.12.
    name = re.compile(rf"{re.escape(stem)}(-[0-9a-f]+)?\.so[.\d]*(-\w+)?")
    paths = {line[line.index("/") :] for line in maps.splitlines() if f"/{stem}" in line}
    found = sorted(path for path in paths if name.fullmatch(os.path.basename(path)))
    return [ctypes.CDLL(path, mode=os.RTLD_NOLOAD | os.RTLD_LAZY) for path in found]
