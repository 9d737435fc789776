"""A measuring process: pytest with the session's arguments, running only the marked tests, each many times."""

from __future__ import annotations

import functools
import inspect
import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pytest

from ... import regions
from ...backends import choose_backend
from ...backends.protocol import Capture
from ...devices import lock_gpus, visible_gpus
from ...errors import RocprofError
from ...measuring.inside import loaded_code
from ...measuring.inside.recorder import Recorder
from ...measuring.inside.telemetry import Watched, watch
from ...measuring.ipc import JOB_VARIABLE
from ...measuring.ipc.job import Job
from ...measuring.ipc.journal import MAIN, Journal
from ...measuring.ipc.spec import Spec
from ...model.run import HOST
from ..fixture import GpuProfile, repeat, repeat_async
from ..ids import lanes_of, shard_of, stable_id
from ..ledger import status_of
from ..marker import spec_of
from ..options import CHILD, MARKER
from . import neighbours

#: For `python -c`. The import path comes first, since `-c` and `-m` would put the working folder on it.
BOOTSTRAP = (
    "import json, os, sys; "
    f"path = json.load(file := open(os.environ['{JOB_VARIABLE}']))['import_path']; file.close(); "
    "sys.path[:] = path + [entry for entry in sys.path if entry and entry not in path]; "
    f"from {__name__} import main; main()"
)

_COLLISION = "several tests have this id once memory addresses are taken out. Give their parameters ids of their own."
_MOVED_ROOT = (
    "pytest took the value of an option for a test path, which moved its rootdir from {ours} to {theirs}, and so "
    "changed every test's id. Join each option and its value with '=', as in --rocprof-baseline=FILE."
)


def main() -> None:
    job = Job.of_this_process()
    journal = Journal(Path(job.folder, MAIN))
    deadline = None if job.seconds_left is None else time.monotonic() + job.seconds_left
    journal.write("hello")
    try:
        gpus = [] if job.backend == HOST else visible_gpus(os.environ)
        with lock_gpus(gpus, lambda gpu: journal.write("waiting", waiting_for=str(gpu.device))):
            journal.write("locked")
            watched = watch(gpus)
            capture = choose_backend(job.backend, os.environ, check=False).capture(job.request)
            pytest.main(_arguments(job), plugins=[Child(job, journal, capture, watched, deadline)])
    except RocprofError as error:
        journal.write("problem", problem=str(error))
    code = {"modules": loaded_code.modules(), "libraries": loaded_code.libraries()} if job.list_code else {}
    journal.write("finished", finished=True, **code)


def _arguments(job: Job) -> list[str]:
    """With a copy of the cache: --lf must select the same tests, and our outcomes must not reach the session's."""
    if not job.cache:
        return job.arguments
    copy = Path(job.folder, "cache")
    if Path(job.cache, "v").is_dir():
        shutil.copytree(Path(job.cache, "v"), copy / "v")
    end = job.arguments.index("--") if "--" in job.arguments else len(job.arguments)
    return [*job.arguments[:end], f"--override-ini=cache_dir={copy}", *job.arguments[end:]]


class Child:
    __name__ = CHILD

    def __init__(
        self, job: Job, journal: Journal, capture: Capture, gpus: Sequence[Watched], deadline: float | None
    ) -> None:
        self._job, self._journal, self._capture, self._gpus, self._deadline = job, journal, capture, gpus, deadline
        self._specs: dict[str, Spec] = {}
        self._skipped: dict[str, str] = {}
        self._broken = ""
        self._deselected = False
        #: The running test's, until its call ends.
        self._spec: Spec | None = None
        self._recorder: Recorder | None = None
        self._result: dict[str, Any] = {}
        # A fixture may enter a library's regions, but only for whichever test happens to need it first.
        regions.timers[os.getpid()] = nullcontext

    def recorder(self) -> Recorder | None:
        """Made on first use, so that fixtures which measure nothing are not captured."""
        if self._spec and not self._recorder:
            self._recorder = Recorder(self._capture, self._job, self._spec, self._gpus)
        return self._recorder

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, None, None]:
        neighbours.reset_options(early_config.known_args_namespace, Path(self._job.folder))
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        if self._job.root and config.rootpath.resolve() != Path(self._job.root).resolve():
            raise RocprofError(_MOVED_ROOT.format(ours=config.rootpath, theirs=self._job.root))
        neighbours.reset_options(config.option, Path(self._job.folder))
        return (yield)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._skipped[report.nodeid] = f"{status_of(report)}: {_reason(report)}"
        if report.failed and not self._broken:
            self._broken = f"pytest could not collect {report.nodeid}:\n{report.longreprtext[-1500:]}"

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._deselected |= any(item.get_closest_marker(MARKER) for item in items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        marked = [(stable_id(item), item) for item in session.items if item.get_closest_marker(MARKER)]
        session.items[:] = []
        if self._broken and not session.config.option.continue_on_collection_errors:
            self._journal.write("problem", problem=self._broken)
            return
        neighbours.remove_runners(session.config)
        items = self._ours(dict(marked))
        counts = Counter(test_id for test_id, _ in {(test_id, item.nodeid) for test_id, item in marked})
        for test_id, item in items.items():
            spec = spec_of(item) if counts[test_id] == 1 else replace(spec_of(item), problem=_COLLISION)
            self._specs[test_id] = replace(spec, cold_cache=self._job.cold_cache) if spec.cold_cache is None else spec
        done = set(self._job.done)
        planned = [test_id for test_id in items if self._job.wants(test_id) and test_id not in done]
        session.items[:] = [items[test_id] for test_id in planned if not self._specs[test_id].problem]
        selected = {test_id: asdict(spec) for test_id, spec in self._specs.items()}
        suite = {"marked": list(counts), "skipped": self._skipped, "deselected": self._deselected}
        self._journal.write("selected", selected=selected, planned=planned, **suite)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        test_id = stable_id(item)
        self._spec, self._result = self._specs[test_id], {}
        self._journal.write("start", test=test_id)
        result = yield
        self._stop_recording(item.session)
        self._journal.write("end", test=test_id, **self._result)
        if self._deadline is not None and time.monotonic() > self._deadline:
            self._journal.write("late", out_of_time=True)
            item.session.shouldstop = "the time budget is spent"
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            with pytest.MonkeyPatch.context() as patch:
                if isinstance(item, pytest.Function) and (recorder := self.recorder()):
                    patch.setitem(regions.timers, os.getpid(), recorder.region)
                    _repeat_body(item, recorder, patch)
                return (yield)
        finally:
            self._stop_recording(item.session)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (status := status_of(report)) and "status" not in self._result:
            self._result |= {"status": status, "message": _reason(report)}

    def _ours(self, items: dict[str, pytest.Item]) -> dict[str, pytest.Item]:
        (shard, shards), (lane, lanes) = self._job.shard, self._job.lane
        lane_of = lanes_of((test_id for test_id in items if shard_of(test_id, shards) == shard), lanes)
        return {test_id: item for test_id, item in items.items() if lane_of.get(test_id) == lane}

    def _stop_recording(self, session: pytest.Session) -> None:
        recorder, self._recorder, self._spec = self._recorder, None, None
        if recorder:
            try:
                self._result |= recorder.finish(Path(self._job.folder, f"trace-{time.monotonic_ns()}.npz"))
            except Exception as error:
                # After a GPU fault, every later call fails too. The gate starts another process for the rest.
                failure = f"the device or the profiler failed: {type(error).__name__}: {error}"
                self._result["problem"] = recorder.problem or (
                    str(error) if isinstance(error, RocprofError) else failure
                )
                session.shouldstop = "the device or the profiler failed"


def _reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")[:500]
    crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
    return (crash or report.longreprtext.strip().rpartition("\n")[2].removeprefix("E ")).strip()[:500]


def _repeat_body(item: pytest.Function, recorder: Recorder, patch: pytest.MonkeyPatch) -> None:
    """Wrapping the function itself is the one way that every runner honours, and that repeats no set-up."""
    body = _repeated(item.obj, recorder)
    if inspect.ismethod(item.obj) and not inspect.isclass(item.obj.__self__):
        # unittest looks an async test up on its instance.
        patch.setitem(vars(item.obj.__self__), item.originalname, body)
    patch.setattr(item, "obj", body)
    if hasattr(benchmark := item.funcargs.get("benchmark"), "pedantic") and MARKER not in item.funcargs:
        measured = neighbours.MeasuredBenchmark(benchmark, GpuProfile(set(), lambda: recorder))
        patch.setitem(item.funcargs, "benchmark", measured)


def _repeated(body: Callable[..., Any], recorder: Recorder) -> Callable[..., Any]:
    @functools.wraps(body)
    def run(*args: Any, **kwargs: Any) -> Any:
        return repeat(recorder.body_rounds(), functools.partial(body, *args, **kwargs))

    @functools.wraps(body)
    async def run_async(*args: Any, **kwargs: Any) -> Any:
        return await repeat_async(recorder.body_rounds(), functools.partial(body, *args, **kwargs))

    return run_async if inspect.iscoroutinefunction(body) else run
