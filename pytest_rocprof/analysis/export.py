"""A comparison as JSON values, as schemas/comparison.schema.json describes them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from .comparison import Comparison, Result, Series, Side

#: Rises when a field is removed or changes its meaning. New fields may appear in any release.
FORMAT_VERSION = 1


def comparison_to_dict(comparison: Comparison) -> dict[str, Any]:
    settings, device = comparison.settings, comparison.device
    return {
        "format": "pytest-rocprof-comparison",
        "version": FORMAT_VERSION,
        "outcome": comparison.outcome,
        "counts": {verdict.value: count for verdict, count in comparison.counts.items()},
        "backend": comparison.backend,
        "device": {
            "product": device.product,
            "architecture": device.architecture,
            "compute_units": device.compute_units,
        },
        "settings": {"threshold": settings.threshold, "floor_ns": settings.floor_ns, "strict": settings.strict},
        "errors": list(comparison.errors),
        "notes": list(comparison.notes),
        "ungated": dict(comparison.ungated),
        "tests": {test_id: _result(result, comparison.fails(result)) for test_id, result in comparison.tests.items()},
    }


def _result(result: Result, fails: bool) -> dict[str, Any]:
    return {
        "verdict": result.verdict.value,
        "fails": fails,
        "total": result.total and _series(result.total),
        "kernels": [_series(series) for series in result.kernels],
        "copies": [_series(series) for series in result.copies],
        "reasons": list(result.reasons),
        "causes": list(result.causes),
        "notes": list(result.notes),
        "environment": _pairs(result.environment),
        "figures": _pairs(result.figures),
        "baseline_id": result.baseline_id or None,
        "location": result.location and {"file": result.location[0], "line": result.location[1]},
        "commands": dict(result.commands),
    }


def _series(series: Series) -> dict[str, Any]:
    return {
        "name": series.name,
        "verdict": series.verdict.value,
        "statistic": series.statistic,
        "threshold": series.threshold,
        "change": finite(series.change),
        "interval": series.interval and [finite(end) for end in series.interval],
        "p_value": finite(series.p_value),
        "detectable": finite(series.detectable),
        "noise": finite(series.noise),
        "before": series.before and _side(series.before),
        "after": series.after and _side(series.after),
        "bound": series.bound or None,
        "causes": list(series.causes),
        "notes": list(series.notes),
    }


def _side(side: Side) -> dict[str, Any]:
    values: dict[str, Any] = {
        "p50_ns": side.p50_ns,
        "p95_ns": side.p95_ns,
        "p99_ns": side.p99_ns,
        "launches": side.launches,
        "processes": len(side.processes),
        "samples": sum(samples.count for samples in side.processes),
    }
    if side.kernel and side.kernel.grid:
        values["grid"] = list(side.kernel.grid)
    if side.kernel and side.kernel.block:
        values["block"] = list(side.kernel.block)
    if side.resources:
        values["resources"] = {name: value for name, value in side.resources._asdict().items() if value is not None}
    if side.counters:
        values["counters"] = {name: finite(mean) for name, mean in side.counters.items()}
    return values


def _pairs(pairs: Mapping[str, tuple[str, str]]) -> dict[str, dict[str, str | None]]:
    return {name: {"before": before or None, "after": after or None} for name, (before, after) in pairs.items()}


def finite(value: float | None) -> float | None:
    """JSON has no NaN or infinity."""
    return value if value is not None and math.isfinite(value) else None
