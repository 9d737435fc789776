"""From the counters that a user names to passes that fit the hardware, and back to values that can be trusted."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

from ...devices.amd import amd_gpus
from ...errors import UsageError
from ...model.device import Device
from ...model.kernel import Kernel
from ...model.run import Counter
from ..protocol import CounterPlan
from ..remedies import POWER_STATE
from .counter_catalog import INPUTS, NEVER_ZERO, PRESETS, Family, family_of, fits, inputs_of, spelled
from .pmc_file import COUNTER_NAME, read_pmc_file

__all__ = ["plan_counters", "read_pmc_file", "screen_counters"]

Means = dict[Kernel, dict[str, Counter]]

_L2_EVENT = re.compile(r"(?:TCC|GL2C)(_(?:HIT|MISS)(?:_sum)?)")
#: With no table for an architecture, each block is given its fewest slots.
_UNKNOWN_FAMILY = Family("", "TCC", False, sq_slots=4)


def plan_counters(names: Sequence[str], device: Device) -> CounterPlan:
    family = family_of(device.architecture)
    wanted, notes = [], []
    for name in dict.fromkeys(spelled(name.strip()) for name in names):
        if not COUNTER_NAME.fullmatch(name):
            raise UsageError(f"{name!r} is not a counter's name. Give one such as SQ_WAVES, or {', '.join(PRESETS)}.")
        if family is None and name in PRESETS:
            raise UsageError(f"the {name} preset has no counters for {device}. Name them, from `rocprofv3 -L`.")
        collected = _translate(name, family) if family else [name]
        if name not in PRESETS and collected != [name]:
            notes.append(f"{device.architecture} has no {name}, so it is taken from {' and '.join(collected)}.")
        wanted += collected
    if wanted and _needs_stable_power(device):
        notes.append(f"{device} is not in a stable power state, so some counters may read zero. {POWER_STATE}")
    return CounterPlan(_passes(dict.fromkeys(wanted), family or _UNKNOWN_FAMILY), tuple(notes))


def screen_counters(
    requested: Iterable[str], means: Mapping[Kernel, Mapping[str, Counter]], device: Device
) -> tuple[Means, list[str]]:
    """Keep the values that are fit to store, and say what is wrong with the rest.

    `requested` holds the names and presets that the user gave. `means` is one test's, from all of its passes.
    """
    family = family_of(device.architecture) or _UNKNOWN_FAMILY
    groups = (_translate(name, family) if name in PRESETS else [name] for name in map(spelled, requested))
    names = list(dict.fromkeys(name for group in groups for name in group))
    came_back = dict.fromkeys(name for counters in means.values() for name in counters)
    dead = [name for name in came_back if _dead(name, means, device)]
    good = {kernel: _usable(counters, dead, names) for kernel, counters in means.items()}
    answered = {name for counters in means.values() for name in _usable(counters, (), names)}
    warnings = [_missing(name) for name in names if name not in answered and not _unanswerable(name, came_back)]
    if dead:
        cause = POWER_STATE if _needs_stable_power(device) else "Another profiler may be holding the GPU's counters."
        warnings.append(f"{', '.join(dead)} read zero for every kernel, which is not stored. {cause}")
    return {kernel: counters for kernel, counters in good.items() if counters}, warnings


def _translate(name: str, family: Family) -> list[str]:
    if name in PRESETS:
        return [member.format(l2=family.l2) for member in PRESETS[name] if member not in family.lacks]
    if match := _L2_EVENT.fullmatch(name):
        return [family.l2 + match[1]]
    if name == "L2CacheHit" and name in family.lacks:
        return _translate("cache", family)
    return ["GPU_UTIL" if name == "GPUBusy" and name in family.lacks else name]


def _passes(names: Iterable[str], family: Family) -> tuple[tuple[str, ...], ...]:
    """First fit. A name that may not exist goes alone too, as ROCm 6.2 and 6.3 abort its whole pass."""
    shared: list[dict[str, frozenset[str]]] = []
    alone = []
    for name in names:
        inputs = None if name in family.lacks else inputs_of(name, family)
        if inputs is None:
            alone.append((name,))
            continue
        group = next((group for group in shared if fits(inputs.union(*group.values()), family)), None)
        if group is None:
            shared.append({name: inputs})
        else:
            group[name] = inputs
    return (*(tuple(group) for group in shared), *alone)


def _needs_stable_power(device: Device) -> bool:
    """True for a Radeon, unless its card is here and shows that state."""
    family = family_of(device.architecture)
    if family is None or not family.needs_stable_power:
        return False
    levels = [gpu.performance_level() for gpu in amd_gpus(os.environ) if gpu.device.card == device.card]
    return not any(level.startswith("profile_") for level in levels)


def _dead(name: str, means: Mapping[Kernel, Mapping[str, Counter]], device: Device) -> bool:
    """A zero can be true, as for bank conflicts. It is not where it cannot be, or where the GPU may not be counting."""
    if any(counters[name].mean for counters in means.values() if name in counters):
        return False
    return bool(NEVER_ZERO.fullmatch(name)) or _needs_stable_power(device)


def _usable(counters: Mapping[str, Counter], dead: Sequence[str], requested: Sequence[str]) -> dict[str, Counter]:
    """Without the dead, and with what can be had from the others under the name that the user asked for."""
    kept = {name: counter for name, counter in counters.items() if name not in dead}
    l2 = {match[1]: counter for name, counter in kept.items() if (match := _L2_EVENT.fullmatch(name))}
    hits, misses = (l2.get(f"{event}_sum") or l2.get(event) for event in ("_HIT", "_MISS"))
    if hits and misses and hits.mean + misses.mean:
        kept.setdefault("L2CacheHit", Counter(100 * hits.mean / (hits.mean + misses.mean), hits.dispatches))
    for name in requested:
        match = _L2_EVENT.fullmatch(name)
        if source := (l2.get(match[1]) if match else kept.get("GPU_UTIL") if name == "GPUBusy" else None):
            kept.setdefault(name, source)
    return kept


def _unanswerable(name: str, came_back: Iterable[str]) -> bool:
    """There is no hit rate where nothing reached the cache."""
    return name == "L2CacheHit" and any(map(_L2_EVENT.fullmatch, came_back))


def _missing(name: str) -> str:
    known = [other for other in (*PRESETS, *INPUTS, "SQ_WAVES", "FETCH_SIZE") if other != name]
    guess = "" if name in INPUTS else "".join(f" Did you mean {c}?" for c in get_close_matches(name, known, 1, 0.85))
    return f"the counter {name} did not come back: this GPU or ROCm release may lack it (see `rocprofv3 -L`).{guess}"
