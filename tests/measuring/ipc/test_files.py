import os

import numpy as np

from pytest_rocprof.extend import Device, Dispatches, Kernel, Resources, Spans, Trace, Window
from pytest_rocprof.measuring.ipc import JOB_VARIABLE
from pytest_rocprof.measuring.ipc.job import Job, Precedent
from pytest_rocprof.measuring.ipc.journal import Ended, Journal, Log, Recorded, Rounds, Started
from pytest_rocprof.measuring.ipc.spec import Case
from pytest_rocprof.measuring.ipc.trace_files import load_trace, save_trace
from pytest_rocprof.model.run import Pacing

NOT_UTF_8 = os.fsdecode(b"caf\xe9")


def test_a_job_arrives_whole(tmp_path, monkeypatch):
    job = Job(folder=str(tmp_path), arguments=[NOT_UTF_8], precedents={NOT_UTF_8: Precedent(Pacing(3, 40), 40, 1.5)})
    monkeypatch.setenv(JOB_VARIABLE, str(job.write()))
    assert Job.of_this_process() == job


def test_a_journal_is_read_as_it_grows_and_a_line_that_is_cut_short_is_left_out(tmp_path):
    log, journal = Log(tmp_path / "main"), Journal(tmp_path / "main")
    recorded = Recorded({"m": Rounds([Window(1, 2**62)], case=Case(kernels=("k",)))}, message=NOT_UTF_8)
    journal.write(Started("a"))
    assert (log.refresh(), log.refresh(), log.running) == (True, False, "a")
    journal.write(Ended("a", recorded))
    journal.write(Started("b"))
    journal.close()
    os.truncate(log.path, log.path.stat().st_size - 3)
    assert (log.refresh(), log.running, log.ended) == (True, None, {"a": recorded})


def test_a_trace_arrives_whole_with_the_numpy_values_that_a_backend_may_put_in_it(tmp_path):
    kernel, start, queued = np.array([[0, 50, 40], [0, 70, 45]], np.int32).T
    table = Dispatches(
        [Kernel("k", (np.int64(64), 1, 1))], [Resources(np.uint16(32))], kernel, start, start + 5, queued
    )
    table.counters = {"SQ_WAVES": np.array([1.5, np.nan])}
    trace = Trace(table, Spans(["fill"], kernel, start, start), devices={np.int64(2): Device("Mine", card="c")}, pid=7)
    save_trace(trace, tmp_path / "trace")
    loaded = load_trace(tmp_path / "trace")
    np.testing.assert_equal(vars(loaded.dispatches), vars(table))
    np.testing.assert_equal(vars(loaded.copies), vars(trace.copies))
    assert (loaded.devices[2].card, loaded.pid) == ("c", 7)
