"""Which baseline entry each current entry is judged against."""

from __future__ import annotations

from collections import defaultdict

from .run import Run


def match_entries(baseline: Run, current: Run) -> dict[str, str]:
    """Map current ids to baseline ids, one to one. An id that is left out has no baseline.

    A positional id such as `shape0` shifts when a parameter is inserted, so an entry with a digest of its inputs
    follows that digest, and is never matched with an entry of other inputs.
    """
    old, new = _by_inputs(baseline), _by_inputs(current)
    matched: dict[str, str] = {}
    for inputs in new.keys() - {""}:
        # Cases that one digest cannot tell apart keep their order. If one of them came or went, nobody knows which.
        if len(old[inputs]) == len(new[inputs]):
            matched |= zip(new[inputs], old[inputs], strict=True)
        elif not current.complete or len(current.shards) < current.shard_count:
            matched |= {test_id: test_id for test_id in set(new[inputs]) & set(old[inputs])}
    # Where a side has no digest, nothing says that the inputs differ, and the id decides.
    claimed = set(matched.values())
    for test_id in (current.tests.keys() & baseline.tests.keys()) - matched.keys() - claimed:
        if not (current.tests[test_id].inputs and baseline.tests[test_id].inputs):
            matched[test_id] = test_id
    return {test_id: matched[test_id] for test_id in current.tests if test_id in matched}


def _by_inputs(run: Run) -> dict[str, list[str]]:
    """In the order of their numbers: `shape2` comes before `shape10`."""
    ids = defaultdict(list)
    for test_id in sorted(run.tests, key=lambda test_id: (len(test_id), test_id)):
        ids[run.tests[test_id].inputs].append(test_id)
    return ids
