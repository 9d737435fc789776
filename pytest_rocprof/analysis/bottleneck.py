"""What limits a kernel, as far as its hardware counters tell.

The limits are rules of thumb, in percent. They explain a verdict and never decide one.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

#: A unit that is busy for this much of the kernel's time limits it; one that is busy for at most half does not.
_SATURATED, _RELAXED = 70, 50
#: A GPU that is busy for less than this is waiting for work, and an L2 that hits less often is going to memory.
_IDLE, _CACHED = 60, 60
_ARITHMETIC_UNITS = {"MfmaUtil": "matrix cores", "VALUBusy": "vector ALUs"}


class Bottleneck(NamedTuple):
    #: "often idle", "compute-bound", "memory-bound", or "" where the counters cannot tell.
    bound: str
    #: The counters that show it, or else those to collect, in whole sentences.
    reason: str


def classify(counters: Mapping[str, float]) -> str:
    return diagnose(counters).bound


def diagnose(counters: Mapping[str, float]) -> Bottleneck:
    active_name = "GPUBusy" if "GPUBusy" in counters else "GPU_UTIL"
    # A kernel that ran kept the GPU busy for some time, so zero means that the counter did not count.
    if 0 < (active := counters.get(active_name, 0)) < _IDLE:
        return _found("often idle", f"the GPU is active for only {active:.0f}% of the kernel's time ({active_name})")
    memory_busy, hit_percent = counters.get("MemUnitBusy"), _l2_hit_percent(counters)
    if memory_busy is not None and memory_busy >= _SATURATED and hit_percent is not None and hit_percent < _CACHED:
        misses = f"only {hit_percent:.0f}% of L2 accesses hit"
        return _found(
            "memory-bound", f"the memory unit is busy {memory_busy:.0f}% of the time (MemUnitBusy), and {misses}"
        )
    if (stalled := counters.get("MemUnitStalled", 0)) > _RELAXED:
        return _found("memory-bound", f"the memory unit is stalled {stalled:.0f}% of the time (MemUnitStalled)")
    for name, unit in _ARITHMETIC_UNITS.items():
        if counters.get(name, 0) >= _SATURATED:
            return _found("compute-bound", f"the {unit} are busy {counters[name]:.0f}% of the time ({name})")
    # VALUUtilization counts the active lanes of a wave, not time, so it is only a hint where VALUBusy is unknown.
    lanes = 0 if "VALUBusy" in counters else counters.get("VALUUtilization", 0)
    if lanes >= _SATURATED and memory_busy is not None and memory_busy <= _RELAXED:
        return _found(
            "compute-bound",
            f"the memory unit is busy only {memory_busy:.0f}% of the time (MemUnitBusy), and {lanes:.0f}% of the "
            "vector lanes are active (VALUUtilization). Collect VALUBusy to confirm it",
        )
    return Bottleneck("", _undiagnosed(counters, hit_percent))


def _found(bound: str, evidence: str) -> Bottleneck:
    return Bottleneck(bound, f"It is {bound}: {evidence}.")


def _undiagnosed(counters: Mapping[str, float], hit_percent: float | None) -> str:
    memory_busy = counters.get("MemUnitBusy", 0)
    known = {
        "VALUBusy": "VALUBusy" in counters,
        "MfmaUtil": "MfmaUtil" in counters,
        "MemUnitBusy (MemUnitStalled on gfx942 and gfx950)": "MemUnitBusy" in counters or "MemUnitStalled" in counters,
        "L2CacheHit": hit_percent is not None,
    }
    if memory_busy >= _SATURATED and hit_percent is not None:
        return (
            f"The memory unit is busy {memory_busy:.0f}% of the time (MemUnitBusy), but {hit_percent:.0f}% of L2 "
            "accesses hit, so the caches are a likelier limit than memory. Collect FETCH_SIZE and WRITE_SIZE to see "
            "how much reaches memory."
        )
    if wanted := [name for name, present in known.items() if not present]:
        return f"These counters cannot tell what limits it. Collect {', '.join(wanted)}, where the GPU has them."
    return (
        "Neither arithmetic nor memory is saturated, so latency is the likely limit. "
        "OccupancyPercent shows whether there are enough waves to hide it."
    )


def _l2_hit_percent(counters: Mapping[str, float]) -> float | None:
    """Some architectures have no L2CacheHit, only the hits and misses that it is computed from."""
    if "L2CacheHit" in counters:
        return counters["L2CacheHit"]
    for cache in ("TCC", "GL2C"):
        for suffix in ("_sum", ""):
            hits, misses = counters.get(f"{cache}_HIT{suffix}"), counters.get(f"{cache}_MISS{suffix}")
            if hits is not None and misses is not None and hits + misses > 0:
                return 100 * hits / (hits + misses)
    return None
