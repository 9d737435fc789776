"""Finds out which files a program ran, in all its processes, for the check that a git ref ran its own code."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..inside.startup import CODE_VARIABLE

#: The lines in which glibc's loader names a shared library or a program that it starts.
_LOADED = re.compile(r"^ *\d+:\t(calling init|initialize program): (.+)$", re.MULTILINE)


class ProgramCode(NamedTuple):
    #: The file of each Python module, by name.
    modules: dict[str, str]
    libraries: list[str]
    executables: list[str]
    #: The files that the command line names, such as a script.
    arguments: list[str]


def listing_variables(folder: str) -> dict[str, str]:
    """With these, the loader and Python write what they load to files in `folder`."""
    return {CODE_VARIABLE: folder, "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": os.path.join(folder, "loader")}


def read_listing(folder: str, command: Sequence[str], cwd: Path, environment: Mapping[str, str]) -> ProgramCode:
    # Processes can have different modules of one name, so later ones get a suffix that keeps the package's name.
    modules: dict[str, str] = {}
    for path in sorted(Path(folder).glob("modules.*")):
        for name, file in json.loads(path.read_text() or "{}").items():
            modules[name if modules.get(name, file) == file else name + path.suffix] = file
    lines = {line for path in Path(folder).glob("loader.*") for line in _LOADED.findall(os.fsdecode(path.read_bytes()))}
    started = {command[0], *(name for kind, name in lines if kind == "initialize program")}

    def files(names: Sequence[str | None]) -> list[str]:
        return sorted({os.path.realpath(cwd / name) for name in names if name and os.path.isfile(cwd / name)})

    return ProgramCode(
        modules,
        libraries=files([name for kind, name in lines if kind == "calling init"]),
        executables=files([find_program(name, cwd, environment) for name in started]),
        arguments=files([word.rpartition("=")[2] for word in command[1:]]),
    )


def find_program(name: str, cwd: Path, environment: Mapping[str, str]) -> str | None:
    return shutil.which(str(cwd / name) if "/" in name else name, path=environment.get("PATH"))
