"""What a measuring process is told to do. It travels as a JSON file, since ids outgrow a command line."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

from ...backends.protocol import Request
from . import JOB_VARIABLE

DEFAULT_MAX_TIME_NS = 500_000_000


@dataclass(frozen=True)
class Job:
    backend: str = ""
    #: Holds this job, the journals and the profiler's files; removed afterwards.
    folder: str = ""
    counters: list[str] = field(default_factory=list)
    api_calls: bool = False
    ranges: bool = False
    cold_cache: bool = False
    max_time_ns: int = DEFAULT_MAX_TIME_NS
    #: pytest's own arguments.
    arguments: list[str] = field(default_factory=list)
    #: Those of the arguments that name tests.
    paths: list[str] = field(default_factory=list)
    #: As the session had them.
    import_path: list[str] = field(default_factory=list)
    root: str = ""
    cache: str = ""
    #: Ids of tests, or of test functions with all their parameters. None is every marked test.
    tests: list[str] | None = None
    #: Tests to leave out: an earlier process of this pass dealt with them.
    done: list[str] = field(default_factory=list)
    #: Which part, from 1, of how many: of the suite over machines, and of this shard over GPUs.
    shard: list[int] = field(default_factory=lambda: [1, 1])
    lane: list[int] = field(default_factory=lambda: [1, 1])
    #: No test is started after this many seconds.
    seconds_left: float | None = None
    #: Whether to report the modules and libraries that were loaded.
    list_code: bool = False

    @property
    def request(self) -> Request:
        return Request(Path(self.folder, "profiler"), tuple(self.counters), self.api_calls, self.ranges)

    def wants(self, test_id: str) -> bool:
        return self.tests is None or test_id in self._tests or test_id.partition("[")[0] in self._tests

    @cached_property
    def _tests(self) -> set[str]:
        return set(self.tests or ())

    def write(self) -> Path:
        path = Path(self.folder, "job.json")
        path.write_text(json.dumps(asdict(self)))
        return path

    @classmethod
    def of_this_process(cls) -> Job:
        return cls(**json.loads(Path(os.environ[JOB_VARIABLE]).read_text()))
