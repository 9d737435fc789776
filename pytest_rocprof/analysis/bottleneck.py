"""What limits a kernel, as far as its hardware counters say."""

from __future__ import annotations

from collections.abc import Mapping


def classify(counters: Mapping[str, float]) -> str:
    """Return "often idle", "compute-bound", "memory-bound", or "" where the counters do not say."""
    busy = counters.get("GPUBusy", counters.get("GPU_UTIL"))
    # A kernel that ran kept the GPU busy for some time: zero is a counter that did not count.
    if busy is not None and 0 < busy < 60:
        return "often idle"
    memory_busy = counters.get("MemUnitBusy")
    if memory_busy is None:
        return ""
    if counters.get("VALUUtilization", 0) >= 70 and memory_busy <= 50:
        return "compute-bound"
    hit_percent = _l2_hit_percent(counters)
    return "memory-bound" if memory_busy >= 70 and hit_percent is not None and hit_percent < 60 else ""


def _l2_hit_percent(counters: Mapping[str, float]) -> float | None:
    """Some architectures have no L2CacheHit, only the hits and misses that it is made of."""
    if "L2CacheHit" in counters:
        return counters["L2CacheHit"]
    for cache in ("TCC", "GL2C"):
        for suffix in ("_sum", ""):
            hits, misses = counters.get(f"{cache}_HIT{suffix}"), counters.get(f"{cache}_MISS{suffix}")
            if hits is not None and misses is not None and hits + misses > 0:
                return 100 * hits / (hits + misses)
    return None
