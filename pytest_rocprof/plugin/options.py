"""The names that the plugin declares: its marker, its command-line options and their ini keys."""

from __future__ import annotations

from typing import Any

import pytest

MARKER = "gpu_profile"
CODE_MARKER = "gpu_code"
#: The name under which a measuring process registers its own plugin.
CHILD = "rocprof-child"

# The name after `--rocprof-`, its value's name (None for a flag), whether it is also an ini key, and its help.
_OPTIONS = (
    ("baseline", "PATH", True, "gate against a .json file, or a folder with one per device (default gpu-baselines/)"),
    ("update", None, False, "record the selected tests into the baseline"),
    ("update-mode", "MODE", False, "rewrite what `changed` (default), `add` processes, or `replace` all"),
    ("update-only", "ID", False, "with --rocprof-update, change only the entry with this exact id (repeatable)"),
    ("prune", None, False, "with --rocprof-update, remove tests that no longer exist"),
    ("against", "REF", False, "gate against a git ref that is measured now, in place of a baseline"),
    ("against-build", "COMMAND", True, "a shell command that builds the ref, run at the top of its tree"),
    ("against-env", "NAME=VALUE", True, "a variable for the ref; {ref} stands for its tree (repeatable)"),
    ("against-python", "PATH", True, "an interpreter in which the ref is installed"),
    ("save", "FILE", False, "write the measured run, with enough processes of every test for a baseline"),
    ("save-partial", "FILE", False, "write the measured run, with only the processes that the gate needed"),
    ("report", "FILE", False, "write a report: .html, .md, .json, .pdf, .xml, .txt or .prom (repeatable)"),
    ("trace", "DIR", False, "keep a timeline of each measured test"),
    ("trace-api", None, False, "with --rocprof-trace, also record runtime API calls, in a process of its own"),
    ("threshold", "PERCENT", True, "the smallest slowdown that fails (default 3%)"),
    ("floor", "TIME", True, "a slowdown of less than this never fails, as in 1us"),
    ("strict", None, True, "also fail inconclusive, new, missing and skipped tests"),
    ("allow-other-device", None, True, "gate against a baseline from another kind of device"),
    ("warn-only", None, True, "report verdicts, but fail no test"),
    ("only", None, True, "deselect tests that are not marked"),
    ("backend", "NAME", True, "auto (default), rocprofv3, torch, cupti, opencl or host"),
    ("executable", "PATH", True, "the rocprofv3 to use"),
    ("gate", "host,memory", True, "also gate host time, peak memory or both against the baseline"),
    ("processes", "N", True, "a fixed number of fresh processes (default: as many as each test needs)"),
    ("max-processes", "N", True, "the most processes that a test gets while its verdict is in doubt (default 30)"),
    ("max-time", "TIME", True, "repeat each test for this long in each process (default: until it is steady)"),
    ("timeout", "TIME", True, "the time limit of a test in a measuring process (default 10min)"),
    ("time-budget", "TIME", True, "the time limit of all measuring (default none)"),
    ("counters", "NAMES|FILE", True, "hardware counters or presets for every test, or a pmc: file"),
    ("cold-cache", None, True, "empty the device's caches before each round"),
    ("devices", "0,1,...", True, "measure on these GPUs in parallel"),
    ("shard", "I/N", False, "run the I-th of N parts of the suite, counting from 1"),
    ("launcher", "COMMAND", True, 'start each measuring process through this, as in "srun --gpus=1"'),
)
_REPEATABLE = ("against-env", "report", "update-only")
_INI_KEYS = {name for name, _, ini, _ in _OPTIONS if ini}

#: The options that take a value.
WITH_VALUE = tuple(f"--rocprof-{name}" for name, value, _, _ in _OPTIONS if value)


def declare(parser: pytest.Parser) -> None:
    group = parser.getgroup("rocprof", "GPU kernel performance (pytest-rocprof)")
    group.addoption("--rocprof", action="store_true", default=None, help="measure marked tests and print their kernels")
    for name, value, ini, text in _OPTIONS:
        details: dict[str, Any] = {"action": "append" if name in _REPEATABLE else "store", "metavar": value}
        if name == "baseline":
            details |= {"nargs": "?", "const": ""}
        details = details if value else {"action": "store_true"}
        group.addoption(f"--rocprof-{name}", default=None, help=text.replace("%", "%%"), **details)
        if ini:
            kind: Any = "linelist" if name in _REPEATABLE else "string" if value else "bool"
            parser.addini(_key(name), f"default for --rocprof-{name}", type=kind)


def given(config: pytest.Config) -> set[str]:
    """The options on the command line or in addopts; "" is --rocprof itself. No ini key switches the plugin on."""
    return {name for name in ("", *(row[0] for row in _OPTIONS)) if config.getoption(_key(name)) is not None}


def value_of(config: pytest.Config, name: str) -> Any:
    """From the option, else from its ini key."""
    value = config.getoption(_key(name))
    return config.getini(_key(name)) if value in (None, "") and name in _INI_KEYS else value


def _key(name: str) -> str:
    return f"rocprof_{name}".replace("-", "_").rstrip("_")
