"""One small run, written as each profiler would write it.

The host opens the range `step` three times. Each time it launches `gemm` and `relu`, which run after it has closed.
"""

import json
import sqlite3
import struct
from contextlib import closing
from typing import NamedTuple

from pytest_rocprof.readers import read_traces
from pytest_rocprof.reports.traces.chrome_trace import write_chrome_trace

T0 = 1_234_567_000_000_003
PID = 4242
GEMM = "void gemm<float, std::array<char*, 2ul> >(float*, int)"
MANGLED = {GEMM: "_Z4gemmIfSt5arrayIPcLm2EEEvPfi", "relu": "relu"}


class Launch(NamedTuple):
    id: int
    name: str
    called: int
    start: int
    end: int


STEPS = [(T0 + n * 100_000, T0 + n * 100_000 + 9_000) for n in range(3)]
LAUNCHES = [
    launch
    for n, (opened, _) in enumerate(STEPS)
    for launch in (
        Launch(2 * n + 1, GEMM, opened + 1_000, opened + 10_001, opened + 50_001 + n * 1_000),
        Launch(2 * n + 2, "relu", opened + 5_000, opened + 60_007, opened + 65_007),
    )
]
DURATIONS = {GEMM: [40_000, 41_000, 42_000], "relu": [5_000] * 3}
COPY_START, COPY_END, COPY_BYTES = T0 - 9_000, T0 - 7_000, 8_000
CALL_NS = 700

KERNEL_LAYOUTS = {
    "6.2": "Kind Agent_Id Queue_Id Kernel_Id Kernel_Name Correlation_Id Start_Timestamp End_Timestamp "
    "Private_Segment_Size Group_Segment_Size",
    "6.4": "Kind Agent_Id Queue_Id Thread_Id Dispatch_Id Kernel_Id Kernel_Name Correlation_Id Start_Timestamp "
    "End_Timestamp Private_Segment_Size Group_Segment_Size",
    "7.0": "Kind Agent_Id Queue_Id Stream_Id Thread_Id Dispatch_Id Kernel_Id Kernel_Name Correlation_Id "
    "Start_Timestamp End_Timestamp LDS_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count",
}
SHAPE = {"Workgroup_Size_X": 64, "Workgroup_Size_Y": 2, "Workgroup_Size_Z": 1}
SHAPE |= {"Grid_Size_X": 256, "Grid_Size_Y": 4, "Grid_Size_Z": 1}


def write_csv(path, rows, titles=None):
    """As the profilers do: text in quotes, and nothing escaped."""
    titles = titles or list(rows[0])
    lines = [titles, *([row[title] for title in titles] for row in rows)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        "".join(",".join(f'"{c}"' if isinstance(c, str) else str(c) for c in line) + "\n" for line in lines)
    )
    return path


def shifted(ns):
    return [x._replace(called=x.called + ns, start=x.start + ns, end=x.end + ns) for x in LAUNCHES]


def _dispatch(launch, agent):
    return SHAPE | {
        "Kind": "KERNEL_DISPATCH",
        "Agent_Id": agent,
        "Kernel_Name": launch.name,
        "Start_Timestamp": launch.start,
        "End_Timestamp": launch.end,
        "Grid_Size": 1024,
        "Workgroup_Size": 128,
        **dict.fromkeys(["Correlation_Id", "Dispatch_Id"], launch.id),
        **dict.fromkeys(["Process_Id", "Thread_Id"], PID),
        **dict.fromkeys(["Queue_Id", "Stream_Id", "Kernel_Id"], 1),
        **dict.fromkeys(["LDS_Block_Size", "Group_Segment_Size"], 512),
        **dict.fromkeys(["Scratch_Size", "Private_Segment_Size", "Accum_VGPR_Count"], 0),
        **dict.fromkeys(["VGPR_Count", "SGPR_Count"], 24),
    }


def kernel_csv(folder, launches=LAUNCHES, layout="7.0", agent="Agent 2", prefix=f"{PID}_"):
    rows = [_dispatch(launch, agent) for launch in launches]
    return write_csv(folder / f"{prefix}kernel_trace.csv", rows, [*KERNEL_LAYOUTS[layout].split(), *SHAPE])


def counter_csv(folder, counters, launches=LAUNCHES, timed=True):
    """Each counter's value is the given one times the dispatch's number."""
    titles = "Correlation_Id Dispatch_Id Agent_Id Queue_Id Process_Id Thread_Id Grid_Size Kernel_Name Workgroup_Size "
    titles += "VGPR_Count Counter_Name Counter_Value" + " Start_Timestamp End_Timestamp" * timed
    rows = [
        _dispatch(launch, 2) | {"Counter_Name": name, "Counter_Value": float(value * launch.id)}
        for launch in launches
        for name, value in counters.items()
    ]
    return write_csv(folder / f"{PID}_counter_collection.csv", rows, titles.split())


def call_csv(folder, api, spans):
    """`spans` holds (name, id, start, end)."""
    titles = ["Domain", "Function", "Process_Id", "Thread_Id", "Correlation_Id", "Start_Timestamp", "End_Timestamp"]
    domain = {"hip": "HIP_RUNTIME_API", "marker": "MARKER_CORE_RANGE_API"}[api]
    rows = [dict(zip(titles, (domain, name, PID, PID, *rest), strict=True)) for name, *rest in spans]
    return write_csv(folder / f"{PID}_{api}_api_trace.csv", rows, titles)


def agent_csv(folder, architecture="gfx942"):
    titles = ["Node_Id", "Logical_Node_Id", "Agent_Type", "Cu_Count", "Gpu_Id", "Name", "Product_Name"]
    titles += ["Vendor_Id", "Device_Id"]
    agents = [
        (0, 0, "CPU", 64, 0, "EPYC", "EPYC, 64 cores", 0, 0),
        (2, 2, "GPU", 304, 777, architecture, "MI300X", 0x1002, 0x74A1),
    ]
    return write_csv(folder / f"{PID}_agent_info.csv", [dict(zip(titles, agent, strict=True)) for agent in agents])


def rocprofv3_csv(folder):
    call_csv(folder, "hip", [("hipLaunchKernel", x.id, x.called, x.called + CALL_NS) for x in LAUNCHES])
    call_csv(folder, "marker", [("step", 100 + n, *step) for n, step in enumerate(STEPS)])
    agent_csv(folder)
    copy = {"Kind": "MEMORY_COPY", "Direction": "MEMORY_COPY_HOST_TO_DEVICE", "Source_Agent_Id": "Agent 0"}
    copy |= {"Destination_Agent_Id": "Agent 2", "Start_Timestamp": COPY_START, "End_Timestamp": COPY_END}
    write_csv(folder / f"{PID}_memory_copy_trace.csv", [copy])
    return kernel_csv(folder)


def write_database(path, tables, views=""):
    """`tables` maps a name to its columns, between spaces, and its rows."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA page_size = 512")
        database.execute("PRAGMA synchronous = OFF")
        for name, (columns, rows) in tables.items():
            database.execute(f"CREATE TABLE {name} ({', '.join(f'`{column}`' for column in columns.split())})")
            database.executemany(f"INSERT INTO {name} VALUES ({','.join('?' * len(columns.split()))})", rows)
        database.executescript(views)
    return path


def rocpd(folder, counters=()):
    """`counters` holds (dispatch, name, value)."""
    symbol = {GEMM: 7, "relu": 9}
    regions = [("HIP_RUNTIME_API_EXT", "hipLaunchKernel", x.id, x.called, x.called + CALL_NS, "{}") for x in LAUNCHES]
    regions += [("MARKER_CORE_RANGE_API", "roctxThreadRangeA", 0, *step, '{"message": "step"}') for step in STEPS]
    tables = {
        "rocpd_info_process": ("id pid environment", [(1, PID, '{"TOKEN": "a-secret"}')]),
        "rocpd_info_agent": (
            "id type absolute_index name product_name extdata",
            [
                (
                    5,
                    "GPU",
                    2,
                    "gfx942",
                    "MI300X",
                    '{"cu_count": 304, "gpu_id": 777, "vendor_id": 4098, "device_id": 29857}',
                )
            ],
        ),
        "rocpd_info_kernel_symbol": ("id display_name", [(key, name) for name, key in symbol.items()]),
        "rocpd_kernel_dispatch": (
            "id dispatch_id kernel_id agent_id start end",
            [(x.id, x.id, symbol[x.name], 5, x.start, x.end) for x in LAUNCHES],
        ),
        "regions": ("category name stack_id start end extdata pid tid", [(*row, PID, PID) for row in regions]),
        "memory_copies": (
            "name start end size pid src_agent_abs_index dst_agent_abs_index",
            [("MEMORY_COPY_HOST_TO_DEVICE", COPY_START, COPY_END, COPY_BYTES, PID, 0, 2)],
        ),
        "counters_collection": ("dispatch_id counter_name value pid", [(*row, PID) for row in counters]),
    }
    view = f"""CREATE VIEW kernels AS SELECT display_name AS name, {PID} AS pid, d.id AS dispatch_id, d.id AS stack_id,
        start, end, 2 AS agent_abs_index, 1 AS queue_id, 256 AS grid_x, 4 AS grid_y, 1 AS grid_z, 64 AS workgroup_x,
        2 AS workgroup_y, 1 AS workgroup_z, 24 AS vgpr_count
        FROM rocpd_kernel_dispatch d JOIN rocpd_info_kernel_symbol s ON s.id = kernel_id"""
    return write_database(folder / f"{PID}_results.db", tables, view)


def rpd(folder):
    strings = {"": 1, "KernelExecution": 2, "Task": 3, "CopyHostToDevice": 4, GEMM: 5, "relu": 6}
    base = 2**32
    operations = [
        (base + x.id, 2, 1, x.start, x.end, strings[x.name], 2 if x.name == GEMM else 3) for x in LAUNCHES
    ] + [(2 * base, 2, 0, COPY_START, COPY_END, 1, 4)]
    calls = [(x.id, x.called, x.called + CALL_NS, "hipLaunchKernel", "") for x in LAUNCHES]
    calls += [(100 + n, *step, "UserMarker", "step") for n, step in enumerate(STEPS)]
    tables = {
        "rocpd_string": ("string id", list(strings.items())),
        "rocpd_op": ("id gpuId queueId start end description_id opType_id", operations),
        "rocpd_api": ("id start end apiName args pid tid", [(*call, PID, PID) for call in calls]),
        "rocpd_api_ops": ("api_id op_id", [*((x.id, base + x.id) for x in LAUNCHES), (50, 2 * base)]),
        "rocpd_copyapi": ("api_ptr_id size", [(50, COPY_BYTES)]),
        "rocpd_kernelapi": (
            "api_ptr_id gridX gridY gridZ workgroupX workgroupY workgroupZ groupSegmentSize",
            [(x.id, 4, 2, 1, 64, 2, 1, 512) for x in LAUNCHES if x.name == GEMM],
        ),
    }
    return write_database(folder / "trace.rpd", tables, "CREATE VIEW api AS SELECT * FROM rocpd_api")


def _legacy_rows():
    return [
        {"Index": x.id, "KernelName": f"{MANGLED[x.name]}.kd", "gpu-id": 2, "queue-id": 1, "pid": PID, "grd": 1024}
        | {"wgr": 128, "arch_vgpr": 24, "sig": "0x0", "DispatchNs": x.called, "BeginNs": x.start, "EndNs": x.end}
        | {"DurationNs": x.end - x.start}
        for x in LAUNCHES
    ]


def legacy_csv(folder, **counters):
    return write_csv(folder / "results.csv", [row | counters for row in _legacy_rows()])


def legacy_stats(folder):
    path = folder / "results.stats.csv"
    lines = [f"{name},3,{sum(ns)},{sum(ns) // 3},50.0\n" for name, ns in DURATIONS.items()]
    path.write_text('"Name","Calls","TotalDurationNs","AverageNs","Percentage"\n' + "".join(lines))
    return path


def legacy_database(folder):
    rows = [row | {"KernelName": f'"{row["KernelName"]}"'} for row in _legacy_rows()]
    return write_database(folder / "results.db", {"KERN": (" ".join(rows[0]), [list(row.values()) for row in rows])})


def legacy_hip_database(folder):
    operations = [(x.start, x.end, x.name, x.id) for x in LAUNCHES] + [(T0, T0, "Unknown command type", 90)]
    columns = "BeginNs EndNs Name Index dev-id pid proc-id"
    tables = {
        "A": ("Index KernelName", []),
        "OPS": (columns, [(*row, 2, 6, PID) for row in operations]),
        "COPY": (columns, [(COPY_START, COPY_END, "CopyHostToDevice", 50, 2, 1, PID)]),
        "HIP": (
            "BeginNs EndNs Name Index",
            [(x.called, x.called + CALL_NS, "hipLaunchKernel", x.id) for x in LAUNCHES],
        ),
        "rocTX": ("BeginNs EndNs Name pid", [(*step, '"step"', 0) for step in STEPS]),
    }
    return write_database(folder / "results.db", tables)


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path


def legacy_json(folder):
    events = [{"ph": "X", "pid": 8, "args": {key: str(value) for key, value in row.items()}} for row in _legacy_rows()]
    events += [{"ph": "X", "pid": 0, "args": {"Name": "step", "BeginNs": str(a), "EndNs": str(b)}} for a, b in STEPS]
    system = {"Agent3.Name": "gfx942", "Agent3.DeviceType": "GPU", "Agent3.ComputeUnit": "304"}
    return write_json(folder / "results.json", {"traceEvents": [{}, *events], "otherData": system})


def rocprofv2_csv(folder):
    names = {GEMM: GEMM.replace("> >", ">>"), "relu": "relu"}
    rows = [
        {"Dispatch_ID": x.id, "GPU_ID": 2, "PID": PID, "Grid_Size": 1024, "Kernel_Name": f"{names[x.name]} (.kd)"}
        | {"Start_Timestamp": x.start, "End_Timestamp": x.end, "Correlation_ID": 0}
        for x in LAUNCHES
    ]
    return write_csv(folder / f"results_{PID}.csv", rows)


def rocprofv3_json(folder, instances=(), traced=True, places=()):
    """`instances` holds a value of SQ_WAVES for each hardware instance, the same in every dispatch.

    `places` holds the (XCC, shader engine) of each.
    """
    names = "DIMENSION_XCC", "DIMENSION_SHADER_ENGINE"
    listed = [
        {"dimensions": [{"dimension_name": name, "index": n} for name, n in zip(names, place, strict=True)]}
        for place in places
    ]

    def span(key, start, end, **more):
        return {"correlation_id": {"internal": key}, "start_timestamp": start, "end_timestamp": end, **more}

    def info(x):
        sizes = {"grid_size": {"x": 256, "y": 4, "z": 1}, "workgroup_size": {"x": 64, "y": 2, "z": 1}}
        return {"agent_id": {"handle": 99}, "kernel_id": 7 if x.name == GEMM else 9, "dispatch_id": x.id, **sizes}

    dispatches = [span(x.id, x.start, x.end, dispatch_info=info(x)) for x in LAUNCHES]
    values = [{"counter_id": {"handle": 3}, "value": value} for value in instances]
    agent = {"id": {"handle": 99}, "type": 2, "logical_node_id": 2, "name": "gfx942", "product_name": "MI300X"}
    process = {
        "metadata": {"pid": PID},
        "agents": [agent | {"cu_count": 304, "gpu_id": 777, "vendor_id": 0x1002, "device_id": 0x74A1}],
        "counters": [{"id": {"handle": 3}, "name": "SQ_WAVES", "instances": listed}],
        "kernel_symbols": [
            {"kernel_id": key, "formatted_kernel_name": name, "arch_vgpr_count": 24}
            for key, name in ((7, GEMM), (9, "relu"))
        ],
        "strings": {
            "buffer_records": [{"operations": ["hipLaunchKernel"]}, {"operations": ["MEMORY_COPY_HOST_TO_DEVICE"]}],
            "marker_api": [{"key": 100 + n, "value": "step"} for n in range(3)],
        },
        "callback_records": {
            "counter_collection": [{"dispatch_data": d, "records": values} for d in dispatches if values]
        },
        "buffer_records": {
            "kernel_dispatch": dispatches if traced else [],
            "hip_api": [span(x.id, x.called, x.called + CALL_NS, kind=0, operation=0) for x in LAUNCHES],
            "marker_api": [span(100 + n, *step) for n, step in enumerate(STEPS)],
            "memory_copy": [span(50, COPY_START, COPY_END, kind=1, operation=0, bytes=COPY_BYTES)],
        },
    }
    return write_json(folder / f"{PID}_results.json", {"rocprofiler-sdk-tool": [process]})


def kineto(folder):
    base = T0 - 1_000_003

    def event(category, name, start, end, **args):
        times = {"ts": (start - base) / 1000, "dur": (end - start) / 1000}
        return {"ph": "X", "cat": category, "name": name, "pid": PID, "tid": PID, **times, "args": args}

    events = [event("gpu_memcpy", "Memcpy HtoD (Host -> Device)", COPY_START, COPY_END, device=2, bytes=COPY_BYTES)]
    for x in LAUNCHES:
        call, grid = ("hipLaunchKernel", [4, 2, 1]) if x.name == GEMM else ("hipExtModuleLaunchKernel", [256, 4, 1])
        events += [
            event("cuda_runtime", call, x.called, x.called + CALL_NS, correlation=x.id, grid=grid, block=[64, 2, 1]),
            event("kernel", x.name, x.start, x.end, device=2, stream=1, correlation=x.id),
            event("gpu_user_annotation", "step", x.start, x.end),
        ]
    events += [event("user_annotation", "step", *step) for step in STEPS]
    devices = [{"id": 0, "name": "MI300X", "numSms": 304}]
    document = {"deviceProperties": devices, "baseTimeNanoseconds": base, "traceEvents": events}
    return write_json(folder / "worker.pt.trace.json", document)


def own_timeline(folder):
    path, source = folder / "timeline.json", rocpd(folder)
    write_chrome_trace(read_traces(source), path)
    source.unlink()
    return write_json(path, json.loads(path.read_text()))


def message(*members):
    """A protobuf message from (field number, int or float or text or bytes)."""

    def varint(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)

    encoded = b""
    for number, value in members:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        elif isinstance(value, float):
            encoded += varint(number << 3 | 1) + struct.pack("<d", value)
        else:
            content = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(content)) + content
    return encoded


def perfetto_packets(discarded=0, **kernel_notes):
    slices = [("hip_api", "hipLaunchKernel", x.called, x.called + CALL_NS, {"corr_id": x.id}) for x in LAUNCHES]
    slices += [("marker_api", "step", *step, {}) for step in STEPS]
    slices += [("memory_copy", "MEMORY_COPY_HOST_TO_DEVICE", COPY_START, COPY_END, {"copy_bytes": COPY_BYTES})]
    for x in LAUNCHES:
        notes = {"corr_id": x.id, "agent": "Agent-2", "begin_ns": x.start, "end_ns": x.end, **kernel_notes}
        slices.append(("kernel_dispatch", f"{x.name} [clone .kd]", x.start, x.end, notes))
    packets = [[(33, b"")], [(60, message((3, message((1, PID)))))]]
    for key, (category, name, start, end, notes) in enumerate(slices, 1):
        interned = message((1, message((1, key), (2, category))), (2, message((1, key), (2, name))))
        fields = {int: 3, float: 5, str: 6}
        annotations = [(4, message((10, note), (fields[type(value)], value))) for note, value in notes.items()]
        packets.append([(8, start), (11, message((9, 1), (3, key), (10, key), *annotations)), (12, interned)])
        packets.append([(8, end), (11, message((9, 2)))])
    packets.append([(35, message((1, message((18, discarded)))))])
    return [message((1, message(*packet, (10, 2)))) for packet in packets]


def perfetto(folder, **options):
    path = folder / f"{PID}_results.pftrace"
    path.write_bytes(b"".join(perfetto_packets(**options)))
    return path


def lttng(folder, events=None):
    """`events` holds (time, entry or exit, thread, name)."""
    events = events or [
        ("23:59:59.999999000", "entry", 7, "hsa_init"),
        ("23:59:59.999999100", "entry", 8, "hsa_queue_create"),
        ("23:59:59.999999200", "entry", 7, "hsa_agent_get_info"),
        ("23:59:59.999999500", "exit", 7, "hsa_agent_get_info"),
        ("23:59:59.999999600", "exit", 8, "hsa_queue_create"),
        ("00:00:00.000001000", "exit", 7, "hsa_init"),
    ]
    path = folder / "hsa.txt"
    line = '[{}] (+0.000000100) box hsa_runtime:function_{}: {{ cpu_id = 1 }}, {{ vtid = {} }}, {{ name = "{}" }}\n'
    path.write_text("".join(line.format(*event) for event in events))
    return path


#: The formats that hold ranges, and say when each kernel was launched.
WITH_RANGES = [rocprofv3_csv, rocpd, rpd, legacy_hip_database, legacy_json, rocprofv3_json, kineto, perfetto]
WITH_RANGES += [own_timeline]
WITH_LAUNCHES = [*WITH_RANGES, legacy_csv, legacy_database, rocprofv2_csv]
ALL = [*WITH_LAUNCHES, legacy_stats, lttng]


def durations(trace):
    """Each kernel's durations, in order of time."""
    table, found = trace.dispatches, {}
    for start, end, kernel in sorted(zip(table.start_ns.tolist(), table.end_ns.tolist(), table.kernel, strict=True)):
        found.setdefault(table.kernels[kernel].name, []).append(end - start)
    return found
