"""Figures that are shown beside a verdict but do not decide it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import median

from ...model.run import Entry
from ...model.units import format_bytes, format_ns
from .diagnosis import copied_bytes
from .environment import readings
from .values import Series, Side
from .wording import number

#: Work per nanosecond is scaled by this to give the unit.
_RATES = {"flops": ("TFLOP/s", 1e-3), "bytes": ("GB/s", 1.0), "items": ("items/s", 1e9)}


def figures(old: Entry, new: Entry, total: Series, copies: Sequence[Series]) -> dict[str, tuple[str, str]]:
    before = _figures(old, old.criteria.work or new.criteria.work, total.before, {c.name: c.before for c in copies})
    after = _figures(new, new.criteria.work, total.after, {c.name: c.after for c in copies})
    return {label: (before.get(label, ""), after.get(label, "")) for label in {**after, **before}}


def _figures(
    entry: Entry, work: Mapping[str, float], total: Side | None, copies: Mapping[str, Side | None]
) -> dict[str, str]:
    found = {}
    for name, (unit, scale) in _RATES.items():
        if name in work and total and total.p50_ns:
            found[unit] = number(work[name] / total.p50_ns * scale)
    if shares := readings(entry, "busy_share"):
        found["GPU busy"] = f"{median(shares):.0%}"
    if peaks := readings(entry, "peak_memory_bytes"):
        found["peak memory"] = format_bytes(median(peaks))
    for name, side in copies.items():
        if side:
            found[f"{name} copies"] = _copy(side, copied_bytes(entry, name))
    for device in sorted({device for process in entry.processes for device in process.device_ns}):
        found[device] = format_ns(median(p.device_ns[device] for p in entry.processes if device in p.device_ns))
    return found


def _copy(side: Side, size_bytes: float | None) -> str:
    if not size_bytes or not side.round_ns:
        return format_ns(side.round_ns)
    return f"{format_bytes(size_bytes)} in {format_ns(side.round_ns)} ({number(size_bytes / side.round_ns)} GB/s)"
