"""What profilers write wrongly or oddly. It is read, and nothing is dropped or merged without a word."""

import pytest

from pytest_rocprof.analysis.summary.overview import summarise
from pytest_rocprof.analysis.summary.query import by_name
from pytest_rocprof.errors import InputError
from pytest_rocprof.readers import read_traces
from pytest_rocprof.readers.runs import read_run
from tests.readers import formats
from tests.readers.formats import DURATIONS, GEMM, LAUNCHES, PID, STEPS, T0, Launch, durations


def pytorch_trace(folder, name="step", args='"External id": 1', top='"schemaVersion": 1', between=",", end='"x"'):
    """Laid out as Kineto does it, with the given text pasted in."""
    events = [
        f'{{\n "ph": "X", "cat": "user_annotation", "name": "{name}", "pid": 9, "tid": 9,\n "ts": 1, "dur": 99,\n'
        f' "args": {{\n {args}\n }}\n}}',
        *(
            f'{{\n "ph": "X", "cat": "kernel", "name": "scale", "pid": 2, "tid": 7,\n "ts": {20 * n}, "dur": 10.5,\n'
            f' "args": {{\n "stream": 3, "grid": [4, 1, 1], {args}, "block": [64, 1, 1]\n }}\n}}'
            for n in (1, 2, 3)
        ),
    ]
    path = folder / "trace.json"
    path.write_text(
        f'{{\n{top},\n"deviceProperties": [{{"id": 0, "name": "MI300X", "numSms": 304}}],\n"baseTimeNanoseconds": 7,\n'
        f'"traceEvents": [\n{between.join(events)}{between[1:]}\n],\n"traceName": {end}\n}}'
    )
    return path


INVALID_JSON = {
    "quotes": {"name": '{"device": "cpu", "dtype": "float32"}(12): run'},
    "quotes and a line break": {"name": 'lib = Library("test", "IMPL")\n(1): <module>'},
    "keys of an event in a name": {"name": '{"name": "fwd", "args": [1]}'},
    "a key of an event in an argument": {"args": '"kernel_kwargs": "{"dur": 3}"'},
    "a key of an event after the events": {"end": '"C:\\x", "user": {"ph": 1}'},
    "backslashes": {"name": "pkg\\core\\utils.py(3): step"},
    "a last backslash": {"name": "C:\\"},
    "no value": {"args": '"Process Group Description": '},
    "no arguments": {"args": '"External id": 1,'},
    "unquoted text": {"args": '"Call stack": train.py(3): main;N/A'},
    "infinity": {"args": '"blocks per SM": inf, "warps per SM": -nan'},
    "decimal comma": {"args": '"blocks per SM": 7,757576'},
    "quotes in an argument": {"args": '"Concrete Inputs": ["", "say "hi""]'},
    "stray commas": {"between": ",,"},
    "missing commas": {"between": "\n"},
    "quotes in the log": {"top": '"INFO": ["event "stream": 7"]'},
    "the path of the trace": {"end": '"C:\\Users\\x.json"'},
}


@pytest.mark.parametrize("fault", INVALID_JSON)
def test_invalid_json_from_pytorch_is_read_whole_with_a_warning(tmp_path, fault):
    [trace] = read_traces(pytorch_trace(tmp_path, **INVALID_JSON[fault]))
    table = trace.dispatches
    assert (table.start_ns.tolist(), durations(trace)) == ([20_007, 40_007, 60_007], {"scale": [10_500] * 3})
    assert (table.kernels[0].grid, set(table.queue), trace.devices[2].product) == ((256, 1, 1), {3}, "MI300X")
    assert trace.ranges.names == [INVALID_JSON[fault].get("name", "step")]
    assert ["invalid JSON" in warning for warning in trace.warnings] == [True]


@pytest.mark.parametrize("fault", ['"dur": inf', '"dur": 5,250', '"pid": ', '"ts": -5.-123'])
def test_a_bad_number_matters_only_in_an_event_that_is_used(tmp_path, fault):
    path = pytorch_trace(tmp_path)
    text = path.read_text().replace('"dur": 99', fault).replace("10.5", "10,5")
    path.write_text(text.replace("user_annotation", "cpu_op"))
    assert durations(read_traces(path)[0]) == {"scale": [10_500] * 3}
    path.write_text(text.replace("user_annotation", "kernel"))
    with pytest.raises(InputError, match="is not valid JSON"):
        read_traces(path)


def test_valid_json_is_not_repaired(tmp_path):
    assert read_traces(pytorch_trace(tmp_path))[0].warnings == []


def test_damage_that_pytorch_does_not_cause_is_not_repaired(tmp_path):
    path = pytorch_trace(tmp_path)
    text = path.read_text()
    path.write_text(text[: text.index('"grid"')] + text[text.index('"ts": 40') :].replace('"ts"', '"ts', 1))
    with pytest.raises(InputError, match=r"line \d+, column \d+, is not valid JSON") as refusal:
        read_traces(path)
    assert "Copy" not in str(refusal.value)
    assert "Expecting" not in str(refusal.value)


def test_rocprofv2_leaves_sig_and_obj_out_of_its_rows(tmp_path):
    path = formats.legacy_csv(tmp_path, SQ_WAVES=8)
    path.write_text(path.read_text().replace('"sig",', '"sig","obj",').replace('"0x0",', ""))
    [trace] = read_traces(path)
    assert (durations(trace), trace.dispatches.counters["SQ_WAVES"].tolist()) == (DURATIONS, [8] * 6)
    assert "lack the columns sig and obj" in trace.warnings[0]


def converted(folder, counter_file="counter_collection_trace", range_name="step"):
    """The CSV files that `rocpd convert` makes from two databases with equal pids and ids."""
    joined = {}
    for guid, shift, architecture in (("a", 0, "gfx942"), ("b", 10**9, "gfx950")):
        own, launches = folder / ".parts" / guid, formats.shifted(shift)
        calls = [("hipLaunchKernel", x.id, x.called, x.called + 700) for x in launches]
        steps = [(range_name, 100 + n, a + shift, b + shift) for n, (a, b) in enumerate(STEPS)]
        files = [
            ("kernel_trace", formats.kernel_csv(own, launches)),
            ("regions_trace", formats.call_csv(own, "hip", calls)),
            ("regions_trace", formats.call_csv(own, "marker", steps)),
            ("agent_info", formats.agent_csv(own, architecture)),
            (counter_file, formats.counter_csv(own, {"SQ_WAVES": ord(guid)}, launches)),
        ]
        for stem, path in files:
            header, *rows = path.read_text().splitlines()
            # In ROCm 7.0 the counter file has its guids under this title.
            title = "Pid" if stem == "counter_collection" else "Guid"
            joined.setdefault(stem, [f'"{title}",{header.title()}']).extend(f'"{guid}",{row}' for row in rows)
    for stem, lines in joined.items():
        (folder / f"out_{stem}.csv").write_text("\n".join(lines) + "\n")
    return folder


@pytest.mark.parametrize("counter_file", ["counter_collection", "counter_collection_trace"])
def test_rocpd_convert_of_two_processes(tmp_path, counter_file):
    traces = read_traces(converted(tmp_path, counter_file))
    assert [durations(trace) for trace in traces] == [DURATIONS] * 2
    assert [trace.dispatches.counters["SQ_WAVES"][0] for trace in traces] == [ord("a"), ord("b")]
    assert [trace.devices[2].architecture for trace in traces] == ["gfx942", "gfx950"]
    assert [(len(t.ranges), len(t.calls), t.pid, t.warnings) for t in traces] == [(3, 6, PID, [])] * 2


def test_rocpd_convert_may_lose_the_names_of_ranges(tmp_path):
    assert "pass the database" in read_traces(converted(tmp_path, range_name="roctxThreadRangeA"))[0].warnings[0]


def test_a_merged_database_whose_processes_share_a_pid(tmp_path):
    path = formats.rocpd(tmp_path)
    script = """INSERT INTO rocpd_info_process SELECT * FROM rocpd_info_process; DELETE FROM regions;
        CREATE TABLE copy AS SELECT *, 'a' AS guid FROM kernels; DROP VIEW kernels; ALTER TABLE copy RENAME TO kernels;
        UPDATE kernels SET guid = 'b', dispatch_id = dispatch_id - 4 WHERE dispatch_id > 4"""
    assert [len(trace.dispatches) for trace in read_traces(formats.write_database(path, {}, script))] == [4, 2]


def test_a_perfetto_file_of_two_processes(tmp_path):
    packets = []
    for pid in (7, 8):
        tracks = [[(1, pid), (3, formats.message((1, pid)))], [(1, 10 * pid), (5, pid)]]
        packets += [[(60, formats.message(*track))] for track in tracks]
        begin = formats.message((9, 1), (11, 10 * pid), (22, "kernel_dispatch"), (23, "k"))
        packets += [[(8, T0), (11, begin)], [(8, T0 + pid), (11, formats.message((9, 2), (11, 10 * pid)))]]
    path = tmp_path / "out.pftrace"
    path.write_bytes(b"".join(formats.message((1, formats.message(*packet, (10, 1)))) for packet in packets))
    assert [(trace.pid, durations(trace)) for trace in read_traces(path)] == [(7, {"k": [7]}), (8, {"k": [8]})]


@pytest.mark.parametrize("write", [formats.legacy_hip_database, formats.kineto, formats.kernel_csv])
def test_copies_and_barriers_among_the_kernels(tmp_path, monkeypatch, write):
    later = T0 + 10**6
    odd = [Launch(7, "<barrier packet>", later, later, later + 62_000)]
    odd += [Launch(8, "MEMORY_COPY_DEVICE_TO_HOST", later + 10**5, later + 10**5, later + 10**5 + 50_000)]
    monkeypatch.setattr(formats, "LAUNCHES", LAUNCHES + odd)
    summary = summarise(
        read_traces(write(tmp_path, LAUNCHES + odd) if write is formats.kernel_csv else write(tmp_path))
    )
    assert (summary.dispatches, summary.total_ns) == (6, 138_000)
    assert summary.copies[0].direction == "device to host"
    assert "Left out 1 row of <barrier packet> (62.00 us, 25% of the listed time)" in summary.warnings[0]


def test_a_kernel_may_have_a_name_that_only_roctracer_uses_for_something_else(tmp_path):
    launches = [x._replace(name="Marker" if x.name == GEMM else "FillBuffer") for x in LAUNCHES]
    assert len(read_traces(formats.kernel_csv(tmp_path, launches))[0].dispatches) == 6


def statistics(path, **times):
    return formats.write_csv(path, [{"Name": name, "Calls": 2, "TotalDurationNs": ns} for name, ns in times.items()])


def test_statistics_of_kernels_with_barriers_copies_and_a_kernel_called_sum(tmp_path):
    times = {"scale": 44, "<barrier packet>": 36, "CopyHostToDevice": 10, "sum": 10}
    summary = summarise(read_traces(statistics(tmp_path / "results.stats.csv", **times)))
    assert ([row.name for row in summary.kernels], summary.copies[0].total_ns) == (["scale", "sum"], 10)
    assert "2 rows of <barrier packet> (36 ns, 36% of the listed time)" in summary.warnings[0]


@pytest.mark.parametrize(
    ("file", "name", "kind", "shown"),
    [
        ("results.hip_stats.csv", "anything", "api", "anything"),
        ("renamed.csv", "hsa_init", "api", "hsa_init"),
        ("1_memory_copy_stats.csv", "MEMORY_COPY_HOST_TO_DEVICE", "memory", "host to device"),
        ("1_memory_allocation_stats.csv", "MEMORY_ALLOCATION_FREE", "memory", "free"),
    ],
)
def test_statistics_of_calls_and_memory_operations(tmp_path, file, name, kind, shown):
    traces = read_traces(statistics(tmp_path / file, **{name: 50}))
    assert [(row["name"], row["mean_ns"]) for row in by_name(traces, kind, [], "duration", False)] == [(shown, 25)]
    assert traces[0].totals == []


def test_statistics_do_not_add_to_the_calls_that_they_count(tmp_path):
    formats.rocprofv3_csv(tmp_path)
    statistics(tmp_path / f"{PID}_hip_api_stats.csv", hipLaunchKernel=4200)
    statistics(tmp_path / f"{PID}_domain_stats.csv", HIP_API=4200)
    assert [row["calls"] for row in by_name(read_traces(tmp_path), "api", [], "calls", False)] == [6]


def test_an_accumulator_is_named_for_what_it_accumulates_where_that_differs(tmp_path):
    expected = {"SQ_ACCUM_PREV_HIRES(SQ_IFETCH_LEVEL)": 100, "SQ_ACCUM_PREV_HIRES(SQ_LEVEL_WAVES)": 9000}

    def accumulators(path):
        [counters, _] = read_run(path).tests["trace"].counters.values()
        return {name: counter.mean for name, counter in counters.items() if "ACCUM" in name}

    first = formats.legacy_csv(tmp_path / "passes" / "1", SQ_IFETCH_LEVEL=5, SQ_ACCUM_PREV_HIRES=100)
    formats.legacy_csv(tmp_path / "passes" / "2", SQ_ACCUM_PREV_HIRES=9000, SQ_LEVEL_WAVES=7, SQ_WAVES=1)
    assert accumulators(first) == {"SQ_ACCUM_PREV_HIRES": 100}
    assert accumulators(tmp_path / "passes") == expected

    joined = formats.legacy_csv(tmp_path, SQ_IFETCH_LEVEL=5, SQ_ACCUM_PREV_HIRES=100, SQ_LEVEL_WAVES=7, again=9000)
    joined.write_text(joined.read_text().replace("again", "SQ_ACCUM_PREV_HIRES"))
    assert accumulators(joined) == expected
