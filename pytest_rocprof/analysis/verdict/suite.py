"""Which shifts still stand out once the whole suite is considered, as a large suite always has some extreme ones."""

from __future__ import annotations

import numpy as np

from ...model.trace import Floats, Ints
from .evidence import Evidence
from .shift import Flags

#: The share of unchanged builds that may fail because a test's processes all fell on the wrong one of two levels.
LUCK = 0.01
#: Jumps vary in size, so those that were seen speak for shifts of up to this many times theirs.
JUMP_RANGE = 2


def shares(at_risk: Flags, test: Ints, is_total: Flags) -> Floats:
    """Each series' share of the suite's false alarms. A test's total has as much as all its kernels together.

    Only series whose processes lie far enough apart to cross the threshold in some order are `at_risk`. The others
    cannot raise a false alarm, so they use up nothing (Tarone's refinement), however many they are.
    """
    kernels = np.bincount(test, at_risk & ~is_total)[test]
    weights = np.where(is_total, 1, 1 / np.maximum(kernels + ~at_risk, 1))
    # A series that is not at risk gets the share that it would have if it were.
    return np.asarray(weights / (weights[at_risk].sum() + weights * ~at_risk))


def discover(chance: Floats, at_risk: Flags, bar: Floats) -> Flags:
    """Benjamini and Hochberg's procedure: where nothing changed, the bars' sum is the chance of finding anything.

    A lone shift must stay under its bar; each of several, under that many times its bar.
    """
    ratio = chance / bar
    ordered = np.sort(ratio[at_risk])
    passing = ordered[ordered <= np.arange(1, len(ordered) + 1)]
    return np.asarray(at_risk & (ratio <= (passing[-1] if len(passing) else -1)))


def reach_of_luck(evidence: Evidence, flipping: Flags, test: Ints, processes: Ints) -> Floats:
    """For each series, the size up to which a shift is one that this suite's tests often jump by on their own.

    A test that flips between two levels now and then puts every baseline process on one and every current process on
    the other, and then looks just like a regression. Tests whose two levels are mixed over both sides show how often.
    """
    reach = np.zeros(len(test))
    for count in np.unique(processes):
        # Tests that were cleared at an earlier look had no chance to fail at this one.
        rivals = np.flatnonzero(flipping & (processes >= count))
        widest_first = rivals[np.argsort(-evidence.worst_size[rivals])]
        one_per_test = widest_first[np.sort(np.unique(test[widest_first], return_index=True)[1])]
        too_often = one_per_test[np.cumsum(evidence.worst_odds[one_per_test]) > LUCK]
        if len(too_often):
            reach[processes == count] = JUMP_RANGE * evidence.worst_size[too_often[0]]
    return reach


def flips(evidence: Evidence, bar: Floats) -> Flags:
    """The series with two distinct levels. A bell curve, sorted, can pass the bar too, but hardly ever tenfold."""
    return (evidence.worst_odds > 0) & (evidence.worst_chance < bar / 10)
