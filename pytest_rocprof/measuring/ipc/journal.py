"""How measuring processes report: a file of JSON lines each, written as things happen, so that a crash loses none."""

from __future__ import annotations

import json
import os
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...model.trace import Window
from .spec import Spec

MAIN = "main.jsonl"
GUESTS = "guest-*.jsonl"


def boot_ns() -> int:
    """The clock that every process of a machine shares, and that rocprofv3 stamps kernels with."""
    return time.clock_gettime_ns(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Journal:
    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def write(self, event: str, **values: Any) -> None:
        data = (json.dumps({"event": event, **values}) + "\n").encode()
        while data:
            data = data[os.write(self._descriptor, data) :]


@dataclass
class Recorded:
    """One test in one process. The first of a region's windows are still its warm-up."""

    ended: bool = False
    #: When it was recorded, on the shared clock, which tells whose rounds are its ranks'.
    span_ns: tuple[int, int] = (0, 0)
    #: "skipped", "xfailed" or "failed", with pytest's words for it; empty for a pass.
    status: str = ""
    message: str = ""
    #: Why what was recorded cannot be used.
    problem: str = ""
    repeated: dict[str, list[Window]] = field(default_factory=dict)
    regions: dict[str, list[Window]] = field(default_factory=dict)
    #: The file of a trace that was captured in the process.
    trace: str = ""
    #: By hashed card.
    readings: dict[str, dict[str, float]] = field(default_factory=dict)
    #: By region.
    peak_memory_bytes: dict[str, int | None] = field(default_factory=dict)
    #: Whether a program that the test started ended during its rounds.
    started_programs: bool = False


@dataclass
class Log:
    """What the journal of a measuring pytest says so far."""

    path: Path
    #: The number of events, and the name of the last.
    events: int = 0
    last: str = ""
    #: The marked tests of this shard and lane; None until they are collected.
    selected: dict[str, Spec] | None = None
    #: Those of them that this process set out to measure.
    planned: list[str] = field(default_factory=list)
    #: The marked tests of all shards.
    marked: list[str] = field(default_factory=list)
    #: Modules that were skipped as a whole, with the reason.
    skipped: dict[str, str] = field(default_factory=dict)
    deselected: bool = False
    tests: dict[str, Recorded] = field(default_factory=dict)
    running: str | None = None
    waiting_for: str = ""
    #: Why nothing could be measured.
    problem: str = ""
    finished: bool = False
    out_of_time: bool = False
    modules: dict[str, str] = field(default_factory=dict)
    libraries: list[str] = field(default_factory=list)
    _offset: int = 0

    def refresh(self) -> None:
        events, self._offset = _read(self.path, self._offset)
        for event in events:
            self.events += 1
            self.last = event.pop("event")
            self._apply(self.last, event)

    def _apply(self, kind: str, values: dict[str, Any]) -> None:
        if kind == "start":
            self.running = values["test"]
            self.tests[values["test"]] = Recorded()
        elif kind == "end":
            for key in ("repeated", "regions"):
                values[key] = {name: [Window(*pair) for pair in pairs] for name, pairs in values.get(key, {}).items()}
            test = values.pop("test")
            self.tests[test] = Recorded(ended=True, **values)
            self.running = None
        else:
            if kind == "selected":
                values["selected"] = {test: Spec.from_json(spec) for test, spec in values["selected"].items()}
            vars(self).update(values)


@dataclass
class GuestLog:
    """The regions of a rank or script."""

    pid: int
    #: Each entry's time on the shared clock, and its window on the backend's.
    rounds: dict[str, list[tuple[int, Window]]] = field(default_factory=lambda: defaultdict(list))
    closed: bool = False
    trace: str = ""
    problem: str = ""

    def regions(self, start_ns: int, end_ns: int) -> dict[str, list[Window]]:
        found = {name: [w for at, w in rounds if start_ns <= at <= end_ns] for name, rounds in self.rounds.items()}
        return {name: windows for name, windows in found.items() if windows}


def read_guests(folder: Path) -> list[GuestLog]:
    guests = []
    for path in sorted(folder.glob(GUESTS)):
        guest = GuestLog(int(path.name.split("-")[1]))
        for event in _read(path, 0)[0]:
            if event["event"] == "round":
                guest.rounds[event["name"]].append((event["at"], Window(*event["window"])))
            else:
                guest.closed, guest.trace, guest.problem = True, event["trace"], event["problem"]
        guests.append(guest)
    return guests


def _read(path: Path, offset: int) -> tuple[list[dict[str, Any]], int]:
    """The whole lines after `offset`, and where they end."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            data = file.read()
    except FileNotFoundError:
        return [], offset
    whole = data[: data.rfind(b"\n") + 1]
    return [json.loads(line) for line in whole.splitlines()], offset + len(whole)
