import gzip
import json
from collections import defaultdict

import pytest

import pytest_rocprof as rp
from pytest_rocprof import cli, store
from pytest_rocprof.readers import read_traces
from pytest_rocprof.reports.traces.chrome_trace import write_chrome_trace
from tests.readers import formats
from tests.readers.formats import DURATIONS, GEMM, T0, Launch


def timeline(folder):
    """(part, track) to its slices as (name, start, end), in nanoseconds."""
    path = folder / ".timeline.json"
    write_chrome_trace(read_traces(folder), path)
    events = json.loads(path.read_text())["traceEvents"]
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] in ("process_name", "thread_name")}
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            times = round(event["ts"] * 1000), round((event["ts"] + event["dur"]) * 1000)
            tracks[names[event["pid"], 0], names[event["pid"], event["tid"]]].append((event["name"], *times))
    return dict(tracks)


def test_tracks_and_states(tmp_path):
    formats.rocprofv3_csv(tmp_path)
    tracks, gpu = timeline(tmp_path), "Process 4242: GPU 2, MI300X (gfx942, 304 CUs)"
    assert [track for _, track in tracks] == [
        *("Ranges, thread 4242", "API calls, thread 4242"),
        *("Agent", "Queue 1", "Queue 1 launches", "Kernel relu", f"Kernel {GEMM}", "Copies"),
    ]
    assert tracks[gpu, "Copies"] == [("host to device", 0, 2_000)]
    first_step = [("waiting", 10_000, 19_001), ("running", 19_001, 59_001), ("waiting", 59_001, 69_007)]
    assert tracks[gpu, "Agent"][:4] == tracks[gpu, "Queue 1"][:4] == [*first_step, ("running", 69_007, 74_007)]
    assert tracks[gpu, "Kernel relu"][:2] == [("waiting", 14_000, 69_007), ("running", 69_007, 74_007)]


def test_overlapping_launches_take_another_track(tmp_path):
    formats.kernel_csv(
        tmp_path, [Launch(n, "k", 0, T0 + a, T0 + b) for n, (a, b) in enumerate([(0, 9), (5, 12), (9, 20)])]
    )
    tracks = {track: slices for (_, track), slices in timeline(tmp_path).items()}
    assert tracks["Queue 1 launches"] == [("k", 0, 9), ("k", 9, 20)]
    assert tracks["Queue 1 launches (2)"] == [("k", 5, 12)]
    assert tracks["Agent"] == [("running", 0, 20)]


def test_calls_nest_as_a_stack_and_a_trace_on_another_clock_starts_at_zero(tmp_path):
    formats.lttng(tmp_path)
    formats.kernel_csv(tmp_path)
    tracks = {track: slices for (_, track), slices in timeline(tmp_path).items()}
    assert tracks["API calls, thread 7"] == [("hsa_init", 0, 2000), ("hsa_agent_get_info", 200, 500)]
    assert tracks["Agent"][0][1] == 0


def test_the_wait_for_the_first_kernel_starts_at_zero(tmp_path):
    formats.legacy_csv(tmp_path)
    tracks = {track: slices for (_, track), slices in timeline(tmp_path).items()}
    assert tracks["Agent"][:2] == [("waiting", 0, 9_001), ("running", 9_001, 49_001)]


def test_a_counter_pass_stays_one(tmp_path):
    write_chrome_trace(read_traces(formats.counter_csv(tmp_path, {"SQ_WAVES": 1})), tmp_path / "out.json")
    assert read_traces(tmp_path / "out.json")[0].serialised


def test_ranks_keep_their_offsets(tmp_path):
    formats.kernel_csv(tmp_path, prefix="1_")
    formats.kernel_csv(tmp_path, formats.shifted(77), prefix="2_")
    assert [slices[0][1] for (_, track), slices in timeline(tmp_path).items() if track == "Agent"] == [0, 77]


@pytest.mark.parametrize("name", ["out.json", "out.json.gz"])
def test_it_reads_back_and_holds_no_environment(tmp_path, name):
    path = tmp_path / name
    write_chrome_trace(read_traces(formats.rocpd(tmp_path)), path)
    assert len(read_traces(tmp_path)) == 1
    [trace] = read_traces(path)
    assert (formats.durations(trace), len(trace.calls), len(trace.ranges), len(trace.copies)) == (DURATIONS, 6, 3, 1)
    assert b"secret" not in (gzip.decompress if name.endswith("gz") else bytes)(path.read_bytes())


def converted(source, path):
    assert cli.main(["convert", str(source), "--format=chrome", f"--output={path}"]) == 0
    return path


@pytest.mark.parametrize("by_range", [False, True])
@pytest.mark.parametrize("write", formats.WITH_RANGES)
def test_it_is_judged_as_the_trace_it_was_made_from(tmp_path, write, by_range):
    source = write(tmp_path)
    for name, path in (("a", source), ("b", converted(source, tmp_path / "out.json"))):
        store.write_run(rp.load(path, by_range=by_range), tmp_path / name)
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()


@pytest.mark.parametrize(("apart_ns", "processes"), [(77, 1), (10**9, 2)])
def test_repeats_do_not_add_up_as_ranks_do(tmp_path, apart_ns, processes):
    formats.kernel_csv(tmp_path / "in", prefix="1_")
    formats.kernel_csv(tmp_path / "in", formats.shifted(apart_ns), prefix="2_")
    [entry] = rp.load(converted(tmp_path / "in", tmp_path / "out.json")).tests.values()
    assert [process.total.ns.tolist() for process in entry.processes] == [[2 * 138_000 // processes]] * processes


def test_counters_joined_to_a_timing_run_leave_its_times_fit_to_judge(tmp_path):
    formats.kernel_csv(tmp_path / "in" / "timing")
    formats.counter_csv(tmp_path / "in" / "counters", {"SQ_WAVES": 7}, formats.shifted(10**9))
    [trace] = read_traces(converted(tmp_path / "in", tmp_path / "out.json"))
    assert not trace.serialised
    assert trace.dispatches.counters["SQ_WAVES"].tolist() == [7 * launch.id for launch in formats.LAUNCHES]


def test_a_launch_that_ends_before_it_starts_does_not_come_back_as_a_quick_one(tmp_path):
    source = formats.kernel_csv(tmp_path, [*formats.LAUNCHES, Launch(7, "relu", 0, T0 + 9, T0)])
    [entry] = rp.load(converted(source, tmp_path / "out.json")).tests.values()
    assert "lost 1 record" in entry.error
