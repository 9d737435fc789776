"""Which shifts still stand out once the whole suite is considered, as a large suite always has some extreme ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..model.trace import Floats, Ints
from .evidence import Evidence
from .shift import Flags

#: The share of unchanged builds that may fail because a test's processes all fell on the wrong one of two levels.
LUCK = 0.01


class Discoveries(NamedTuple):
    found: Flags
    #: The chance that a shift must stay under if it is the only one in the suite.
    bar: float


def discover(chance: Floats, at_risk: Flags, rate: float) -> Discoveries:
    """Benjamini and Hochberg's procedure: where nothing changed, at most `rate` of builds find anything.

    Only series whose processes lie far enough apart to cross the threshold in some order are `at_risk`. The others
    cannot raise a false alarm, so they use up none of the rate (Tarone's refinement), however many they are.
    """
    ordered = np.sort(chance[at_risk])
    bar = rate / max(len(ordered), 1)
    passing = ordered[ordered <= bar * np.arange(1, len(ordered) + 1)]
    return Discoveries(at_risk & (chance <= (passing[-1] if len(passing) else -1)), bar)


def could_be_luck(evidence: Evidence, found: Flags, at_risk: Flags, test: Ints, bar: float) -> Flags:
    """Which of the shifts that were found are of a size that this suite's tests often jump by on their own.

    A test that flips between two levels now and then puts every baseline process on one and every current process on
    the other, and then looks just like a regression. Tests whose two levels are mixed over both sides show how often.
    """
    lucky = np.zeros(len(found), bool)
    # A bell curve, sorted, can pass the bar too, but hardly ever by a factor of ten.
    flipping = np.flatnonzero(at_risk & (evidence.worst_odds > 0) & (evidence.worst_chance < bar / 10))
    widest_first = flipping[np.argsort(-evidence.worst_size[flipping])]
    one_per_test = widest_first[np.sort(np.unique(test[widest_first], return_index=True)[1])]
    too_often = one_per_test[np.cumsum(evidence.worst_odds[one_per_test]) > LUCK]
    if len(too_often):
        # Jumps vary in size, so those that were seen speak for shifts of up to twice theirs.
        lucky = found & (evidence.size < 2 * evidence.worst_size[too_often[0]])
    return lucky
