"""A test's `gpu_profile` markers, checked and parsed."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import pytest

from ..errors import UsageError
from ..measuring.ipc.spec import Spec
from ..model.criteria import WORK, Criteria, parse_counter_limit
from ..model.rounds import KernelFilter
from ..model.units import parse_bytes, parse_choice, parse_count, parse_duration_ns, parse_percent, parse_time_limit_ns
from .ids import inputs_digest
from .options import MARKER

_Parse = Callable[[Any, str], Any]


def spec_of(item: pytest.Item) -> Spec:
    """Markers on the module, the class, the function and the parameter add up; the nearest wins."""
    file, line, _ = item.location
    location = (file, (line or 0) + 1) if not file.startswith(("/", "..")) else None
    try:
        return replace(parse_arguments(_arguments(item)), inputs=inputs_digest(item), location=location)
    except UsageError as error:
        return Spec(location=location, problem=f"@pytest.mark.{MARKER}: {error}")


def parse_arguments(arguments: Mapping[str, Any]) -> Spec:
    values = {
        name: _PARSERS[parse_choice(name, _PARSERS, "an argument")](value, name)
        for name, value in arguments.items()
        if value is not None or name not in _PARSERS
    }
    criteria = Criteria(
        threshold=values.get("threshold"),
        kernel_thresholds=tuple(values.get("kernel_thresholds", {}).items()),
        floor_ns=values.get("floor"),
        budgets=values.get("budget", {}),
        counter_limits=values.get("counter_limits", {}),
        work={name: values[name] for name in WORK if name in values},
    )
    return Spec(
        criteria=criteria,
        keep=KernelFilter(values.get("kernels", ()), values.get("exclude", ())),
        rounds=values.get("rounds"),
        warmup=values.get("warmup"),
        max_time_ns=values.get("max_time"),
        timeout_s=values["timeout"] / 1e9 if "timeout" in values else None,
        counters=values.get("counters", ()),
        cold_cache=values.get("cold_cache"),
    )


def _arguments(item: pytest.Item) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for node in item.listchain():
        for marker in node.own_markers:
            if marker.name == MARKER and marker.args:
                raise UsageError(f'it takes arguments by name only, as in threshold="2%", not {marker.args[0]!r}.')
            arguments |= marker.kwargs if marker.name == MARKER else {}
    return arguments


def _texts(value: Any, what: str) -> tuple[str, ...]:
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) and text for text in texts):
        raise UsageError(f"{what} must be a string or a list of strings, not {value!r}.")
    return tuple(texts)


def _amount(value: Any, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise UsageError(f"{what} must be a number above zero, not {value!r}.")
    return float(value)


def _flag(value: Any, what: str) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"{what} must be True or False, not {value!r}.")
    return value


def _table(parse: _Parse, example: str) -> _Parse:
    def parse_table(value: Any, what: str) -> dict[str, Any]:
        if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
            raise UsageError(f"{what} must be a dict, as in {what}={example}, not {value!r}.")
        return {key: parse(member, f"{what}[{key!r}]") for key, member in value.items()}

    return parse_table


_BUDGETS: dict[str, tuple[str, _Parse]] = {
    **{name: (f"{name}_ns", parse_duration_ns) for name in ("p50", "p95", "p99", "host")},
    "launches": ("launches", _amount),
    "memory": ("memory_bytes", parse_bytes),
    "watts": ("watts", _amount),
}


def _budget(value: Any, what: str) -> dict[str, float]:
    budgets = {}
    for name, limit in _table(lambda limit, _: limit, '{"p50": "2ms"}')(value, what).items():
        key, parse = _BUDGETS[parse_choice(name, _BUDGETS, "a budget")]
        budgets[key] = parse(limit, f"{what}[{name!r}]")
    return budgets


_PARSERS: dict[str, _Parse] = {
    "threshold": parse_percent,
    "kernel_thresholds": _table(parse_percent, '{"Cijk*": "10%"}'),
    "floor": parse_duration_ns,
    "budget": _budget,
    "kernels": _texts,
    "exclude": _texts,
    "rounds": parse_count,
    "warmup": lambda value, what: parse_count(value, what, least=0),
    "max_time": parse_time_limit_ns,
    "timeout": parse_time_limit_ns,
    "cold_cache": _flag,
    "counters": _texts,
    "counter_limits": _table(parse_counter_limit, '{"FETCH_SIZE": "+5%"}'),
    **dict.fromkeys(WORK, _amount),
}
