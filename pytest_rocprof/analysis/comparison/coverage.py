"""What a run leaves unjudged: missing tests, absent shards, or everything."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from ...model.run import IDLE_SHARD, TIMINGS, Entry, Run, enclosing
from ...model.units import plural

#: Calls of `do_bench` that would have one name are numbered.
_NUMBER = re.compile(r" #\d+$")


def absent_shards(run: Run) -> str:
    """An error if the run lacks some of its shards, or nothing."""
    absent = sorted(set(range(1, run.shard_count + 1)) - run.shards)
    if not absent:
        return ""
    which = f"Shard {absent[0]}" if len(absent) == 1 else f"Shards {', '.join(map(str, absent))}"
    return (
        f"{which} of {run.shard_count} {'is' if len(absent) == 1 else 'are'} absent, so some tests would not be "
        "judged. Pass the saved run of every shard, empty ones too."
    )


def mixed_commits(run: Run) -> str:
    """An error if the run to be judged was merged from runs of several commits, or nothing."""
    if not run.other_commits:
        return ""
    return (
        f"The run pools measurements of different commits, {run.other_commits[0][:10]} and {run.commit[:10]}, which "
        "could hide a change. Use only the runs of one commit, and delete those that an earlier job left."
    )


def skipped(baseline: Run, current: Run, matched: Mapping[str, str]) -> dict[str, str]:
    """The baseline's entries whose tests were skipped or are expected to fail, each with what to tell the user."""
    reasons = {key: why for key, why in current.ungated.items() if why.startswith(("skipped", "xfail"))}
    left = sorted(baseline.tests.keys() - set(matched.values()) - current.tests.keys()) if reasons else []
    return {
        test_id: f"It is in the baseline but was not measured ({reasons[node]}). Make it run, or remove its entry."
        for test_id in left
        for node in enclosing(test_id)
        if node in reasons
    }


def ungated_tests(baseline: Run, current: Run) -> dict[str, str]:
    """The tests that gave nothing to gate. A skipped module or folder counts only if the baseline has tests in it."""
    held = _held(baseline)
    return {
        key: why for key, why in current.ungated.items() if "::" in key or key in held or current.backend == TIMINGS
    }


def idle_shard(baseline: Run, current: Run) -> str:
    """An error if a shard skipped all its marked tests, as a runner that has lost its GPU does; else nothing."""
    idle = {key for key, why in current.ungated.items() if why == IDLE_SHARD}
    if not idle or not (lost := idle & _held(baseline)):
        return ""
    return f"A shard skipped all its marked tests, such as {min(lost)}. Check that its runner has a GPU."


def unclaimed(baseline: Run, current: Run, matched: Mapping[str, str]) -> Iterator[str]:
    """Baseline entries that nothing was compared with, unless their test was skipped or could not be measured."""
    excused = {*current.ungated, *(test_id for test_id, entry in current.tests.items() if not entry.timed)}
    for test_id in sorted(baseline.tests.keys() - set(matched.values())):
        if excused.isdisjoint(enclosing(test_id)):
            yield test_id


def lost_cases(baseline: Run, current: Run, matched: Mapping[str, str]) -> list[str]:
    """The baseline's cases that were not measured although their test ran. No filter can leave out a single case."""
    ran = {_test_of(key, entry) for key, entry in current.tests.items() if entry.timed and entry.location}
    left = baseline.tests.keys() - set(matched.values()) - current.tests.keys()
    return sorted(key for key in left if baseline.tests[key].case and _test_of(key, baseline.tests[key]) in ran)


def incomparable(baseline: Run, current: Run) -> dict[str, str]:
    """The cases whose ids cannot be trusted to mean what they meant in the baseline, each with the reason."""
    advice = "Record it again with --rocprof-update --rocprof-prune."
    cases = {key: entry for key, entry in current.tests.items() if entry.case and entry.timed}
    if not cases:
        return {}
    known = {_test_of(key, entry) for key, entry in baseline.tests.items() if entry.case}
    old, new = (Counter(_NUMBER.sub("", key) for key in run.tests) for run in (baseline, current))
    found = {}
    for key, entry in cases.items():
        test, family = _test_of(key, entry), _NUMBER.sub("", key)
        if test in baseline.tests and test not in current.tests and test not in known:
            found[key] = f"The baseline holds this test as a whole, but now only its cases are measured. {advice}"
        elif key in baseline.tests and old[family] != new[family] and (entry.location or current.complete):
            found[key] = (
                f"The baseline has {plural(old[family], 'call')} of this name and the run has {new[family]}, so it is "
                f"unclear which is which. Put the calls in a `for` loop, whose variables name them. {advice}"
            )
    return found


def _test_of(entry_id: str, entry: Entry) -> str:
    return entry_id.removesuffix(f"::{entry.case}") if entry.case else entry_id


def nothing_compared(baseline: Run, current: Run) -> str:
    if not current.tests and (ungated := ungated_tests(baseline, current)):
        test_id, why = next(iter(ungated.items()))
        return f"Nothing was compared: no marked test gave any times ({test_id}: {why})."
    if not current.tests:
        return "Nothing was compared: no test marked gpu_profile was selected."
    if not baseline.tests:
        return "Nothing was compared: the baseline holds no timed test. Record one with --rocprof-update."
    return (
        f"Nothing was compared: no measured test is in the baseline. The run has {min(current.tests)!r}, for example, "
        f"and the baseline {min(baseline.tests)!r}. Check that it is the right baseline and that pytest's rootdir is "
        "the same, or record new tests with --rocprof-update."
    )


def _held(baseline: Run) -> set[str]:
    return {node for test_id in baseline.tests for node in enclosing(test_id)}
