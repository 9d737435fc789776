"""Tells repeats of one program from files that an earlier version of it left in the folder.

Pooled, an old fast run and a new slow one look like one noisy program, which would pass.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..model.units import format_ns

#: A profiler adds each new trace to the old ones, perhaps under a new host name, so even a small step is suspect.
_SMALL_STEP = 1.05
#: For runs in numbered folders, which were made on purpose, and for one kernel, which is noisier than a total.
_LARGE_STEP = 1.25
_NUMBERED = re.compile(r"(run|rep|repeat|trial|iter|iteration|pass)?[-_. ]?\d{1,3}", re.IGNORECASE)


class Repeat(NamedTuple):
    source: str
    #: The GPU time of the busiest rank, or 0 where the program timed itself.
    total_ns: float
    #: The median time of each kernel or benchmark.
    medians_ns: Mapping[str, float]


def check_repeats(repeats: Sequence[Repeat], *, profiled: bool) -> None:
    """Refuse repeats, given in the order in which they ran, whose times step from one level to another."""
    if len({repeat.source for repeat in repeats}) < 2:
        return
    for what, times_ns, least in _series(repeats, profiled):
        if cut := _step(np.log(np.maximum(times_ns, 1)), math.log(least)):
            before, after = (format_ns(float(np.median(side))) for side in (times_ns[:cut], times_ns[cut:]))
            raise InputError(
                f"{repeats[cut - 1].source} and {repeats[cut].source} do not look like runs of the same code: {what} "
                f"goes from {before} to {after}. Delete what an earlier run left in the folder. "
                "If they are repeats, name each file on the command line."
            )


def _series(repeats: Sequence[Repeat], profiled: bool) -> Iterator[tuple[str, list[float], float]]:
    """What to look for a step in, with the smallest ratio that counts as one."""
    common = sorted(set.intersection(*(set(repeat.medians_ns) for repeat in repeats)))
    numbers = {tuple(filter(_NUMBERED.fullmatch, Path(repeat.source).parent.parts)) for repeat in repeats}
    numbered = len(numbers) == len(repeats)
    if profiled:
        yield "the GPU time", [r.total_ns for r in repeats], _LARGE_STEP if numbered else _SMALL_STEP
    for name in () if numbered else common:
        yield f"the time of {name[:80]}", [r.medians_ns[name] for r in repeats], _LARGE_STEP if profiled else 2


def _step(levels: np.ndarray, least: float) -> int:
    """The position at which the levels jump by more than `least`, and by twice their spread on either side; else 0."""
    cut = int(np.abs(np.diff(levels)).argmax()) + 1
    before, after = levels[:cut], levels[cut:]
    if cut == 1 and len(after) >= 4 and before[0] > after.max():
        return 0  # A first run that warmed the machine up. The others outvote it.
    gap = max(after.min() - before.max(), before.min() - after.max())
    return cut if gap > max(least, 2 * np.ptp(before), 2 * np.ptp(after)) else 0
