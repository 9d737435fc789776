"""The GPU that a test body sees: `launch`, `copy` and `roctx`. Outside the stand-in rocprofv3 they do nothing.

As a program, `python -m standin_gpu NAME NANOSECONDS [COUNT]` launches one kernel some times.
"""

import atexit
import contextlib
import ctypes
import json
import os
import re
import sys
import time

import standin_counters
import standin_output

JOB = json.loads(os.environ.get("STANDIN_JOB", "null"))
#: Kernels take this much longer while counters are collected, so that a duration from such a pass shows.
SERIALISED = 3
_records = {"kernels": [], "copies": [], "calls": [], "ranges": []}
_busy_until_ns = {}
hip = None


def launch(name, ns=100_000, *, grid=(65536, 1, 1), block=(256, 1, 1), device=0, counters=None, **resources):
    """Run a kernel for exactly `ns`. Resources are vgpr, agpr, sgpr, lds and scratch; counters default to 50."""
    if JOB is None:
        return
    agent, wanted = _visible()[device], JOB["counters"]
    if wanted and JOB["kernel_exclude_regex"] and re.search(JOB["kernel_exclude_regex"], name):
        wanted = []
    if wanted and re.search("[nr]ccl", name):
        time.sleep(600)  # Serialised, a collective waits for a peer that is never let in.
    values = standin_counters.collect(wanted, agent, JOB["release"], counters or {})
    details = {"vgpr": 32, "agpr": 0, "sgpr": 16, "lds": 0, "scratch": 0, **resources}
    details |= {"name": name, "grid": grid, "block": block, "counters": values}
    _run("kernels", "hipLaunchKernel", device, ns * (SERIALISED if wanted else 1), details)


def copy(direction="HOST_TO_DEVICE", ns=50_000, size=2**20, *, device=0):
    if JOB is not None:
        _run("copies", "hipMemcpyAsync", device, ns, {"name": f"MEMORY_COPY_{direction}", "size": size})


@contextlib.contextmanager
def roctx(message):
    start = _now()
    yield
    _records["ranges"].append({"name": message, "id": _next_id(), "start": start, "end": _now()})


def _run(table, call, device, ns, details):
    called, number = _now(), _next_id()
    start = max(called + 1, _busy_until_ns.get(device, 0))
    end = _busy_until_ns[device] = start + round(ns)
    _records[table].append({**details, "id": number, "agent": _visible()[device], "start": start, "end": end})
    _records["calls"].append({"name": call, "id": number, "start": called, "end": called + 1})
    if hip:
        hip.standin_busy(device, ctypes.c_longlong(end))
    else:
        time.sleep(max(0, end - _now()) / 1e9)


def _next_id():
    return len(_records["calls"]) + len(_records["ranges"]) + 1


def _now():
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


def _visible():
    agents = JOB["agents"]
    for variable in ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        if os.environ.get(variable):
            agents = [agents[int(index)] for index in os.environ[variable].split(",")]
    return agents


def _finalise():
    if JOB["fault"] == "hang_at_exit":
        time.sleep(600)
    if JOB["fault"] == "abort_at_exit":
        print("rocprofv3 caught signal 6", file=sys.stderr, flush=True)
        os.abort()
    if JOB["fault"] == "wrong_clock":
        for record in _records["kernels"]:
            record.update(start=record["start"] + 10**13, end=record["end"] + 10**13)
    if JOB["fault"] != "no_output" and "ROCPROFILER_REGISTER_LIBRARY" not in os.environ:
        standin_output.write(JOB, _records)


@ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_size_t)
def _fill(device, size):
    launch("__amd_rocclr_fillBufferAligned", 200_000, grid=(size // 16, 1, 1), device=device)


if JOB is not None:
    atexit.register(_finalise)
    if JOB["hip"]:
        hip = ctypes.CDLL(JOB["hip"])
        hip.standin_setup(len(_visible()), _fill)

if __name__ == "__main__":
    for _ in range(int(sys.argv[3]) if len(sys.argv) > 3 else 1):
        launch(sys.argv[1], int(sys.argv[2]))
    if hip:
        hip.hipDeviceSynchronize()
