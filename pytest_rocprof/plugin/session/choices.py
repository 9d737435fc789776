"""The options and ini keys of a session, checked and parsed."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pytest

from ...analysis.comparison.values import Settings
from ...backends import AUTO, choose_backend
from ...errors import UsageError
from ...measuring.against.ref import Ref, parse_ref
from ...measuring.launch.counter_passes import Groups, parse_counters
from ...measuring.launch.runner import DEFAULT_TIMEOUT_S
from ...model.criteria import parse_gate
from ...model.units import parse_choice, parse_count, parse_duration_ns, parse_percent, parse_time_limit_ns
from ...reports.files import check_report_path
from ...store import DEFAULT_FOLDER, Baselines, check_run_path, find_runs
from ...store.updating import MODES
from ..invocation import selects_by_name
from ..options import CODE_MARKER, given, value_of

_Value = TypeVar("_Value")

_NEEDS = {
    "update-mode": "update",
    "update-only": "update",
    "prune": "update",
    "trace-api": "trace",
    "against-build": "against",
    "against-env": "against",
    "against-python": "against",
}
_CLASHES = (("against", "update"), ("prune", "shard"), ("launcher", "devices"), ("save", "save-partial"))


@dataclass(frozen=True)
class Choices:
    settings: Settings
    warn_only: bool
    baselines: Baselines
    #: Whether to judge against the baseline. An update or a ref overrides --rocprof-baseline, which may be in addopts.
    gate: bool
    update_mode: str | None
    #: The exact ids to which an update is limited; empty for all.
    update_only: tuple[str, ...]
    prune: bool
    against: Ref | None
    save: Path | None
    #: Save only the processes that the gate needed.
    save_partial: bool
    reports: tuple[Path, ...]
    timelines: Path | None
    api_calls: bool
    backend: str
    executable: str
    max_time_ns: int | None
    timeout_s: float
    time_budget_ns: int | None
    counters: Groups
    cold_cache: bool
    devices: tuple[str, ...]
    shard: tuple[int, int] | None
    launcher: tuple[str, ...]


def read_choices(config: pytest.Config) -> Choices:
    names = given(config)
    _check_combination(names)
    read = _Reader(config)
    shard = read.parsed("shard", parse_shard, None)
    # A limit on the command line overrides a fixed count in the ini file.
    fixed = "processes" in names or "max-processes" not in names
    choices = Choices(
        settings=Settings(
            threshold=read.parsed("threshold", parse_percent, Settings.threshold),
            floor_ns=read.parsed("floor", parse_duration_ns, None),
            strict=bool(read("strict")),
            one_shard=shard is not None,
            allow_other_device=bool(read("allow-other-device")),
            gate=read.parsed("gate", parse_gate, ()),
            processes=read.parsed("processes", parse_count, None) if fixed else None,
            max_processes=read.parsed("max-processes", parse_max_processes, Settings.max_processes),
        ),
        warn_only=bool(read("warn-only")),
        baselines=Baselines(read.path("baseline") or config.rootpath / DEFAULT_FOLDER),
        gate="baseline" in names and names.isdisjoint({"update", "against"}),
        update_mode=read.parsed("update-mode", _mode, MODES[0]) if "update" in names else None,
        update_only=tuple(read("update-only") or ()),
        prune="prune" in names,
        against=_ref(read) if "against" in names else None,
        save=read.path("save") or read.path("save-partial"),
        save_partial="save-partial" in names,
        reports=tuple(config.invocation_params.dir / path for path in read("report") or ()),
        timelines=read.path("trace"),
        api_calls="trace-api" in names,
        backend=read("backend") or AUTO,
        executable=read.program("executable"),
        max_time_ns=read.parsed("max-time", parse_time_limit_ns, None),
        timeout_s=read.parsed("timeout", parse_time_limit_ns, DEFAULT_TIMEOUT_S * 1e9) / 1e9,
        time_budget_ns=read.parsed("time-budget", parse_time_limit_ns, None),
        counters=parse_counters(read("counters"), read.folder("counters")),
        cold_cache=bool(read("cold-cache")),
        devices=tuple(dict.fromkeys(read("devices").replace(",", " ").split())),
        shard=shard,
        launcher=read.parsed("launcher", _words, ()),
    )
    filtered = selects_by_name(config) and selects_by_name(config, CODE_MARKER)
    if choices.prune and not choices.update_only and filtered:
        raise UsageError("--rocprof-prune needs the whole suite, to know which tests are gone. Select no tests.")
    if config.getoption("rocprof_baseline") == "":
        _refuse_baselines_as_tests(config)
    _check(choices)
    return choices


def parse_max_processes(text: str, what: str) -> int:
    """One process cannot confirm a regression, so with that limit the gate could never fail."""
    return parse_count(text, what, least=2)


def parse_shard(text: str, what: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"{what} must be I/N, with I from 1 to N, not {text!r}. The first of four is 1/4.")
    return int(match[1]), int(match[2])


class _Reader:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def __call__(self, name: str) -> Any:
        try:
            return value_of(self._config, name)
        except (TypeError, ValueError, pytest.UsageError) as error:
            raise UsageError(f"{self._source(name)} has a value of the wrong kind: {error}") from None

    def parsed(self, name: str, parse: Callable[[Any, str], _Value], default: _Value) -> _Value:
        value = self(name)
        return default if value in (None, "") else parse(value, self._source(name))

    def path(self, name: str) -> Path | None:
        return self.folder(name) / Path(self(name)).expanduser() if self(name) else None

    def program(self, name: str) -> str:
        """A name is looked up on PATH. A path is made absolute, as processes start in other folders."""
        return str(self.path(name)) if "/" in self(name) else self(name)

    def folder(self, name: str) -> Path:
        """What a relative path starts from."""
        config = self._config
        in_ini = config.inipath is not None and not self._source(name).startswith("--")
        return config.inipath.parent if config.inipath and in_ini else config.invocation_params.dir

    def _source(self, name: str) -> str:
        key = "rocprof_" + name.replace("-", "_")
        return f"--rocprof-{name}" if self._config.getoption(key) else key


def _check_combination(names: set[str]) -> None:
    for name, needed in _NEEDS.items():
        if name in names and needed not in names:
            raise UsageError(f"--rocprof-{name} does nothing without --rocprof-{needed}. Add that, or leave it out.")
    for first, second in _CLASHES:
        if first in names and second in names:
            raise UsageError(f"--rocprof-{first} and --rocprof-{second} do not go together. Leave one out.")


def _refuse_baselines_as_tests(config: pytest.Config) -> None:
    for argument in config.args:
        folder = config.invocation_params.dir / argument
        if os.path.isdir(folder) and not any(folder.rglob("*.py")) and find_runs(folder):
            raise UsageError(f"{argument} was taken for a test path. Write --rocprof-baseline={argument}")


def _check(choices: Choices) -> None:
    if choices.backend != AUTO:
        choose_backend(choices.backend, {}, check=False)
    elif choices.launcher:
        raise UsageError(
            "with --rocprof-launcher the GPU is on another machine: name the backend with --rocprof-backend."
        )
    for path in choices.reports:
        check_report_path(path)
    if choices.save:
        check_run_path(choices.save)
    if choices.gate or choices.update_mode:
        choices.baselines.keep_clear_of(filter(None, (choices.save, *choices.reports)))
    if choices.timelines and choices.timelines.is_file():
        raise UsageError(f"--rocprof-trace needs a folder, and {choices.timelines} is a file. Name another.")
    if choices.save in choices.reports:
        raise UsageError(f"{choices.save} cannot be both the saved run and a report. Give each its own name.")


def _ref(read: _Reader) -> Ref:
    python = read.program("against-python")
    return parse_ref(read("against"), read("against-build"), read("against-env"), python, "--rocprof-against")


def _mode(text: str, what: str) -> str:
    return parse_choice(text, MODES, what)


def _words(text: str, what: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise UsageError(f"{what} is not a command: {str(error).lower()}. Check its quotes.") from None
