"""Which baseline entry each current entry is judged against."""

from __future__ import annotations

from collections import defaultdict

from ..model.run import Run


def match_entries(baseline: Run, current: Run) -> dict[str, str]:
    """Map current ids to baseline ids, one to one. An id that is left out has no baseline.

    A positional id such as `shape0` shifts when a parameter is inserted, so an entry with a digest of its inputs
    follows that digest, and is never matched with an entry of other inputs.
    """
    matched = {
        test_id: test_id
        for test_id, entry in current.tests.items()
        if test_id in baseline.tests and baseline.tests[test_id].inputs == entry.inputs
    }
    unclaimed: dict[str, list[str]] = defaultdict(list)
    for test_id in sorted(baseline.tests.keys() - matched.keys()):
        unclaimed[baseline.tests[test_id].inputs].append(test_id)
    for test_id in sorted(current.tests.keys() - matched.keys()):
        inputs = current.tests[test_id].inputs
        if inputs and unclaimed[inputs]:
            matched[test_id] = unclaimed[inputs].pop(0)
    # Where only one side has a digest, nothing says that the inputs differ, and the id decides.
    claimed = set(matched.values())
    for test_id in (current.tests.keys() & baseline.tests.keys()) - matched.keys() - claimed:
        if not (current.tests[test_id].inputs and baseline.tests[test_id].inputs):
            matched[test_id] = test_id
    return {test_id: matched[test_id] for test_id in current.tests if test_id in matched}
