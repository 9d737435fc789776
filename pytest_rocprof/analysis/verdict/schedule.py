"""How many processes a test gets. The plugin, the commands and the simulations all follow this one schedule."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...model.run import BASELINE_PROCESSES

#: With fewer processes than this on both sides together, the noise between them cannot be measured.
ENOUGH_PROCESSES = 6
#: The process counts at which a test may stop, and after these every tenth. Each look is a chance to err, so they
#: are few. Against five baseline processes, seven are the fewest that the exact test can confirm a failure with.
LOOKS = (1, 2, 3, 5, 7, 10, 15)
#: What a test records if its medians span more than half its limit. With five, the exact test could not spare a single
#: overlap between the sides. If even their middle half spans the limit, it records as many as a suspect can get.
NOISY_PROCESSES = 15
#: A series that is neither cleared nor over its limit is given up, since clearing it could take dozens more processes.
#: Each row has a count of processes, and how many limits the estimate and its upper bound may be at most by then.
GIVE_UP = ((3, 0.5, 2.5), (7, 1.0, 2.5), (15, 1.0, math.inf))
#: Even with a fixed count of one, a suspect gets this many, so that one odd process is outvoted.
_FEWEST_FOR_A_SUSPECT = 3


class Plan(NamedTuple):
    #: A fixed count of processes, or None for as many as it takes, up to `most`.
    fixed: int | None
    most: int

    @property
    def usual(self) -> int:
        """What a test gets when there is no baseline to compare it with."""
        return self.fixed or BASELINE_PROCESSES

    @property
    def limit(self) -> int:
        return _FEWEST_FOR_A_SUSPECT if self.fixed == 1 else self.fixed or self.most

    def looks_at(self, processes: int) -> bool:
        return processes in LOOKS or processes % 10 == 0 or processes >= self.limit

    def to_record(self, medians: Sequence[float], limit: float) -> int:
        """How many processes a baseline needs, given a test's sorted medians so far."""
        if self.fixed or medians[-1] / medians[0] - 1 <= limit / 2:
            return self.usual
        quarter = len(medians) // 4
        very_noisy = len(medians) >= NOISY_PROCESSES and medians[-1 - quarter] / medians[quarter] - 1 > limit
        return max(self.most if very_noisy else min(NOISY_PROCESSES, self.most), self.usual)

    def needs_another(self, old: int, new: int, *, changed: bool, in_doubt: bool) -> bool:
        """For a test with `old` processes in the baseline, if any, and `new` ones so far.

        `changed` says that it has regressed or improved, and `in_doubt` that more processes could alter its verdict.
        """
        if new >= self.limit:
            return False
        # A change may be accepted into the baseline, so it needs as many processes as a baseline does.
        if in_doubt or (changed and new < (self.limit if self.fixed else self.usual)):
            return True
        # Where more can be had, nothing is cleared on an assumed noise, or between two looks.
        enough = min(self.limit + 1, ENOUGH_PROCESSES)
        return bool(old) and (old + new < enough or not self.looks_at(new))


def worth_clearing(change: float, high: float, limit: float, processes: int) -> bool:
    """Whether to go on measuring a series whose estimate is within its limit, but whose upper bound is not."""
    return not any(
        processes >= n and change <= estimate * limit and high / bound <= limit for n, estimate, bound in GIVE_UP
    )
